"""`Table`, a file with named columns, and `Cells`, the columns that were read from one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from faultstream.detectors.base import Floats, Indices
from faultstream.errors import InputError, quoted
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.options import ReadOptions


class Table(ABC):
    """A file with named columns. `origin` names it in errors, and `notes` gathers what was assumed."""

    origin: str
    header: list[str]
    notes: list[str]

    @abstractmethod
    def read(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        """Read some columns as numbers and some as text, in one pass. Refuse a number that is none."""

    def error(self, line: int, column: int, cause: object) -> InputError:
        name = quoted(self.header[column]) if self.header[column] else column + 1
        return InputError(f"{self.origin}: line {line}, column {name}: {cause}")


@dataclass
class Cells:
    """Columns of a table, with the rows in the file's order."""

    table: Table
    options: ReadOptions
    lines: Sequence[int]
    """Where each row is in the file."""
    values: Floats
    """A column for each that was read as numbers, in the order asked for; NaN where missing."""
    texts: dict[int, list[str]] = field(default_factory=dict)
    """The cells of each column that was read as text, without surrounding spaces."""

    def times(self, column: int, unit: str | None = None, groups: Indices | None = None) -> Floats:
        """Parse a column of text as Unix seconds."""
        try:
            return read_times(self.texts[column], self.options, self.table.notes, unit, groups)
        except CellError as error:
            raise self.error(error.row, column, error) from error

    def error(self, row: int, column: int, cause: object) -> InputError:
        return self.table.error(self.lines[row], column, cause)
