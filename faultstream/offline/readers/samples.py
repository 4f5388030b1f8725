"""Puts series that each have their own times onto one step, as the rows of a `Dataset`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Floats
from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.offline.readers.counters import convert_counters
from faultstream.offline.readers.dataset import ROUND_STEPS_S, Dataset, Extent, Samples, check_shape
from faultstream.offline.readers.options import ReadOptions

Milliseconds = NDArray[np.int64]
"""Whole milliseconds, as Prometheus stores times, so that they compare exactly."""

_SAMPLES_FOR_STEP = 4
_STALE_AFTER_STEPS = 3


def dataset_of(origin: str, series: Mapping[str, Samples], options: ReadOptions, notes: list[str]) -> Dataset:
    """Align the series to one step and turn counters into rates. Each needs a sample; any order will do."""
    samples = {name: _sorted_samples(times, values) for name, (times, values) in series.items()}
    if all(len(times) < 2 for times, _ in samples.values()):
        raise InputError(f"{origin}: no series has two samples; check the query and its time range")
    grid = AlignedTimes.fit([times for times, _ in samples.values()])
    check_shape(origin, len(grid.times), len(samples))
    if not grid.times:
        raise InputError(f"{origin}: covers less than one step; ask for a longer range")
    step_s = grid.times.step / 1000
    if not grid.native:
        notes.append(f"raw scrapes were put onto a step of {format_duration(step_s)}")

    in_seconds = {name: (times / 1000, values) for name, (times, values) in samples.items()}
    written = Extent.of(in_seconds.values())
    columns = tuple(convert_counters(in_seconds, options, notes))
    table = np.column_stack([grid.resample(times, values) for times, values in samples.values()])
    return Dataset(
        grid.rows() / 1000,
        tuple(samples),
        table,
        step_s,
        notes=tuple(notes),
        columns=columns,
        written=written,
    )


def _sorted_samples(seconds: Floats, values: Floats) -> tuple[Milliseconds, Floats]:
    times, first = np.unique(np.rint(seconds * 1000).astype(np.int64), return_index=True)
    values = values[first]
    return times, np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class AlignedTimes:
    """Evenly spaced row times, to which series are resampled without using any later sample."""

    times: range
    native: bool
    """Whether the samples were already on this step, as those of a range query are."""

    @classmethod
    def fit(cls, series: Sequence[Milliseconds]) -> Self:
        """Choose the step from only the first samples, so that truncating the file cannot change the step.

        At least one series must have two samples.
        """
        first, last = min(int(times[0]) for times in series), max(int(times[-1]) for times in series)
        until = min((t[_SAMPLES_FOR_STEP - 1] for t in series if len(t) >= _SAMPLES_FOR_STEP), default=last)
        opening = [times[times <= until] for times in series]
        gap = int(np.quantile(np.concatenate([np.diff(times) for times in opening]), 0.5, method="lower"))
        if not ((np.concatenate(opening) - first) % gap).any():
            return cls(range(first, last + 1, gap), native=True)
        step = round(1000 * min(ROUND_STEPS_S, key=lambda step_s: abs(math.log(1000 * step_s / gap))))
        return cls(range(first + -first % step, last + 1, step), native=False)

    def rows(self) -> Milliseconds:
        return np.arange(self.times.start, self.times.stop, self.times.step, dtype=np.int64)

    def resample(self, times: Milliseconds, values: Floats) -> Floats:
        """Give each row the latest sample at or before it, unless that one has gone stale."""
        rows, step = self.rows(), self.times.step
        # The value of a series scraped less often than the rest must stay valid until its next scrape.
        own_gap = np.concatenate([[0], np.minimum.accumulate(np.diff(times))])
        max_age = np.maximum(_STALE_AFTER_STEPS * step, 1.5 * own_gap)
        if self.native:
            # Prometheus has already dropped stale samples, so a gap in its response is not filled.
            max_age[(times - self.times.start) % step == 0] = 0
        latest = np.searchsorted(times, rows, side="right") - 1
        return np.where((latest >= 0) & (rows - times[latest] <= max_age[latest]), values[latest], np.nan)
