"""Marks the series of a window that could not be read, so that they are not taken to have vanished."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from faultstream.detectors.base import Condition, Mask, Window
from faultstream.events import Evidence, Source
from faultstream.series import metric_of
from faultstream.streams.stages.blame import Finding
from faultstream.streams.stages.intake import Row


def with_unread(window: Window, rows: Sequence[Row], sources: Sequence[Source]) -> Window:
    """Note the columns of the queries that failed, and drop the counts of replicas that may rest on them."""
    if not any(row.unread for row in rows) and not any(source.metrics for source in sources):
        return window
    if not (unread_metrics := set(_unread_metrics(rows, sources))):
        return window
    columns, optional = window.columns, {metric for row in rows for metric in row.optional}
    metrics = [metric_of(name) for name in columns.series]
    is_count = np.array([meaning.counts_replicas for meaning in columns.meanings])
    is_unread = np.array([metric in unread_metrics for metric in metrics]) & ~is_count
    is_expected = np.array([metric not in optional for metric in metrics]) & ~is_unread & ~is_count

    def of_same_service(chosen: Mask) -> Mask:
        return np.isin(columns.reporter_index, columns.reporter_index[chosen])

    # A service is still known to be gone if a query that was answered should have had series for it.
    is_gone = (window.values == 0) & of_same_service(is_expected)
    values = np.where(is_count & of_same_service(is_unread) & ~is_gone, np.nan, window.values)
    return replace(window, values=values, unread=tuple(np.flatnonzero(is_unread & np.isnan(values)).tolist()))


def unread_symptoms(window: Window) -> tuple[int, ...]:
    return tuple(column for column in window.unread if window.columns.roles.symptom[column])


def hides_recovery(finding: Finding | None, broken: Sequence[Evidence]) -> bool:
    """Whether a symptom could not be read while all else is well, so that no one can say if it is back."""
    if finding is None or not finding.unread_symptoms:
        return False
    is_ailing = np.delete(finding.at_least(Condition.AILING), finding.unread_symptoms)
    return not is_ailing.any() and all(each.value is None for each in broken)


def _unread_metrics(rows: Sequence[Row], sources: Iterable[Source]) -> Iterator[str]:
    """Yield the queries that failed, and every query of a source that is silent."""
    yield from (metric for row in rows for metric in row.unread)
    heard = {row.source for row in rows}
    for source in sources:
        if source.name not in heard:
            yield from (metric.name for metric in source.metrics if metric.derived_from)
