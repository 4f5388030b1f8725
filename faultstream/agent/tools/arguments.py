"""Separates the arguments that an agent chose from the context that its framework adds to each call.

A context differs from one call to the next. If it were part of a call's identity, a retry would look like a
new call, so a permanent fault would end and a duplicate write would go unseen.
"""

import contextlib
import copy
import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.tools.classes import is_a, lineage

_CONTEXT_CLASSES = (
    "pydantic_ai.RunContext",
    "agents.RunContextWrapper",
    "langgraph.ToolRuntime",
    "langgraph.Runtime",
    "langgraph.BaseStore",
    "langchain_core.BaseCallbackManager",
    "langchain_core.BaseRunManager",
    "mcp.Context",
    "mcp.RequestContext",
    "mcp.ServerRequestContext",
    "fastmcp.Context",
)
_CONTEXT_ANNOTATIONS = {"langchain_core.InjectedToolArg", "langchain_core.RunnableConfig"}
"""These mark a context whose value is a plain dict or string."""
_CONTEXT_ANNOTATION_TEXT = re.compile(r"\b(Injected(State|Store|ToolArg|ToolCallId)|RunnableConfig)\b")
_CONTEXT_NAMES = ("self", "cls", "tool_call_id")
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
        namespace = _namespace_of(function)
        return cls(
            tuple(each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD),
            next((each.name for each in listed if each.kind is each.VAR_POSITIONAL), cls.rest),
            {each.name: each.default for each in listed if each.default is not each.empty},
            frozenset(
                each.name
                for each in listed
                if each.name in _CONTEXT_NAMES or marks_context(each.annotation, namespace)
            ),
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
        return not any(isinstance(value, Iterator | typing.AsyncIterator) for value in values)

    def edit(self, edit: Edit, *, is_message: bool) -> list[Change]:
        """Replace arguments with edited copies. The objects that the caller holds stay as they were."""
        chosen = self.chosen()
        if is_message:
            chosen = {name: value for name, value in chosen.items() if name not in _QUEUE_OPTIONS}
        edited, changes = edit_value(chosen, edit)
        if edited.keys() != chosen.keys():  # A function would refuse a renamed parameter.
            edited, changes = {}, []
            for name, value in chosen.items():
                edited[name], inside = edit_value(value, edit)
                changes += [Change(f"/{name}{each.pointer}", each.before, each.after) for each in inside]
        if changes:
            self._assign(edited)
        return changes

    def copy_message(self) -> None:
        """Keep the message as it is now, since its sender may reuse it before a late delivery.

        If several arguments are mutable, one may be the inbox, so all are left alone.
        """
        with contextlib.suppress(RecursionError):
            chosen = self.chosen()
            copies = {name: new for name, old in chosen.items() if (new := _copy_of(old)) is not old}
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
            if name not in self._parameters.contexts and not _is_context(value)
        }

    def _places(self) -> dict[str, int | slice]:
        """Name the positional arguments. Those of `*rows` are one batch, but those of `*args` are not."""
        positional, rest, count = self._parameters.positional, self._parameters.rest, len(self.args)
        places: dict[str, int | slice] = dict(zip(positional, range(count), strict=False))
        further = range(len(positional), count)
        if (
            len(further) > 1
            and rest not in ("args", "a")
            and not any(map(_is_context, self.args[further[0] :]))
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


def _copy_of(value: Any) -> Any:
    """Copy containers and records, but not a queue or a future by which a message asks for its reply."""
    if type(value) in (list, set):
        return type(value)(map(_copy_of, value))
    if type(value) is dict:
        return {key: _copy_of(each) for key, each in value.items()}
    if hasattr(type(value), "model_fields") or hasattr(type(value), "__dataclass_fields__"):
        copied = copy.copy(value)
        getattr(copied, "__dict__", {}).update(_copy_of(getattr(value, "__dict__", {})))
        return copied
    return value


def _is_context(value: object) -> bool:
    is_runnable_config = isinstance(value, dict) and {"configurable", "callbacks", "metadata"} <= value.keys()
    return is_runnable_config or is_a(value, *_CONTEXT_CLASSES)


def marks_context(annotation: Any, namespace: dict[str, Any]) -> bool:
    """Return whether an annotation asks LangChain to fill in its parameter."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            holder = types.SimpleNamespace(__annotations__={"it": annotation})
            annotation = typing.get_type_hints(holder, namespace, include_extras=True)["it"]
        except Exception:  # The text may use a name that is imported only for type checkers.
            return bool(_CONTEXT_ANNOTATION_TEXT.search(annotation))
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        parts = (parts[0], *(part for part in parts[1:] if not isinstance(part, str)))
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return any(marks_context(part, namespace) for part in parts)
    cls = annotation if isinstance(annotation, type) else type(annotation)
    return not _CONTEXT_ANNOTATIONS.isdisjoint(lineage(cls))


def _namespace_of(function: Any) -> dict[str, Any]:
    """Return the globals in which a function's annotations were written."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _namespace_of(function.func)
    return getattr(function if inspect.isroutine(function) else type(function).__call__, "__globals__", {})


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
        attributes = getattr(node, "__dict__", {}) if with_attributes else {}
        return {name: each for name, each in attributes.items() if name[:1] != "_"} or type(node).__name__

    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(value, order="sorted", enc_hook=encodable)
    return repr(value).encode(errors="replace")
