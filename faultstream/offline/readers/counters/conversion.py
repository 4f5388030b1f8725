"""Converts a recording's counters, and tells the user what was decided and how to overrule it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from faultstream.durations import format_duration
from faultstream.errors import counted, quoted
from faultstream.offline.readers.counters.rates import hold_bursts, to_rates
from faultstream.offline.readers.counters.recognition import Reading, readings_of
from faultstream.offline.readers.dataset import ColumnUse, Samples
from faultstream.offline.readers.options import ReadOptions
from faultstream.series import parse_series


def convert_counters(
    series: Mapping[str, Samples],
    options: ReadOptions,
    notes: list[str],
    declared: Mapping[str, bool] = {},
) -> list[ColumnUse]:
    """Turn each counter's totals into increases a second, in place. Each series' times must increase.

    `declared` says whether a metric is a counter, where the file or its format states it.

    >>> import numpy as np
    >>> values, notes = np.array([5, np.nan, 45, 10]), []
    >>> _ = convert_counters({"n_total": (np.array([0.0, 10, 20, 30]), values)}, ReadOptions(), notes)
    >>> values, notes
    (array([nan, nan,  2.,  1.]), ['1 counter became rates a second'])
    """
    by_reading: dict[Reading, list[str]] = defaultdict(list)
    for name, reading in readings_of(series, options, declared, notes).items():
        by_reading[reading].append(name)
    counters = [name for reading, names in by_reading.items() if reading.is_counter for name in names]
    intervals_s = _convert({name: series[name] for name in counters})

    if counters:
        notes.append(f"{counted(len(counters), 'counter')} became rates a second")
    for reading, names in by_reading.items():
        if reading.is_surprising:
            kind = "a counter" if reading.is_counter else "a gauge"
            notes.append(f"took {_some(names)} for {kind}: {reading.why}")
    if intervals_s:
        shortest, longest = (format_duration(round(end(intervals_s.values()), 1)) for end in (min, max))
        every = shortest if shortest == longest else f"{shortest} to {longest}"
        notes.append(f"the rates of {_some(intervals_s)} are held between scrapes, which come every {every}")
    return [
        ColumnUse("counter" if reading.is_counter else "value", tuple(names), reading.why)
        for reading, names in by_reading.items()
    ]


def _convert(counters: Mapping[str, Samples]) -> dict[str, float]:
    """Convert the counters, and return the scrape interval of each that was a staircase."""
    intervals_s = {name: found_s for name, samples in counters.items() if (found_s := to_rates(*samples))}
    of_target = {_target_of(name): interval_s for name, interval_s in intervals_s.items()}
    for name in counters.keys() - intervals_s.keys() if of_target else ():
        if interval_s := of_target.get(_target_of(name)):
            hold_bursts(*counters[name], interval_s)
    return intervals_s


def _target_of(name: str) -> tuple[str | None, ...]:
    """Return what the series of one scrape have in common."""
    return tuple(map(parse_series(name)[1].get, ("job", "instance", "pod", "service")))


def _some(names: Collection[str]) -> str:
    return quoted(next(iter(names))) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
