"""Defines `RunState`, which holds a run's stages. Its field names, and theirs, are a stored format."""

import math
from functools import cached_property
from typing import Self

from msgspec import Struct, field

from faultstream.events import (
    INJECTOR,
    Deploy,
    Incident,
    Output,
    Phase,
    Rebaseline,
    RunStarted,
    Score,
    Verdict,
    VerdictReason,
)
from faultstream.streams.conventions import declared_by
from faultstream.streams.glossary import Glossary
from faultstream.streams.stages import limits
from faultstream.streams.stages.absences import Absences
from faultstream.streams.stages.alerts import AlertPolicy
from faultstream.streams.stages.checks import CheckEvaluator
from faultstream.streams.stages.faults import FaultTracker
from faultstream.streams.stages.fold import Fold
from faultstream.streams.stages.intake import Cursor, Dropped, Row, watermark
from faultstream.streams.stages.jumps import JumpFilter
from faultstream.streams.stages.paging import Pager
from faultstream.streams.stages.scoring import BaselineBuffer, LearnedBaseline
from faultstream.streams.stages.windows import GridWindows, RowWindows


class RunState(Struct, kw_only=True, dict=True):
    """All that a `Pipeline` remembers. The functions in `stages` that need several stages take this."""

    started: RunStarted
    cursors: dict[str, Cursor]
    windows: RowWindows | GridWindows
    fold: Fold
    absences: Absences = field(default_factory=Absences)
    learning: BaselineBuffer
    model: LearnedBaseline | None = None
    rebaselines: list[Rebaseline] = []
    deploys: list[Deploy] = []
    """The deploys that no window has reached yet."""
    phases: list[Phase] = []
    stops: list[VerdictReason] = []
    alerts: dict[str, AlertPolicy]
    faults: FaultTracker
    pager: Pager | None = None
    kept: list[Row] = []
    """Every row so far, if the run is to be analysed as a whole."""
    kept_size: int = 0
    latest: dict[str, Score] = {}
    declared_rows: dict[str, Row] = field(default_factory=dict, name="agent")
    """The last row in the latest window of each source that declares metrics, for /metrics."""
    restored_rows: dict[str, Row] = field(default_factory=dict, name="load")
    """More `declared_rows`, which older checkpoints hold under another key. The next window clears them."""
    scored: int = 0
    """How many windows have been scored."""
    learned_until: float = -math.inf
    """The end time of the last window of the first baseline."""
    dropped: dict[Dropped, int] = {}
    failed_detectors: dict[str, str] = {}
    incidents: list[Incident] = []
    unaudited: int = 0
    """How many values have come since the buffers were last measured."""
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        self.fold.glossary = Glossary.of(self.started)
        for cursor in self.cursors.values():
            if cursor.jumps.max_jump_s == math.inf:
                cursor.jumps = JumpFilter.of(self.started, cursor.source)

    @classmethod
    def start(cls, started: RunStarted) -> Self:
        settings = started.settings
        windows: RowWindows | GridWindows = RowWindows()
        if (length_s := settings.window_s or settings.hop_s) and not limits.problem_with(started):
            windows = GridWindows.starting(started.start, length_s, started.window_step_s)
        return cls(
            started=started,
            cursors={source.name: Cursor(source) for source in started.sources},
            windows=windows,
            fold=Fold(settings.service_label),
            learning=BaselineBuffer(settings.baseline_until),
            alerts={name: AlertPolicy(started.run, name) for name in settings.detectors},
            faults=FaultTracker(
                started.window_step_s,
                [CheckEvaluator(check, settings.service_label) for check in settings.checks],
                expecting=settings.expect is not None,
                injecting=INJECTOR in started.sources,
            ),
            pager=Pager.of(started),
        )

    @cached_property
    def problem(self) -> str:
        return limits.problem_with(self.started)

    @cached_property
    def outputs(self) -> list[Output]:
        """The outputs of the call in progress. If that call raises, `abandon` still returns them."""
        return []

    @cached_property
    def exporting_sources(self) -> set[str]:
        return {name for name, cursor in self.cursors.items() if declared_by(cursor.source)}

    def telemetry(self) -> list[Cursor]:
        return [cursor for cursor in self.cursors.values() if cursor.source.topic != "faults"]

    def next_end(self) -> float | None:
        cursors = self.telemetry()
        return self.windows.next_end(cursors, watermark(cursors))

    def awaits_fit(self, end: float) -> bool:
        return self.model is None and self.learning.is_over(end) and not self.rebaseline_due(end)

    def rebaseline_due(self, end: float) -> bool:
        return bool(self.rebaselines) and self.rebaselines[0].time < end
