"""Arranges a table's rows, wide or long, as a `Dataset` with a row for each time and a column a series."""

from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.durations import format_duration
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.counters import convert_counters
from faultstream.offline.readers.dataset import Dataset, Extent, check_shape
from faultstream.offline.readers.headers import series_name
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.samples import dataset_of
from faultstream.offline.readers.tables.columns import Columns
from faultstream.offline.readers.tables.labels import series_of
from faultstream.producers.base import MAX_NAME, NAME_TOO_LONG
from faultstream.series import format_series, parse_series


@dataclass(frozen=True)
class _Rows:
    """Rows in order of their group and time, with no two alike in both."""

    groups: Indices
    times: Floats
    values: Floats

    def share_times(self) -> bool:
        """Whether the groups were sampled together. Otherwise their times crowd each other."""
        own_gaps = np.diff(self.times)[np.diff(self.groups) == 0]
        gaps = np.diff(np.unique(self.times))
        return not own_gaps.size or bool(np.quantile(gaps, 0.25) > 0.75 * np.quantile(own_gaps, 0.25))


def pivot(columns: Columns, options: ReadOptions) -> Dataset:
    origin, notes = columns.table.origin, columns.table.notes
    rows = _ordered(columns, options)
    count = int(rows.groups[-1]) + 1
    check_shape(origin, len(rows.times) // count, count * len(columns.value_columns))
    names = _names(columns)
    if count == 1:
        return _dataset(origin, rows.times, names, rows.values, options, notes)
    if rows.share_times():
        times, at = np.unique(rows.times, return_inverse=True)
        check_shape(origin, len(times), len(names))
        values = np.full((len(times), len(names)), np.nan)
        values.reshape(len(times), count, -1)[at, rows.groups] = rows.values
        filled = np.flatnonzero(~np.isnan(values).all(axis=0))
        return _dataset(
            origin, times, [names[index] for index in filled], _only(filled, values), options, notes
        )
    ends = np.flatnonzero(np.diff(rows.groups)) + 1
    parts = zip(np.split(rows.times, ends), np.split(rows.values, ends), strict=True)
    samples = [(times, column) for times, values in parts for column in values.T]
    series = {name: each for name, each in zip(names, samples, strict=True) if not np.isnan(each[1]).all()}
    return dataset_of(origin, series, options, notes)


def _ordered(columns: Columns, options: ReadOptions) -> _Rows:
    """Sort the rows, and make one of those that share a time and labels."""
    times, values, notes = columns.times, columns.values, columns.table.notes
    groups = np.zeros(len(times), np.intp) if columns.groups is None else columns.groups
    if not groups.any():
        if (np.diff(times) > 0).all():
            return _Rows(groups, times, values)
        if (np.diff(times) < 0).any():
            notes.append("the rows were sorted by time")
    order = np.lexsort((times, groups))
    groups, times, values = groups[order], times[order], values[order]
    starts = _starts(groups, times)
    if len(starts) == len(order):
        return _Rows(groups, times, values)

    # Each cell comes from the first of the rows that has it, so rows that complete each other lose nothing.
    own_row = np.where(np.isnan(values), len(values) - 1, np.arange(len(values), dtype=np.int32)[:, None])
    kept = np.take_along_axis(values, np.minimum.reduceat(own_row, starts), axis=0)
    kept[np.logical_and.reduceat(np.isnan(values), starts)] = np.nan
    is_lost = (values != np.repeat(kept, np.diff(starts, append=len(values)), axis=0)) & ~np.isnan(values)
    lost, repeats = order[is_lost.any(axis=1)], len(order) - len(starts)
    if len(lost) and (len(starts) < 2 or len(lost) >= max(3, len(starts) / 2)):
        if options.step_s:
            notes.append(
                f"rows share their times, so each step of {format_duration(options.step_s)} has their mean"
            )
            return _averaged(groups, times, values, options.step_s)
        line = f"{columns.table.row_word} {columns.cells.lines[lost.min()]}"
        raise InputError(
            f"{columns.table.origin}: {line}: repeats an earlier time with other values, as {len(lost):,} of "
            f"{len(order):,} rows do; name the columns that tell series apart with --labels, or give --step "
            "to average the rows, and check that the times were not rounded"
        )
    note = f"passed over {counted(repeats, 'row')} with the time of an earlier one"
    notes.append(note + (f", {len(lost):,} with other values" if len(lost) else ", and lost no value"))
    return _Rows(groups[starts], times[starts], kept)


def _starts(groups: Indices, times: Floats) -> Indices:
    return np.flatnonzero((np.diff(groups, prepend=-1) != 0) | (np.diff(times, prepend=np.nan) != 0))


def _averaged(groups: Indices, times: Floats, values: Floats, step_s: float) -> _Rows:
    """Give each step the mean of its rows, and the time at which it ends."""
    times = np.ceil(np.round(times / step_s, 6)) * step_s
    starts = _starts(groups, times)
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=np.intp)
    sums = np.add.reduceat(np.nan_to_num(values), starts)
    return _Rows(groups[starts], times[starts], sums / np.where(counts, counts, np.nan))


def _names(columns: Columns) -> list[str]:
    """Name the series of each group and column of values. Different ones never get the same name."""
    table = columns.table
    headers = [table.header[column] for column in columns.value_columns]
    if "" in headers:
        number = columns.value_columns[headers.index("")] + 1
        raise InputError(f"{table.origin}: column {number}: has values but no name; name it")
    if columns.groups is None:
        names = list(map(series_name, headers))
    else:
        names = [name for labels in columns.labels_of_groups() for name in series_of(labels, headers)]
    if len(longest := max(names, key=len)) > MAX_NAME:
        raise InputError(f"{table.origin}: {quoted(longest)}: {NAME_TOO_LONG}; shorten it")
    return names if len(set(names)) == len(names) else _told_apart(names, table.notes)


def _told_apart(names: list[str], notes: list[str]) -> list[str]:
    taken: dict[str, int] = {}
    for name in names:
        metric, labels = parse_series(name)
        unique = name
        while unique in taken:
            taken[name] += 1
            unique = format_series(metric, labels | {"copy": str(taken[name])})
        taken[unique] = 1
    repeated = next(name for name, count in taken.items() if count > 1)
    notes.append(f"series that share a name, such as {quoted(repeated)}, were told apart by the label copy")
    return list(taken)


def _only(kept: Indices, values: Floats) -> Floats:
    return values if len(kept) == values.shape[1] else values.take(kept, axis=1)


def _dataset(
    origin: str, times: Floats, names: list[str], values: Floats, options: ReadOptions, notes: list[str]
) -> Dataset:
    """Keep the rows at their own times, and turn counters into rates."""
    if len(times) < 2:
        raise InputError(f"{origin}: all its rows have one time; it needs at least 2")
    # A float holds a current Unix time to about a quarter of a microsecond, so finer digits are noise.
    if not (step_s := round(float(np.median(np.diff(times))), 6)):
        raise InputError(f"{origin}: its rows are under a microsecond apart; check the time column")
    written = Extent.of([(times, values)])
    counters = convert_counters({name: (times, values[:, i]) for i, name in enumerate(names)}, options, notes)
    return Dataset(
        times, tuple(names), values, step_s, notes=tuple(notes), columns=tuple(counters), written=written
    )
