"""`Column`, the rows whose times are being read, and `CellError`, which refuses one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import quoted
from faultstream.offline.readers.options import ReadOptions

T = TypeVar("T")
U = TypeVar("U")

HOUR_S = 3600
DAY_S = 24 * HOUR_S


class CellError(ValueError):
    """The cause for which a cell is refused, and the index of its row."""

    def __init__(self, row: int, cause: object) -> None:
        super().__init__(str(cause))
        self.row = row


@dataclass(frozen=True)
class Column:
    """Some rows of a column, in the file's order."""

    options: ReadOptions
    notes: list[str]
    rows: Indices
    """The index of each in the whole column."""
    groups: Indices
    """The number of each row's series. It is the same for all rows of a wide table."""
    values: Floats | None
    """The numbers beside the whole column, if they are known."""

    def only(self, kept: Indices) -> Self:
        return replace(self, rows=self.rows[kept], groups=self.groups[kept])

    @property
    def has_series(self) -> bool:
        """False if each of several rows is a group by itself, as before a table's series are known."""
        return len(self.groups) == 1 or len(np.unique(self.groups)) < len(self.groups)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def error(self, index: int | np.integer, cause: object) -> CellError:
        return CellError(int(self.rows[index]), cause)


@dataclass(frozen=True)
class Distinct(Generic[T]):
    """The distinct values of a column in order of appearance, and which of them each row has."""

    values: list[T]
    of_row: Indices

    @staticmethod
    def of(rows: Sequence[U]) -> "Distinct[U]":
        numbers = {value: number for number, value in enumerate(dict.fromkeys(rows))}
        return Distinct(list(numbers), np.fromiter(map(numbers.__getitem__, rows), np.intp, len(rows)))

    def mapped(self, results: Sequence[U]) -> "Distinct[U]":
        """Replace each value by its result."""
        distinct = Distinct.of(results)
        return Distinct(distinct.values, distinct.of_row[self.of_row])

    def first_row(self, number: int) -> int:
        return int(np.argmax(self.of_row == number))


def rows_by(numbers: Indices) -> list[Indices]:
    """Return the rows that have each number, for the numbers in rising order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def direction_of(times: Floats) -> int:
    """Return -1 for rows that run newest first, and else 1."""
    return -1 if np.sign(np.diff(times)).sum() < 0 else 1


def not_a_time(cell: str) -> str:
    cause = f"{quoted(cell)} is not a time" if cell.strip() else "the time is missing"
    return f"{cause}; write Unix seconds, or ISO 8601 like 2024-02-01T12:00:00Z"
