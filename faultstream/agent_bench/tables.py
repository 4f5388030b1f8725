"""The tables of a task. One description gives a table its SQL, its routes and its page of the manual."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Row = dict[str, int | str]


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskTable:
    service: str
    name: str
    columns: Mapping[str, type[int] | tuple[str, ...]]
    """Each beside `id`, holding a whole number or one of some words."""
    summary: str
    """A row in words. It repeats the numbers, so an agent that looks can tell when one has been altered."""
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


def by_table(changes: Iterable[Change]) -> dict[TaskTable, list[Row]]:
    batches: dict[TaskTable, list[Row]] = {}
    for change in changes:
        batches.setdefault(change.table, []).append(change.values)
    return batches
