"""Decides what each column of a table is: the time, a label, the truth, a value, or nothing of use."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from faultstream.detectors.base import Floats, Mask
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers import truth
from faultstream.offline.readers.cells.numbers import NO_NUMBER, is_missing, is_number
from faultstream.offline.readers.cells.table import Cells, Table, column_key
from faultstream.offline.readers.cells.times import CellError
from faultstream.offline.readers.dataset import ColumnUse, check_shape
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables.label_choice import choose_labels
from faultstream.offline.readers.tables.labels import Label, groups_of, may_be_code
from faultstream.offline.readers.tables.time_column import TimeColumn

_INDEX = re.compile(r"|unnamed_\d+|index|level_0|row(_?(id|number))?")
_MINUTES = re.compile(r"\d+m")
_HOUR_S = 3600
_OPENING_ROWS, _OPENING_CELLS = 200, 100_000


class Columns:
    """A table's columns, read and sorted by what they are. Columns are given by their index in the header."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self._options = table, options
        width = len(table.header)
        check_shape(table.origin, 1, width - 1)
        rows = table.opening(max(2, min(_OPENING_ROWS, _OPENING_CELLS // max(1, width))))
        opening = [[row[column].strip() for row in rows] for column in range(width)]
        self._time = TimeColumn.of(table, opening, options)
        self._left_out = dict.fromkeys(self._time.others, "another time")
        self._left_out |= dict.fromkeys(self._indexes(opening), "a row's number")
        self._free = [c for c in range(width) if c not in self._left_out and c not in self._time.columns]

        self._marks = [column for column in self._free if truth.may_be_truth(table.header[column], options)]
        if options.truth and options.truth.lower() != "none":
            self._marks = [table.column_named(options.truth, "--truth")]
        self.cells = self._scan({column for column in self._free if _holds_words(opening[column])})
        self.flags = self._take_truth()
        """Which rows are marked as faulty, if a column says so."""
        self.labels = self._take_labels()
        self.groups = groups_of(self.labels.values(), len(self.cells.lines)) if self.labels else None
        """Numbers each row's combination of labels, if there are labels."""
        self.times = (
            self._ungrouped_times if self.groups is None else self._time.read(self.cells, self.groups)
        )
        self.value_columns, self.values = self._take_values()

    def uses(self, of_series: Sequence[ColumnUse]) -> tuple[ColumnUse, ...]:
        """Say what each column was taken for, given what is to be said of some series."""
        explained = {name for use in of_series for name in use.names}
        values = [column for column in self.value_columns if self.table.header[column] not in explained]
        units = dict(enumerate(self.table.units))
        by_unit = _grouped((c, "" if is_missing(units.get(c, "")) else f"in {units[c]}") for c in values)
        no_time = "" if self._time.columns else "none; the rows are --step apart"
        uses = [
            ColumnUse("time", self._names(self._time.columns), no_time),
            ColumnUse("label", self._names(self.labels)),
            ColumnUse("truth", self._names(self._marks)),
            *(ColumnUse("value", self._names(columns), why) for why, columns in by_unit.items()),
            *of_series,
            *(
                ColumnUse("left out", self._names(each), why)
                for why, each in _grouped(self._left_out.items()).items()
            ),
        ]
        return tuple(use for use in uses if use.names or use.why)

    def labels_of_groups(self) -> list[dict[str, str]]:
        """Return each group's labels, by the names of their columns."""
        firsts = () if self.groups is None else np.unique(self.groups, return_index=True)[1]
        labels = [(self.table.header[column], label) for column, label in self.labels.items()]
        return [{name: label.values[label.rows[row]] for name, label in labels} for row in firsts]

    def _names(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.table.header[column] or f"column {column + 1}" for column in columns)

    def _indexes(self, opening: Sequence[Sequence[str]]) -> list[int]:
        """Return the columns in which pandas or a spreadsheet numbered the rows."""
        header = self.table.header
        named = [c for c, name in enumerate(header) if len(name) < 20 and _INDEX.fullmatch(column_key(name))]
        return [
            column
            for column in named
            if column not in self._time.columns
            and all(map(str.isdecimal, opening[column]))
            and (column < (self._time.column or 1) or np.all(np.diff(np.array(opening[column], float)) == 1))
        ]

    def _scan(self, words: set[int]) -> Cells:
        """Read the table. What may be a label or the truth is read both as text and as numbers."""
        codes = [column for column in self._free if may_be_code(self.table.header[column])]
        texts = sorted({*self._time.columns, *words, *codes, *self._marks, *(self._given_labels or ())})
        earlier_notes = len(self.table.notes)
        cells = self.table.scan(
            [column for column in self._free if column not in words], texts, self._options
        )
        late = {  # These were empty in the opening.
            cells.number_columns[index]
            for index, (_, cause) in cells.numbers.refused.items()
            if np.isnan(cells.values[:, index]).all() and NO_NUMBER in cause
        }
        if late:
            del self.table.notes[earlier_notes:]
            return self._scan(words | late)
        self._time.prepare(cells)
        if len(cells.lines) < 2:
            raise InputError(
                f"{self.table.origin}: has {counted(len(cells.lines), 'row')} of data; it needs at least 2"
            )
        return cells

    @cached_property
    def _given_labels(self) -> list[int] | None:
        names = [
            name
            for each in self._options.labels
            for name in ([each] if each in self.table.header else each.split(","))
        ]
        if not names:
            return None
        return [self.table.column_named(name, "--labels") for name in names if name.lower() != "none"]

    @cached_property
    def _ungrouped_times(self) -> Floats:
        return self._time.read(self.cells, None)

    @cached_property
    def _rough_times(self) -> Floats:
        """The rows' times before the series are known. An autumn hour's two passes are not two series."""
        try:
            return self._ungrouped_times
        except InputError:
            times = self._time.read(self.cells, np.arange(len(self.cells.lines)))
            distinct, counts = np.unique(times, return_counts=True)
            is_long = np.any(counts > 1) and np.ptp(distinct[counts > 1]) >= _HOUR_S
            if not (is_long or self._options.timezone):
                raise
            return times

    def _take_truth(self) -> Mask | None:
        flags = {}
        for column in set(self._marks).difference(self._given_labels or ()):
            name, cells = self.table.header[column], self.cells.texts[column]
            try:
                marked = truth.flags_of(name, cells, self._options, self._rough_times)
            except CellError as error:
                raise self.cells.error(error.row, column, error) from error
            if marked is not None:
                flags[column] = marked
        self._free = [column for column in self._free if column not in flags]
        marking = [column for column in sorted(flags) if flags[column].any()] or sorted(flags)
        main = truth.main_of([self.table.header[column] for column in marking]) if flags else None
        self._marks = [column for column in sorted(flags) if self.table.header[column] == main][:1]
        self._left_out |= {
            column: "other marks; choose with --truth" for column in flags if column not in self._marks
        }
        return flags[self._marks[0]] if flags else None

    def _take_labels(self) -> dict[int, Label]:
        if self._given_labels is not None:
            labels = {column: Label.of(self.cells.texts[column]) for column in self._given_labels}
        else:
            labels = choose_labels(
                self.cells, self._free, (lambda: self._rough_times) if self._time.columns else None
            )
        self._free = [column for column in self._free if column not in labels]
        return labels

    def _take_values(self) -> tuple[list[int], Floats]:
        cells, header = self.cells, self.table.header
        index_of = {column: index for index, column in enumerate(cells.number_columns)}
        is_filled = np.count_nonzero(~np.isnan(cells.values), axis=0) > 0
        kept = []
        for column in self._free:
            if column not in index_of:
                self._left_out[column] = "text; if it tells series apart, give --labels"
                self.table.notes.append(f"the column {quoted(header[column])} holds text and was passed over")
            elif header[column] or is_filled[index_of[column]]:
                kept.append(column)
        indexes = [index_of[column] for column in kept]
        cells.settle(indexes, self.groups)
        if not is_filled[indexes].any():
            others = ", ".join(map(quoted, self._names([*self._left_out, *self.labels][:3])))
            advice = f"no numbers were found in {others}" if others else "check what was exported"
            raise InputError(f"{self.table.origin}: has times but no values; {advice}")
        return kept, cells.values if len(indexes) == len(index_of) else cells.values.take(indexes, axis=1)


def _holds_words(cells: Sequence[str]) -> bool:
    """Whether a column is text. One word among numbers is a mistake, and is refused later."""
    if cells and "".join(cells).replace(".", "").isdecimal() and all(cell.count(".") < 2 for cell in cells):
        return False
    period = len(set(cells))
    if 1 < period <= len(cells) / 3 and cells[period:] == cells[:-period]:  # Labels like all, 0, 1 or 1m, 5m.
        return any(
            _MINUTES.fullmatch(cell) or not (is_number(cell) or is_missing(cell)) for cell in cells[:period]
        )
    words = [cell for cell in cells if not (is_number(cell) or is_missing(cell))]
    numbers = sum(map(is_number, cells)) if words else 0
    return len(words) > numbers and (not numbers or len(set(words)) > 1)


def _grouped(reasons: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for column, reason in reasons:
        groups.setdefault(reason, []).append(column)
    return groups
