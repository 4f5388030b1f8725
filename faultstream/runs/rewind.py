"""A second pass over a run's inputs, for the values of a few series in each of its windows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Frame, Gap, Input, Progress, RunStarted
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages.intake import Row, watermark


def rewind(
    started: RunStarted, events: Iterable[Input], series: Sequence[str]
) -> Iterator[tuple[float, Floats]]:
    """Yield each window's end and a value for each series, NaN where it had none.

    A series is named as the detectors saw it, folded into its service, or else as its source wrote it.
    """
    # Use the pipeline's own first stages, so that a plot shows exactly the values that were scored.
    stages = Pipeline.start(started)
    cursors = {name: cursor for name, cursor in stages.cursors.items() if cursor.source.topic != "faults"}
    telemetry = list(cursors.values())
    folded = _Picker(series)
    written = {name: _Picker(series) for name in cursors}

    def values_in(end: float, rows: list[Row]) -> Floats:
        window = stages.fold.window(end, rows)
        if window is None:
            return np.full(len(series), np.nan)
        values = folded.pick(window.columns.series, window.values)
        if folded.misses:
            unfolded = np.array([written[row.source].pick(row.series, row.values) for row in rows])
            present = np.isfinite(unfolded)
            missing = np.isnan(values) & present.any(axis=0)
            np.divide(unfolded.sum(axis=0, where=present), present.sum(axis=0), out=values, where=missing)
        return values

    def closed_windows() -> Iterator[tuple[float, Floats]]:
        while (end := stages.windows.next_end(telemetry, watermark(telemetry))) is not None:
            yield end, values_in(end, stages.windows.take(telemetry, end))

    for event in events:
        if isinstance(event, Frame | Progress | Gap) and (cursor := cursors.get(event.source)):
            cursor.add(event)
            yield from closed_windows()
    for cursor in telemetry:
        cursor.done = True
    yield from closed_windows()


class _Picker:
    """Takes some series out of rows, and looks their places up again only when the names change."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self._names: tuple[str, ...] = ()
        self._places = np.full(len(wanted), -1)
        self.misses = True

    def pick(self, names: tuple[str, ...], values: Floats) -> Floats:
        if names is not self._names and names != self._names:
            place_of = {name: place for place, name in enumerate(names)}
            self._places = np.array([place_of.get(name, -1) for name in self._wanted], np.intp)
            self._names, self.misses = names, bool((self._places < 0).any())
        picked: Floats = np.append(values, np.nan)[self._places]
        return picked
