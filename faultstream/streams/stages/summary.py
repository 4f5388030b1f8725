"""Builds a finished run's `RunSummary`: statistics of each metric in each phase, from the per-pod rows."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Phase, PhaseName, Pooled, RunSummary
from faultstream.series import fold_series, parse_series
from faultstream.streams.stages.intake import Row

# Prometheus rounds a query's start to the millisecond, so a phase's first sample can precede the phase.
_ROUNDING_S = 0.001


def summarise(
    run: str, rows: Sequence[Row], phases: Sequence[Phase], service_label: str | None
) -> RunSummary:
    starts = [phase.time - _ROUNDING_S for phase in phases]
    by_phase: dict[PhaseName, list[Row]] = defaultdict(list)
    for row in rows:
        if phases_begun := bisect.bisect_right(starts, row.time):
            by_phase[phases[phases_begun - 1].name].append(row)
    pooled = {name: _pool_metrics(members, service_label) for name, members in by_phase.items()}
    return RunSummary(run=run, id=f"{run}/summary", phases=tuple(phases), pooled=pooled)


def _pool_metrics(rows: list[Row], service_label: str | None) -> dict[str, Pooled]:
    times, time_indices = np.unique([row.time for row in rows], return_inverse=True)
    layouts = dict.fromkeys(row.series for row in rows)
    column_of = {name: n for n, name in enumerate(dict.fromkeys(name for names in layouts for name in names))}
    columns = {names: [column_of[name] for name in names] for names in layouts}
    table = np.full((len(times), len(column_of)), np.nan)
    for time_index, row in zip(time_indices, rows, strict=True):
        table[time_index, columns[row.series]] = row.values
    table[np.isinf(table)] = np.nan

    groups: dict[str, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for name, seen in zip(column_of, np.isfinite(table).any(axis=0), strict=True):
        if seen:
            metric, service = _metric_and_service(name, service_label)
            groups[metric][service].append(column_of[name])
    return {metric: _pool(times, table, services) for metric, services in groups.items()}


@lru_cache(maxsize=2**14)
def _metric_and_service(name: str, service_label: str | None) -> tuple[str, str | None]:
    """Return the metric and service to group by. A series with no service keeps its labels in the name."""
    service = fold_series(name, service_label)[1]
    return (name if service is None else parse_series(name)[0]), service


def _pool(times: Floats, table: Floats, services: dict[str | None, list[int]]) -> Pooled:
    values = table[:, [column for columns in services.values() for column in columns]]
    has_value = np.isfinite(values).any(axis=1)
    values, present = values[has_value], np.isfinite(values[has_value])
    each = np.arange(values.shape[1])
    first, last = values[present.argmax(axis=0), each], values[::-1][present[::-1].argmax(axis=0), each]
    filled = np.where(present, values, 0.0)

    owners = [service for service, columns in services.items() if service is not None]
    group_starts = np.cumsum([0, *map(len, services.values())])[:-1]
    totals = np.add.reduceat(filled, group_starts, axis=1)
    reporting = np.logical_or.reduceat(present, group_starts, axis=1).sum(axis=0)
    has_service = [service is not None for service in services]

    def by_service(figures: Floats) -> dict[str, float]:
        return dict(zip(owners, figures[has_service].tolist(), strict=True))

    return Pooled(
        samples=int(present.sum()),
        mean=float(values[present].mean()),
        highest=float(values[present].max()),
        increase=float((last - first).sum()),
        highest_last=float(last.max()),
        times=times[has_value].tolist(),
        means=(filled.sum(axis=1) / present.sum(axis=1)).tolist(),
        totals=filled.sum(axis=1).tolist(),
        service_means=by_service(totals.sum(axis=0) / reporting),
        service_highest=by_service(totals.max(axis=0)),
        service_last=by_service(totals[-1]),
        service_arrivals=by_service(np.add.reduceat((~present[0]).astype(float), group_starts)),
    )
