"""Finds the counters among a file's series, and turns their totals into rates per second."""

from collections.abc import Sequence

import numpy as np

from faultstream.offline.readers.dataset import Floats
from faultstream.producers.scrape.rates import increase
from faultstream.quoting import counted, quoted
from faultstream.series import parse_series


class Counters:
    """The series of one file that are counters by Prometheus' naming rules."""

    def __init__(self, series: Sequence[str]) -> None:
        metrics = {name: name.partition("{")[0].strip().lower() for name in series}
        known = set(metrics.values())
        self._names = {name for name, metric in metrics.items() if _is_counter(name, metric, known)}
        self._often_falling: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def rates(self, name: str, times: Floats, totals: Floats) -> Floats:
        """Return each sample's increase per second since the one before. A fall is a restart from zero.

        >>> Counters([]).rates("n_total", np.array([0.0, 10, 20, 30]), np.array([5, np.nan, 45, 10]))
        array([nan, nan,  2.,  1.])
        """
        present = np.flatnonzero(~np.isnan(totals))
        earlier, later = totals[present[:-1]], totals[present[1:]]
        if (later < earlier).sum() > max(3, len(later) / 4):
            self._often_falling.append(name)
        rates = np.full(len(totals), np.nan)
        rates[present[1:]] = increase(earlier, later) / np.diff(times[present])
        return rates

    def notes(self) -> list[str]:
        notes = [f"{counted(len(self._names), 'counter')} became rates a second"] if self._names else []
        if self._often_falling:
            notes.append(
                f"{quoted(self._often_falling[0])} is named like a counter but often falls; "
                "if it is a rate or a gauge, rename it"
            )
        return notes


def _is_counter(name: str, metric: str, known: set[str]) -> bool:
    stem, _, ending = metric.rpartition("_")
    if ending == "bucket":
        return "le" in parse_series(name)[1]
    if ending in ("sum", "count"):
        # Alone, these endings are as likely to be a gauge's: thread_count.
        return {f"{stem}_sum", f"{stem}_count"} <= known
    return ending == "total" and bool(stem)
