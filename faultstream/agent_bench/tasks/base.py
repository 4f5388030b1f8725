"""Describes an agent-bench task and its tables, from which the SQL, HTTP routes and API manual are built.

A task is a queue of items to process. Some have a trap: a detail that an agent sees only by looking it up.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Protocol

Row = dict[str, int | str]

QUEUE_PAGE = 2
"""Rows per page of the queue. Small pages force re-reads, which can go stale. Two rows allow batch writes."""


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
    """The columns besides `id` to filter by. Every read needs a filter, so that a job takes many reads."""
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
    """One row of the queue, with the rows that it needs in other tables and the correct changes for it."""

    row: Row
    context: Sequence[tuple[TaskTable, Row]]
    answer: Sequence[Change]
    """The generator computes this without `Task.correct_changes`, so that each one checks the other."""


class Task(Protocol):
    """A queue of items, each of which an agent processes by looking up rows in other services."""

    name: ClassVar[str]
    goal: ClassVar[str]
    """The instructions in the agent's prompt."""
    queue: ClassVar[RowQuery]
    tables: ClassVar[tuple[TaskTable, ...]]
    joins: ClassVar[tuple[tuple[TaskTable, str, str], ...]]
    """The lookups that each item needs: a table, its column, and the item's column that this must equal."""

    def items(self, random: Random) -> Iterator[TaskItem]:
        """Generate items endlessly. The first one has the trap, so that even the smallest job has it."""

    def correct_changes(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        """Return the correct changes, given the rows that each of the `joins` found."""

    def naive_changes(self, item: Row) -> list[Change]:
        """Return the changes that a careless agent would make to finish an item without any lookup."""
