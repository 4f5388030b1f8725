"""Decides what a watch keeps, and takes what has aged out of its recording.

    segments   |1 |2 |3 |4 |5 |6 |7 |8 |9 |10|11|12|13|
    states              S           S        S  S  S
    incident             ---!---
    spans      |--------|-----------|

The recording is cut into short segments, and a state is stored at each cut. Most states soon go. Those that
stay are the one before each incident, and one for each seventh of the retention. The span from one state to
the next ages out as a whole, so what remains always begins at a state. Its segments up to an incident's end
first become a recording of their own under `incidents/`.
"""

import itertools
import math
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from faultstream.events import Alert, FaultEvent
from faultstream.runs.own_files import INCIDENTS, SCORES
from faultstream.runs.recording import MANIFEST, Recording, segment_path, state_path
from faultstream.runs.score_file import ScoreFile
from faultstream.runs.wording import moment
from faultstream.writing import draft_of, make_folder, replace_file, sync

DEFAULT_RETAIN_S = 7 * 86_400.0
MARGIN_S = 900.0
MARGIN_WINDOWS = 10
LONGEST_INCIDENT_S = 6 * 3600.0
"""Of a longer incident only this much is kept, and its end. One that never ends must not fill the disk."""

_SPANS = 7


class Cut(NamedTuple):
    """The start of a segment, and the time that the telemetry had reached there."""

    segment: int
    time: float


class Span(NamedTuple):
    """The part of a recording between two cuts."""

    start: Cut
    end: Cut

    @property
    def segments(self) -> range:
        return range(self.start.segment, self.end.segment)


class Retention(Struct):
    """When a watch's segments began and its incidents happened, as far back as its recording goes."""

    step_s: float
    cuts: list[Cut]
    retain_s: float = math.inf
    incidents: dict[str, tuple[float, float]] = {}
    inherited_until: float = -math.inf
    """The end of what a version 1 release recorded and scored, which all stays."""

    @property
    def margin_s(self) -> float:
        """How much is kept before and after an incident. It is also the length of a segment."""
        return min(max(MARGIN_S, MARGIN_WINDOWS * self.step_s), self.retain_s / 2)

    def note(self, event: Alert | FaultEvent) -> None:
        if isinstance(event, Alert):
            for start in event.opened, event.impact_since or event.opened:
                self._note(f"alert/{start}/{event.opened}", start, event.closed)
        else:
            start, _ = self.incidents.get(key := f"fault/{event.fault}", (event.time, None))
            self._note(key, start, event.time if event.state in ("cleared", "failed") else None)

    def is_cut_due(self, reached: float) -> bool:
        return reached - self.cuts[-1].time >= self.margin_s

    def is_near_incident(self, span: Span) -> bool:
        since, until = span.start.time - self.margin_s, span.end.time + self.margin_s
        return any(start <= until and since < end for start, end in self.incidents.values())

    def spare_states(self, states: Collection[int], first_segment: int, now: float) -> Iterator[int]:
        """Yield the states that neither an incident, past or to come, nor a span's start has need of."""
        cuts = [cut for cut in self.cuts if cut.segment >= first_segment]
        kept, span_s = cuts[0], min(self.retain_s, DEFAULT_RETAIN_S * 4) / _SPANS
        for before, after in itertools.pairwise(itertools.starmap(Span, itertools.pairwise(cuts))):
            if after.end.time > now - self.margin_s or after.end.segment >= max(states, default=0):
                return
            if after.start.segment in states:
                is_near, was_near = self.is_near_incident(after), self.is_near_incident(before)
                # An incident stays in one piece, unless it is long.
                due_s = max(2 * span_s, 5 * self.margin_s) if is_near else span_s
                is_due = after.start.time - kept.time >= due_s
                if is_due or (is_near and not was_near):
                    kept = after.start
                else:
                    yield after.start.segment

    def aged(self, states: Collection[int], now: float) -> list[Span]:
        """Return the spans from state to state that have aged out, oldest first."""
        ends = [cut for cut in self.cuts[1:] if cut.segment in states and cut.time <= now - self.retain_s]
        return list(itertools.starmap(Span, itertools.pairwise([self.cuts[0], *ends])))

    def kept_of(self, span: Span) -> Span | None:
        """Return the part of a span that stays: from its state to the end of its last incident."""
        cuts = [cut for cut in self.cuts if span.start <= cut <= span.end]
        for part in reversed(list(itertools.starmap(Span, itertools.pairwise(cuts)))):
            if self.is_near_incident(part) or part.start.time < self.inherited_until:
                return Span(span.start, part.end)
        return None

    def forget_before(self, first: Cut) -> None:
        self.cuts = [cut for cut in self.cuts if cut >= first]
        self.incidents = {
            k: span for k, span in self.incidents.items() if span[1] + self.margin_s > first.time
        }

    def _note(self, key: str, start: float, end: float | None) -> None:
        longest = start + LONGEST_INCIDENT_S
        self.incidents[key] = start, longest if end is None else min(max(start, end), longest)
        if end is not None and end > longest:
            self.incidents[f"{key}/end"] = end, end


def keep_incident(recording: Recording, span: Span, scores: ScoreFile) -> None:
    """Make a span, with its scores, a recording of its own. It is on the disk whole, or not at all."""
    name = f"{moment(span.start.time, '%Y%m%dT%H%M%SZ')}-{span.start.segment:06d}"
    folder = recording.folder.with_name(INCIDENTS) / name
    files = [segment_path(recording.folder, number) for number in span.segments]
    if not folder.exists() and all(file.exists() for file in files):  # Or this was done before a crash.
        state = state_path(recording.folder, span.start.segment)
        make_folder(draft := draft_of(folder) / recording.folder.name)
        for file in *files, *filter(Path.exists, [state]):
            _link_or_copy(file, draft / file.name)
        replace_file(draft / MANIFEST, (recording.folder / MANIFEST).read_bytes(), durable=True)
        replace_file(draft.with_name(SCORES), scores.between(span.start.time, span.end.time), durable=True)
        draft.parent.rename(folder)
    sync(folder.parent)


def delete(recording: Recording, spans: Sequence[Span]) -> None:
    """Delete spans. Their states go last, so that a crash leaves a span known until its segments are gone."""
    for number in range(max(spans[0].start.segment, recording.inherited + 1), spans[-1].end.segment):
        segment_path(recording.folder, number).unlink(missing_ok=True)
    sync(recording.folder)
    for state in recording.states():
        if state < spans[-1].end.segment:
            state_path(recording.folder, state).unlink()


def _link_or_copy(file: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        os.link(file, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(file, target)
    sync(target)
