"""Reads any reply into a tree of the parts that a model is shown, in which edits choose what to change."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from faultstream.agent.calls import NoEffect
from faultstream.agent.edits.container import Container
from faultstream.agent.edits.containers import is_text, open_container
from faultstream.agent.edits.envelopes import Route, envelope_of
from faultstream.agent.edits.roles import BARE_FIELD, Neighbours, Role
from faultstream.agent.edits.rows import column_names, role_of_first_cell

MAX_DEPTH = 100
"""Whatever lies deeper is left as it is."""
MAX_VALUES = 100_000
"""How many fields, items and numbers in text a reply may have. An edit of so many takes a few seconds."""
_NUMBER = re.compile(r"[0-9](?<![\w.+/].)")
"""The first digit of a number, and none in base64."""
_SCALARS = (int, float, bool, Decimal, type(None))
_BLOCK_HOLDERS = ("content", "output")

Routes = Mapping[str, "Routes | None"]
"""The routes through an envelope as a tree, in which None is a payload."""


class Part:
    """A value and its place in the reply. `field` is the nearest name above it within the payload."""

    __slots__ = (
        "children",
        "container",
        "field",
        "key",
        "name",
        "parent",
        "role",
        "routes",
        "twins",
        "value",
    )

    def __init__(self, value: Any, parent: "Part | None" = None, key: Any = None) -> None:
        self.value, self.parent, self.key = value, parent, key
        self.name: str | None = None
        self.field: str = parent.field if parent else BARE_FIELD
        self.role: Role = parent.role if parent else Role.DATA
        self.container: Container | None = None
        self.children: Sequence[Part] = ()
        self.routes: Routes | None = None
        self.twins = False

    @property
    def is_envelope(self) -> bool:
        return self.routes is not None

    @property
    def is_leaf(self) -> bool:
        return self.container is None and self.routes is None

    @property
    def has_own_name(self) -> bool:
        """Whether the part is a field of the payload, and not an item or a field of an envelope."""
        return self.name is not None and self.parent is not None and not self.parent.is_envelope

    @property
    def is_nested(self) -> bool:
        """Whether the part becomes text as a member of another, and so through `repr` and not `str`."""
        return self.parent is not None and not self.parent.is_envelope

    @property
    def pointer(self) -> str:
        if self.parent is None:
            return ""
        if self.parent.container and self.parent.container.is_transparent:
            return self.parent.pointer
        step = str(self.key if self.name is None else self.name)
        return f"{self.parent.pointer}/{step.replace('~', '~0').replace('/', '~1')}"

    @property
    def names(self) -> list[str]:
        """The part's own field names: the one that the model reads, and the attribute's if it is another."""
        if not self.has_own_name:
            return []
        return (
            [self.field, self.key] if isinstance(self.key, str) and self.key != self.field else [self.field]
        )

    def lineage(self) -> Iterator["Part"]:
        part: Part | None = self
        while part:
            yield part
            part = part.parent

    def walk(self) -> Iterator["Part"]:
        """Yield this part and all below it, in the order in which they are written."""
        waiting = [self]
        while waiting:
            yield (part := waiting.pop())
            waiting.extend(reversed(part.children))


def read_parts(value: Any) -> Part:
    """Return the tree of a reply's parts, or raise `NoEffect` if it has too many.

    >>> reply = {"jsonrpc": "2.0", "id": 1, "result": '{"qty": 3, "request_id": 9}'}
    >>> [(part.pointer, part.role.name) for part in read_parts(reply).walk() if part.is_leaf]
    [('/result/qty', 'DATA'), ('/result/request_id', 'BOOKKEEPING')]
    """
    _Reader().read(root := Part(value), depth=0)
    return root


class _Reader:
    def __init__(self) -> None:
        self._above: set[int] = set()
        self._room = MAX_VALUES

    def read(self, part: Part, depth: int) -> None:
        if depth > MAX_DEPTH or (identity := id(part.value)) in self._above:
            part.routes = {}
            return
        numbers = (
            sum(1 for _ in islice(_NUMBER.finditer(part.value), MAX_VALUES + 1)) if is_text(part.value) else 0
        )
        size = numbers
        with contextlib.suppress(Exception):  # Reading runs the user's code, which may raise anything.
            if numbers <= self._room and (container := open_container(part.value)):
                size = len(container.members)
                if size <= self._room:
                    part.children, part.container = _children(part, container), container
        self._room -= size
        if self._room < 0:
            raise NoEffect(f"the data has over {MAX_VALUES:,} values, which would take too long to edit")
        self._above.add(identity)
        for child in part.children:
            if type(child.value) not in _SCALARS:
                self.read(child, depth + 1)
        self._above.remove(identity)


def _children(part: Part, container: Container) -> list[Part]:
    children = [Part(value, part, key) for key, value in container.members.items()]
    if container.is_transparent:
        for child in children if part.is_envelope else ():
            child.routes = part.routes
        return children
    for child in children:
        child.name = container.name(child.key)
    fields = {child.name: child.value for child in children if child.name is not None}
    if fields and not part.is_envelope:
        if envelope := envelope_of(part.value, fields, is_block=_is_block(part)):
            part.routes, part.twins = _tree(envelope.routes), envelope.has_twins
        else:
            _assign_roles(children, Neighbours(fields))
    elif children and isinstance(part.value, list | tuple) and not part.is_envelope:
        _assign_columns(part, children)
    return children if part.routes is None else _on_routes(children, part.routes)


def _assign_roles(children: list[Part], neighbours: Neighbours) -> None:
    for child in children:
        if child.name is not None:
            child.field = child.name
            if child.role is not Role.BOOKKEEPING:
                child.role = neighbours.role(child.name, child.value)


def _assign_columns(row: Part, cells: list[Part]) -> None:
    """Treat the items of a list as fields if it is a row of a table whose columns have names."""
    table, names = row.parent, None
    if table and isinstance(table.value, list | tuple):
        holder = table.parent and table.parent.container
        names = column_names(row.value, table.value[0], holder.members if holder else {})
    if names is None:
        cells[0].role = max(row.role, role_of_first_cell(row.value))
        return
    neighbours = Neighbours(dict(zip(names, row.value, strict=True)))
    for cell, name in zip(cells, names, strict=True):
        cell.field, cell.role = name, max(row.role, neighbours.role(name, cell.value))


def _on_routes(children: list[Part], routes: Routes) -> list[Part]:
    """Keep the members of an envelope that are a payload or lead to one."""
    kept = []
    for child in children:
        if child.name is None:
            steps = ["*", str(child.key), *["-1"] * (child is children[-1])]
        else:
            steps = [child.name]
        if step := next((step for step in steps if step in routes), None):
            child.routes = routes[step]
            if child.name == "metadata":
                child.field, child.role = child.name, Role.BOOKKEEPING
            elif child.role is not Role.BOOKKEEPING:
                child.role = Role.DATA
            kept.append(child)
    return kept


def _is_block(part: Part) -> bool:
    """Whether the part is an item of a message's list of content blocks."""
    holder = part.parent
    if part.name is not None or holder is None or holder.name not in _BLOCK_HOLDERS:
        return False
    return not holder.has_own_name


def _tree(routes: tuple[Route, ...]) -> Routes:
    rests: dict[str, list[Route]] = {}
    for route in routes:
        rests.setdefault(route[0], []).append(route[1:])
    return {step: _tree(tuple(rest)) if all(rest) else None for step, rest in rests.items()}
