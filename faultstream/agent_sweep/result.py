"""Defines what a sweep returns: its runs, its rates and its verdict."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.rates import Rates, rates_of
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.judging.wording import describe_silent_failures
from faultstream.events import Outcome


@dataclass(frozen=True, repr=False)
class SweepResult:
    """A finished sweep. It is true if it passed, and prints as its verdict with the reasons."""

    folder: Path
    gate: Gate

    @property
    def outcome(self) -> Outcome:
        return self.gate.outcome

    @property
    def reasons(self) -> list[str]:
        """Why the sweep did not pass."""
        return [*self.gate.failures(), *self.gate.doubts()]

    @property
    def runs(self) -> Sequence[JudgedRun]:
        return self.gate.runs

    @property
    def silent_failures(self) -> list[JudgedRun]:
        return [run for run in self.runs if run.verdict == "silent_failure"]

    @functools.cached_property
    def rates(self) -> Rates:
        return rates_of(self.runs)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __bool__(self) -> bool:
        return self.outcome == "pass"

    def __repr__(self) -> str:
        lines = [
            *self.reasons,
            *describe_silent_failures(self.runs),
            f"Recovery: {self.rates.recovery}",
            f"Silent failure: {self.rates.silent_failure}",
            f"Report: {self.report}",
        ]
        return "\n  ".join([f"Sweep: {self.outcome}", *lines])
