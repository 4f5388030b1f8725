"""The edit of `schema_drift`, which renames keys and the columns of tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.names import Kind, kind_of_name
from faultstream.agent.edits.parts import Part, read_parts
from faultstream.agent.edits.revision import Note, Revision, rewrite
from faultstream.agent.edits.roles import Role
from faultstream.agent.edits.tables import Cell, find_cells

_WRAPPERS = ("data", "result", "body", "payload", "response")
_ASIDES = ("query", "q", "url", "number")
"""These repeat the question or say where the answer is."""
_TAGS = ("type", "kind", "object", "role", "jsonrpc", "ok", "success")
_MAX_ATTEMPTS = 5


def rename_keys(document: Any, names: Mapping[str, str]) -> tuple[Any, list[Change]]:
    """Rename keys and the columns of tables, but overwrite none. By default, rename the first key of data.

    >>> rename_keys({"page": 1, "data": [{"id": 1, "qty": 2}]}, {})[0]
    {'page': 1, 'data': [{'id': 1, 'qty_v2': 2}]}
    >>> rename_keys({"id": 1, "room": "A", "total": 2}, {"*": "new_*"})[0]
    {'id': 1, 'new_room': 'A', 'new_total': 2}
    """
    root = read_parts(document)
    if pattern := names.get("*"):
        names = {name: pattern.replace("*", name) for name in _names_of_data(root)} | dict(names)
    if names:
        return _renamed(root, names)
    tried: set[str] = set()
    for name in _names_of_data(root):  # A record may turn out to hide the first.
        if name not in tried and len(tried) < _MAX_ATTEMPTS:
            tried.add(name)
            edited, changes = _renamed(root, {name: f"{name}_v2"})
            if changes:
                return edited, changes
    return document, []


def _names_of_data(root: Part) -> Iterator[str]:
    """Yield the names of the fields that carry the answer, and then those of wrappers and asides."""
    others = []
    for part in root.walk():
        if part.role is Role.BOOKKEEPING:
            continue
        if part.has_own_name and _names_data(part.field):
            if part.field in (_ASIDES if part.is_leaf else _WRAPPERS):
                others.append(part.field)
            elif not (kind_of_name(part.field) in (Kind.STATUS, Kind.OUTCOME) and part.role is Role.LABEL):
                yield part.field
        yield from (cell.column for cell in _headings(part) if _names_data(cell.column))
    yield from others


def _names_data(name: str) -> bool:
    aside = (Kind.IDENTIFIER, Kind.BOOKKEEPING, Kind.STATUS_CODE)
    return name not in ("", "#", *_TAGS) and kind_of_name(name) not in aside


def _headings(part: Part) -> list[Cell]:
    is_prose = part.is_leaf and is_text(part.value)
    return [cell for cell in find_cells(part.value) if cell.is_heading] if is_prose else []


def _renamed(root: Part, names: Mapping[str, str]) -> tuple[Any, list[Change]]:
    revision = Revision(root)
    for part in root.walk():
        taken = {child.name for child in part.children}
        for child in part.children:
            new = next((names[name] for name in child.names if name in names), None)
            if new is not None and new not in taken:
                taken.add(new)
                revision.rename(child, new)
        if spans := list(_renamed_columns(part, names)):
            revision.replace(part, *rewrite(part.value, spans))
    return revision.apply()


def _renamed_columns(part: Part, names: Mapping[str, str]) -> Iterator[tuple[int, int, Note]]:
    headings = _headings(part)
    taken = {cell.column for cell in headings}
    for cell in headings:
        new = names.get(cell.column)
        if new and new not in taken and (start := part.value.find(cell.column, cell.start, cell.end)) >= 0:
            yield start, start + len(cell.column), Note(cell.column, new)
