"""Recognizes the series that are running totals, and turns them into rates."""

from collections.abc import Mapping

import numpy as np

from faultstream.errors import counted, quoted
from faultstream.offline.readers.dataset import ColumnUse, Samples
from faultstream.offline.readers.options import ReadOptions
from faultstream.producers.scrape.rates import increase
from faultstream.series import metric_of, parse_series


def convert_counters(
    series: Mapping[str, Samples], options: ReadOptions, notes: list[str]
) -> list[ColumnUse]:
    """Turn each counter's totals into increases per second, in place.

    Counters are recognized by Prometheus' naming rules. A decrease is treated as a restart from zero.
    """
    metrics = {name: metric_of(name).lower() for name in series}
    known = set(metrics.values())
    counters = [name for name, metric in metrics.items() if _is_counter(name, metric, known)]
    warnings = []
    for name in counters:
        times, values = series[name]
        present = np.flatnonzero(~np.isnan(values))
        earlier, later = values[present[:-1]], values[present[1:]]
        values[present[:1]] = np.nan
        values[present[1:]] = increase(earlier, later) / np.diff(times[present])
        if (later < earlier).sum() > max(3, len(later) / 4):
            advice = "if it is a rate or a gauge, rename it"
            warnings.append(f"{quoted(name)} is named like a counter but often falls; {advice}")
    if not counters:
        return []
    notes += [f"{counted(len(counters), 'counter')} became rates a second", *warnings[:1]]
    return [ColumnUse("counter", tuple(counters), "by its name")]


def _is_counter(name: str, metric: str, known: set[str]) -> bool:
    stem, _, ending = metric.rpartition("_")
    if ending == "bucket":
        return not {"le", "vmrange"}.isdisjoint(parse_series(name)[1])
    if ending in ("sum", "count"):
        # Without its pair, a _sum or _count metric may well be a gauge, such as thread_count.
        return {f"{stem}_sum", f"{stem}_count"} <= known
    return ending == "total" and bool(stem)
