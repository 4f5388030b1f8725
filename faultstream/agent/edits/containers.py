"""Opens the values that hold others: mappings, collections, arrays, frames, records, and text with JSON."""

import ast
import copy
import re
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

from faultstream.agent.edits.container import Container
from faultstream.agent.edits.json_text import Embedded, find_json, rewrite_json
from faultstream.agent.edits.records import open_record

_BINARY = re.compile(rb"\A%PDF|[\x00-\x08]")
_MAX_LITERAL = 200_000
"""Python's parser needs about a hundred times a text's size, so a longer `repr` is read as prose."""


def open_container(value: Any) -> Container | None:
    """Return a view of the value's members, or None if it has none that we can edit."""
    if isinstance(value, str):
        return _open_text(value) if type(value) is str else None
    if isinstance(value, Mapping):
        return _Dict(value, value) if type(value) is dict else _Mapping(value, value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return _NamedTuple(value, dict(zip(value._fields, value, strict=True)))
    if isinstance(value, list | tuple | deque):
        return _Collection(value, dict(enumerate(value)))
    if isinstance(value, set | frozenset):
        return _Set(value, dict(enumerate(sorted(value, key=repr))))
    if isinstance(value, bytes | bytearray):
        return None if _BINARY.search(value) else _Bytes(value, {0: value.decode()})
    # A value of these types exists only if the user has imported the library.
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray):
        return _Array(value, {0: value.tolist()}) if value.dtype.kind in "biuf" else None
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        return _Frame(value, {index: column.tolist() for index, (_, column) in enumerate(value.items())})
    if pandas and isinstance(value, pandas.Series):
        return _Series(value, dict(enumerate(value.tolist())))
    return open_record(value)


class _Dict(Container):
    __slots__ = ()

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        return self.reshaped(values, {})

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        return {names.get(key, key): values.get(key, value) for key, value in self.members.items()}


class _Mapping(_Dict):
    may_hide = True

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        members = super().reshaped(values, names)
        if isinstance(self.value, dict):
            copied = copy.copy(self.value)
            copied.clear()
            copied.update(members)
            return copied
        return type(self.value)(members)  # A copy of it might share its storage with the original.


class _NamedTuple(_Dict):
    may_hide = True

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        return self.value._replace(**values)

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        return super().reshaped(values, names) if names else self.replaced(values)


class _Collection(Container):
    __slots__ = ()

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        return type(self.value)(values.get(index, value) for index, value in self.members.items())


class _Set(_Collection):
    may_hide = True

    def texts(self, value: Any, *, nested: bool) -> list[str]:
        return [str(sorted(map(repr, value)))]


class _Bytes(Container):
    is_transparent = True

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        return type(self.value)(values[0].encode(errors="backslashreplace"))


class _Array(Container):
    may_hide = is_transparent = True

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        copied = self.value.copy()
        copied[...] = sys.modules["numpy"].array(values[0], copied.dtype).reshape(copied.shape)
        return copied


class _Series(Container):
    may_hide = True

    def name(self, key: Any) -> str | None:
        return super().name(self.value.index[key]) or super().name(self.value.name)

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        items = [values.get(index, value) for index, value in self.members.items()]
        return type(self.value)(items, self.value.index, self.value.dtype, self.value.name)

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        return self.replaced(values).rename({self.value.index[key]: name for key, name in names.items()})


class _Frame(Container):
    may_hide = True

    def name(self, key: Any) -> str | None:
        return super().name(self.value.columns[key])

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        copied = self.value.copy()
        for index, column in values.items():
            old = self.value.iloc[:, index]
            copied.isetitem(index, type(old)(column, old.index, old.dtype).array)
        return copied

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        columns = [names.get(index, name) for index, name in enumerate(self.value.columns)]
        return self.replaced(values).set_axis(columns, axis="columns")


class _Literal(Container):
    """Text that is the `repr` of a dict or a list."""

    is_transparent = True

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        return repr(values[0])


class _Text(Container):
    """Text with JSON in it. Its members are the documents and the prose between them."""

    is_transparent = True

    def __init__(self, text: str, documents: list[Embedded]) -> None:
        members: dict[int, Any] = {}
        self._spans: dict[int, tuple[int, int]] = {}
        position = 0
        for start, end, document in [*documents, Embedded(len(text), len(text), None)]:
            if text[position:start].strip("\ufeff \t\r\n"):
                self._spans[len(members)] = position, start
                members[len(members)] = Prose(text[position:start])
            if end > start:
                self._spans[len(members)] = start, end
                members[len(members)] = document
            position = end
        super().__init__(text, members)

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        pieces, position = [], 0
        for key, new in sorted(values.items()):
            (start, end), old = self._spans[key], self.members[key]
            written = new if isinstance(old, Prose) else rewrite_json(self.value[start:end], old, new)
            pieces += [self.value[position:start], written]
            position = end
        return "".join(pieces) + str(self.value[position:])


class Prose(str):
    """Text that has been searched for JSON already."""


def is_text(value: object) -> bool:
    """Whether a value is plain text, unlike a member of an enumeration."""
    return type(value) in (str, Prose)


def _open_text(text: str) -> Container | None:
    if "{" not in text and not text.lstrip().startswith(("[", '"')):
        return None
    if text.startswith(("{'", "[{'")) and len(text) <= _MAX_LITERAL and "\\" not in text:
        try:
            if repr(literal := ast.literal_eval(text)) == text:
                return _Literal(text, {0: literal})
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    documents = list(find_json(text))
    return _Text(text, documents) if documents else None
