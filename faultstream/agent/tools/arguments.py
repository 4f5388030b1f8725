"""Holds the arguments of a call to a function, which identify the call and which a fault may edit."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.tools.contexts import context_names, is_context
from faultstream.agent.tools.messages import copy_of, edit_message, public_attributes

_QUEUE_OPTIONS = ("block", "timeout")


@dataclass(frozen=True)
class Parameters:
    """What a function's signature says about its arguments. The default takes any, and has no context."""

    positional: tuple[str, ...] = ()
    rest: str = "args"
    """The name of the parameter that takes further positional arguments."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    contexts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        try:
            listed = inspect.signature(function).parameters.values()
        except ValueError:  # Some built-in functions, such as `deque.append`, have no signature.
            return cls()
        return cls(
            tuple(each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD),
            next((each.name for each in listed if each.kind is each.VAR_POSITIONAL), cls.rest),
            {each.name: each.default for each in listed if each.default is not each.empty},
            context_names(function, listed),
        )


class Arguments:
    """The arguments of one call, which are passed on as they were given unless a fault edits them."""

    def __init__(self, parameters: Parameters, args: Iterable[Any], kwargs: Mapping[str, Any]) -> None:
        self.args, self.kwargs = list(args), dict(kwargs)
        self._parameters = parameters

    def identity(self, *, is_message: bool) -> bytes:
        """Return the same bytes for equal calls, however their arguments are spelt."""
        chosen = self.chosen()
        # A context counts as None, so that a call which leaves it out is the same call.
        named = {**self._parameters.defaults, **dict.fromkeys(self._named()), **chosen}
        named.update(dict.fromkeys(self._parameters.contexts))
        return canonical_bytes(named, with_attributes=is_message)

    def is_repeatable(self) -> bool:
        """Return false if the first delivery would use an argument up."""
        values = self.chosen().values()
        return not any(isinstance(value, Iterator | AsyncIterator) for value in values)

    def edit(self, edit: Edit, *, is_message: bool) -> list[Change]:
        """Replace arguments with edited copies. The objects that the caller holds stay as they were."""
        chosen = self.chosen()
        if is_message:
            chosen = {name: value for name, value in chosen.items() if name not in _QUEUE_OPTIONS}
        if is_message and len(chosen) == 1:
            [(name, message)] = chosen.items()
            chosen[name], changes = edit_message(name, message, edit)
        else:
            chosen, changes = edit_value(chosen, edit)
        if changes:
            self._assign(chosen)
        return changes

    def copy_message(self) -> None:
        """Keep the message as it is now, since its sender may reuse it before a late delivery.

        If several arguments are mutable, one may be the inbox, so all are left alone.
        """
        with contextlib.suppress(RecursionError):
            chosen = self.chosen()
            copies = {name: new for name, old in chosen.items() if (new := copy_of(old)) is not old}
            if len(copies) == 1:
                self._assign(copies)

    def _named(self) -> dict[str, Any]:
        places = self._places()
        return {name: self.args[place] for name, place in places.items()} | self.kwargs

    def chosen(self) -> dict[str, Any]:
        """Return the arguments by name, without the contexts."""
        return {
            name: value
            for name, value in self._named().items()
            if name not in self._parameters.contexts and not is_context(value)
        }

    def _places(self) -> dict[str, int | slice]:
        """Name the positional arguments. Those of `*rows` are one batch, but those of `*args` are not."""
        positional, rest, count = self._parameters.positional, self._parameters.rest, len(self.args)
        places: dict[str, int | slice] = dict(zip(positional, range(count), strict=False))
        further = range(len(positional), count)
        if (
            len(further) > 1
            and rest not in ("args", "a")
            and not any(map(is_context, self.args[further[0] :]))
        ):
            return places | {rest: slice(further[0], None)}
        return places | {f"{rest}[{index - further[0]}]": index for index in further}

    def _assign(self, edited: Mapping[str, Any]) -> None:
        places = self._places()
        for name, value in edited.items():
            if name in self.kwargs:
                self.kwargs[name] = value
            else:
                self.args[places[name]] = value


def canonical_bytes(value: object, *, with_attributes: bool) -> bytes:
    """Encode a value so that equal values have equal bytes.

    An object without a `repr` of its own counts by its public attributes, or else only by its class. The
    second suits a tool's argument, which may be a client whose attributes change with every call.
    """

    def encodable(node: Any) -> object:
        if hasattr(type(node), "model_fields"):  # A Pydantic model.
            return dict(node)
        if (text := repr(node)) != object.__repr__(node):
            return text
        return (with_attributes and public_attributes(node)) or type(node).__name__

    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(value, order="sorted", enc_hook=encodable)
    return repr(value).encode(errors="replace")
