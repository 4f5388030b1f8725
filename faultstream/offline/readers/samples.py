"""Puts series that each have their own times onto one step, as the rows of a `Dataset`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.durations import format_duration
from faultstream.errors import InputError, counted
from faultstream.offline.readers.counters import convert_counters
from faultstream.offline.readers.dataset import (
    ROUND_STEPS_S,
    ColumnUse,
    Dataset,
    Extent,
    Samples,
    check_shape,
)
from faultstream.offline.readers.options import ReadOptions

Milliseconds = NDArray[np.int64]
"""Whole milliseconds, as Prometheus stores times, so that they compare exactly."""

_SAMPLES_FOR_STEP = 4
_STALE_AFTER_STEPS = 3
_LONGEST_GAP_STEPS = 1000
"""A longer time without any sample gets no rows, so that one wrong timestamp cannot ask for millions."""


def dataset_of(
    origin: str,
    series: Mapping[str, Samples],
    options: ReadOptions,
    notes: list[str],
    *,
    declared: Mapping[str, bool] = {},
    periods_s: Mapping[str, float] = {},
) -> Dataset:
    """Align the series to one step and turn counters into rates. Each needs a sample; any order will do.

    `declared` says whether a metric is a counter. `periods_s` says how long each series' samples last, for
    a format that sums up periods.
    """
    samples = {name: _sorted_samples(times, values) for name, (times, values) in series.items()}
    all_times = [times for times, _ in samples.values()]
    if all(len(times) < 2 for times in all_times):
        raise InputError(f"{origin}: no series has two samples; check the query and its time range")
    if periods_s:
        finest = min(samples, key=lambda name: (periods_s[name], -len(samples[name][0])))
        anchor = np.quantile(samples[finest][0], 0.5, method="lower")
        grid = _Grid(_milliseconds(periods_s[finest]), int(anchor), native=True)
    else:
        grid = _Grid.fit(all_times, options.step_s)
    stretches = grid.stretches(all_times, notes)
    check_shape(origin, sum(map(len, stretches)), len(samples))
    if not stretches:
        raise InputError(f"{origin}: covers less than one step; ask for a longer range")
    if not grid.native:
        notes.append(f"raw scrapes were put onto a step of {format_duration(grid.step / 1000)}")

    in_seconds = {name: (times / 1000, values) for name, (times, values) in samples.items()}
    written = Extent.of(in_seconds.values())
    columns = convert_counters(in_seconds, options, notes, declared)

    rows = np.concatenate([np.arange(each.start, each.stop, each.step) for each in stretches])
    table = np.empty((len(rows), len(samples)))
    for column, (name, (times, values)) in enumerate(samples.items()):
        lifetimes = (
            np.full(len(times), _milliseconds(periods_s[name]) - 1) if periods_s else grid.lifetimes(times)
        )
        # Each row takes the latest sample at or before it, unless that one has gone stale.
        latest = np.searchsorted(times, rows, side="right") - 1
        is_valid = (latest >= 0) & (rows - times[latest] <= lifetimes[latest])
        table[:, column] = np.where(is_valid, values[latest], np.nan)
    return Dataset(
        rows / 1000,
        tuple(samples),
        table,
        grid.step / 1000,
        notes=tuple(notes),
        columns=tuple(columns),
        written=written,
    )


def with_series_listed(dataset: Dataset, left_out: Mapping[str, Collection[str]]) -> Dataset:
    """Say what became of every series, for a format without columns. `left_out` has names by their lack."""
    explained = {name for use in dataset.columns for name in use.names}
    uses = [
        ColumnUse("value", tuple(name for name in dataset.series if name not in explained)),
        *dataset.columns,
    ]
    notes = list(dataset.notes)
    for lack, names in left_out.items():
        if names:
            uses.append(ColumnUse("left out", tuple(names), f"it has {lack}"))
            notes.append(f"passed over {counted(len(names), 'series')} with {lack}")
    return replace(dataset, notes=tuple(notes), columns=tuple(use for use in uses if use.names))


def _milliseconds(seconds: float) -> int:
    return max(1, round(1000 * seconds))


def _sorted_samples(seconds: Floats, values: Floats) -> tuple[Milliseconds, Floats]:
    times, first = np.unique(np.rint(seconds * 1000).astype(np.int64), return_index=True)
    values = values[first]
    return times, np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class _Grid:
    """Evenly spaced row times, in milliseconds."""

    step: int
    anchor: int
    """Any one time of the grid."""
    native: bool
    """Whether the samples were already on this step, as those of a range query are."""

    @classmethod
    def fit(cls, series: Sequence[Milliseconds], chosen_step_s: float | None) -> Self:
        """Choose the step from only the first samples, so that truncating the file cannot change the step.

        At least one series must have two samples. The user's step applies only to samples that have none.
        """
        last = max(times[-1] for times in series)
        until = min((t[_SAMPLES_FOR_STEP - 1] for t in series if len(t) >= _SAMPLES_FOR_STEP), default=last)
        opening = [times[: np.searchsorted(times, until, side="right")] for times in series]
        gap = int(np.quantile(np.concatenate([np.diff(times) for times in opening]), 0.5, method="lower"))
        if not ((np.concatenate(opening) - until) % gap).any():
            return cls(gap, int(until), native=True)
        round_s = min(ROUND_STEPS_S, key=lambda step_s: abs(math.log(1000 * step_s / gap)))
        return cls(_milliseconds(chosen_step_s or round_s), 0, native=False)

    def stretches(self, series: Sequence[Milliseconds], notes: list[str]) -> list[range]:
        """Return the row times of each stretch of time that has samples."""
        times = np.unique(np.concatenate(series))
        breaks = np.flatnonzero(np.diff(times) > _LONGEST_GAP_STEPS * self.step) + 1
        ends = [
            (int(times[first]), int(times[stop - 1])) for first, stop in pairwise([0, *breaks, len(times)])
        ]
        if strays := [first for first, last in ends if first == last]:
            notes.append(
                f"passed over {counted(len(strays), 'time')} far from all others, such as {_date(strays[0])}"
            )
        ends = [(first, last) for first, last in ends if first < last]
        if len(ends) > 1:
            notes.append(f"there is no sample between {_date(ends[0][1])} and {_date(ends[1][0])}")
        rows = (range(first + (self.anchor - first) % self.step, last + 1, self.step) for first, last in ends)
        return list(filter(None, rows))

    def lifetimes(self, times: Milliseconds) -> Milliseconds:
        """Return how long each of a series' samples stays valid, by the gaps before it."""
        gaps = np.diff(times, prepend=times[0])
        # The value of a series scraped less often than the rest must stay valid until its next scrape.
        own_gap = np.concatenate([[0], np.minimum.accumulate(gaps[1:])])
        lifetimes: Milliseconds = np.maximum(_STALE_AFTER_STEPS * self.step, own_gap * 3 // 2)
        if not self.native:
            return lifetimes
        # Prometheus has already dropped stale samples, so a gap in its response is not filled.
        is_regular = np.cumsum(gaps == own_gap) > 2
        return np.where((times - self.anchor) % self.step, lifetimes, np.where(is_regular, own_gap - 1, 0))


def _date(milliseconds: int) -> str:
    return f"{np.datetime64(milliseconds, 'ms').astype('datetime64[s]')}Z"
