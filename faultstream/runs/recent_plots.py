"""Collects the series for a watch's report from a bounded part of its recording."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from faultstream.runs.plot_series import with_plot_series
from faultstream.runs.recording import Recording, segment_path
from faultstream.runs.results import PlotSeries, RunResult
from faultstream.runs.retention import Cut, Retention, Span

MOST_WINDOWS = 10_000
MOST_BYTES = 32 * 2**20


def with_recent_plots(
    result: RunResult, recording: Recording, retention: Retention, end: Cut, at_least: int = 0
) -> RunResult:
    """Add the series to plot around the latest incidents, and then from `end` backwards while there is room.

    The first `at_least` segments are read however many series they hold.
    """
    cuts = [cut for cut in retention.cuts if recording.first_segment <= cut.segment < end.segment]
    spans = _affordable(
        list(itertools.starmap(Span, itertools.pairwise([*cuts, end]))), recording, retention, at_least
    )
    stretches = _joined(sorted(spans))
    total_s = sum(stretch.end.time - stretch.start.time for stretch in stretches)
    pieces: dict[str, list[PlotSeries]] = {}
    deploys = set(result.deploys)
    for stretch in stretches:
        # Each stretch is thinned as if it were as long as all together, so that they are equally dense.
        started = structs.replace(result.started, start=stretch.start.time)
        part = replace(result, started=started, times=np.array([stretch.start.time + total_s]))
        part = with_plot_series(
            part, itertools.chain.from_iterable(map(recording.events_in, stretch.segments))
        )
        deploys.update(part.deploys)
        for name, points in part.plot_series.items():
            pieces.setdefault(name, []).append(points)
    return replace(
        result,
        plot_series={name: _in_a_row(each) for name, each in pieces.items()},
        deploys=tuple(sorted(deploys, key=lambda deploy: (deploy.time, deploy.service, deploy.detail))),
    )


def _affordable(
    spans: Sequence[Span], recording: Recording, retention: Retention, at_least: int
) -> Iterator[Span]:
    windows, size = 0.0, 0
    by_worth = sorted(spans, key=lambda span: (span == spans[-1], retention.is_near_incident(span), span))
    for count, span in enumerate(reversed(by_worth)):
        windows += (span.end.time - span.start.time) / retention.step_s
        size += sum(segment_path(recording.folder, number).stat().st_size for number in span.segments)
        if windows > MOST_WINDOWS or (size > MOST_BYTES and count >= at_least):
            return
        yield span


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        joined.append(Span(joined.pop().start, span.end) if joined and joined[-1].end == span.start else span)
    return joined


def _in_a_row(pieces: Sequence[PlotSeries]) -> PlotSeries:
    """Join the pieces. A chart leaves a gap where two points lie far apart."""
    return PlotSeries(
        np.concatenate([each.times for each in pieces]), np.concatenate([each.values for each in pieces])
    )
