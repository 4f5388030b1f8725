"""A run's records as pandas DataFrames."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from faultstream.events import Frame, Input
from faultstream.runs.results import ENVELOPE, ThresholdChanges, from_spreadsheet_text


def read_scores(path: Path) -> pd.DataFrame:
    """Read scores.csv, with Unix seconds as the index."""
    scores = pd.read_csv(path, dtype=str).astype(float)  # Older pandas' own parser can be off by one bit.
    return scores.set_index(scores.columns[0]).rename(columns=from_spreadsheet_text)


def thresholds(scores: pd.DataFrame, changes: ThresholdChanges) -> pd.DataFrame:
    """Give each score the threshold that was in force for its window."""
    columns = {name: pd.Series(dict(each), dtype=float) for name, each in changes.items()}
    return pd.DataFrame(columns, dtype=float).reindex_like(scores).ffill().where(scores.notna())


def of_records(
    kind: type[msgspec.Struct], records: Sequence[msgspec.Struct], times: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each record, with the same columns even if there is none. `times` become timestamps."""
    columns = [name for name in kind.__struct_fields__ if name not in ENVELOPE]
    table = pd.DataFrame([[getattr(each, name) for name in columns] for each in records], columns=columns)
    return table.assign(**{name: _timestamps(table[name]) for name in times})


def of_frames(events: Iterable[Input]) -> pd.DataFrame:
    """A row for each time and a column for each series. Of repeated frames, the first counts."""
    columns: dict[str, int] = {}

    @functools.cache
    def places(series: tuple[str, ...]) -> np.ndarray:
        return np.array([columns.setdefault(name, len(columns)) for name in series], np.intp)

    parts = []
    for frame in (event for event in events if isinstance(event, Frame)):
        values = np.array(frame.values, float)
        for name, sign in frame.infinite.items():
            values[frame.series.index(name)] = sign * np.inf
        parts.append((frame.time, places(frame.series), values))
    rows = {time: row for row, time in enumerate(sorted({time for time, _, _ in parts}))}
    cells = np.full((len(rows), len(columns)), np.nan)
    for time, own, values in reversed(parts):
        cells[rows[time], own] = values
    return pd.DataFrame(cells, index=list(rows), columns=list(columns), copy=False)


def with_timestamps(table: pd.DataFrame) -> pd.DataFrame:
    """Turn an index of Unix seconds into one of UTC timestamps."""
    return table.set_axis(pd.DatetimeIndex(_timestamps(table.index.to_series()), name="time"))


def _timestamps(seconds: "pd.Series[float]") -> "pd.Series[pd.Timestamp]":
    # In whole microseconds, since a float of today's seconds holds only noise below that.
    return pd.to_datetime((seconds.astype(float) * 1e6).round().astype("Int64"), unit="us", utc=True)
