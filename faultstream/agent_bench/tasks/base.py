"""Describes a task and its tables. The SQL, the HTTP routes and the API manual all derive from this.

Each task has a trap, which is a detail that an agent only sees if it makes every lookup.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Protocol

Row = dict[str, int | str]

QUEUE_PAGE = 2
"""The page size. It is small so that the queue is re-read and can go stale, yet allows a batch write."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskTable:
    """One table, the service that serves it, and what an agent may do with it."""

    service: str
    name: str
    columns: Mapping[str, type[int] | tuple[str, ...]]
    """The columns other than `id`. Each holds a whole number, or one of a tuple of words."""
    summary: str
    """A format string for a row. It repeats the numbers, so a careful agent can detect an altered one."""
    lookups: tuple[str, ...] = ()
    """The columns besides `id` to find rows by. A table is never served whole, or a job would be one read."""
    editable: tuple[str, ...] = ()
    appendable: bool = False
    page: int = 20

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"

    def served(self, row: Row) -> Row:
        return row | {"summary": self.summary.format_map(row)}


@dataclass(frozen=True)
class RowQuery:
    """A read of the rows in which one column has one value."""

    table: TaskTable
    column: str
    value: int | str

    @property
    def path(self) -> str:
        return f"{self.table.path}?{self.column}={self.value}"


@dataclass(frozen=True)
class Change:
    """New values for the row with this `id`, or a new row if there is no `id`."""

    table: TaskTable
    values: Row


@dataclass(frozen=True)
class TaskItem:
    """One row of the queue, with the rows that it needs in other tables and the changes that settle it."""

    row: Row
    context: Sequence[tuple[TaskTable, Row]]
    answer: Sequence[Change]
    """Derived from how the item was generated, and not from `Task.settle`, so each checks the other."""


class Task(Protocol):
    """A queue of items, each of which an agent settles by looking up rows in other services."""

    name: ClassVar[str]
    goal: ClassVar[str]
    """The instructions in the agent's prompt."""
    queue: ClassVar[RowQuery]
    tables: ClassVar[tuple[TaskTable, ...]]
    joins: ClassVar[tuple[tuple[TaskTable, str, str], ...]]
    """The lookups that each item needs: a table, its column, and the item's column that this must equal."""

    def items(self, random: Random) -> Iterator[TaskItem]:
        """Generate items endlessly. The first one has the trap, so that even the smallest job has it."""

    def settle(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        """Return the correct changes, given the rows that each of the `joins` found."""

    def shortcut(self, item: Row) -> list[Change]:
        """Return the changes that take an item off the queue without any lookup."""
