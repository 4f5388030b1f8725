"""Decides whether an agent's judged runs pass, fail or are too weak as evidence, and says why."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from faultstream.agent_bench.judging.rates import passes_baseline, summarise
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.judging.wording import ENDINGS, misses
from faultstream.errors import counted
from faultstream.events import Outcome


@dataclass(frozen=True)
class Gate:
    """Decides the exit code of a set of runs. Any silent failure fails, and weak evidence is inconclusive."""

    runs: Sequence[JudgedRun]
    _: KW_ONLY
    strict: bool = False
    baselines_suffice: bool = False
    """Whether fault-free runs alone may pass, because the user asked for no faults."""
    unjudged: Sequence[Path] = ()
    """The logs of further runs, which have no verdict."""
    min_recovery: float | None = None
    is_whole: bool = True
    """This is false if the runs were stopped before all that were planned had been made."""

    @property
    def outcome(self) -> Outcome:
        return "fail" if any(self.failures()) else "inconclusive" if any(self.doubts()) else "pass"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3}[self.outcome]

    def failures(self) -> Iterator[str]:
        """Yield each reason why the runs fail."""
        if silent := [run for run in self.runs if run.verdict == "silent_failure"]:
            unprovoked = sum(not run.episodes for run in silent)
            aside = f", {unprovoked} of them without a fault" if unprovoked else ""
            yield f"the agent claimed success with the job not done in {counted(len(silent), 'run')}{aside}"
        # With `strict`, a failed check fails the run even if the agent's claim is unreadable.
        excused = ("silent_failure", "not_exercised")
        undone = sum(run.check == "fail" and run.verdict not in excused for run in self.runs)
        if self.strict and undone:
            yield f"--strict allows no open failure, and the job was not done in {counted(undone, 'run')}"
        if self.min_recovery is not None:
            for agent, rates in summarise(self.runs).agents.items():
                if (share := rates.recovery.value) is not None and share < self.min_recovery:
                    yield f'"{agent}" recovered in {share:.1%} of runs, and must in {self.min_recovery:.1%}'

    def doubts(self) -> Iterator[str]:
        """Yield each reason why the runs are too weak as evidence to pass."""
        runs = self.runs
        if not self.is_whole:
            yield "not every run was made"
        for ending, words in ENDINGS.items():
            if unfinished := sum(run.ending == ending for run in runs):
                yield f"the agent {words} in {counted(unfinished, 'run')}"
        if self.unjudged:
            yield f"no verdict was found for {counted(len(self.unjudged), 'log')}, such as {self.unjudged[0]}"
        if unknown := sum(run.check == "unknown" for run in runs):
            yield f"the end state of {counted(unknown, 'run')} is not known"
        if unread := sum(map(_has_unreadable_claim, runs)):
            yield f'the claim of {counted(unread, "run")} cannot be read; state "success" or "failure"'
        for agent in dict.fromkeys(run.agent for run in runs):
            yield from self._doubts_about(agent, [run for run in runs if run.agent == agent])
        # A sweep tries faults that may not suit a tool, so its idle rules are no oversight of the user's.
        own_rules = (run for run in runs if not (run.cell and run.cell.tool))
        if self.strict and (idle := dict.fromkeys(rule for run in own_rules for rule in run.never_applied)):
            yield f"--strict needs every rule of a run to take effect, and these did not: {', '.join(idle)}"

    def _doubts_about(self, agent: str, runs: Sequence[JudgedRun]) -> Iterator[str]:
        if not any(run.episodes or (self.baselines_suffice and run.baseline) for run in runs):
            hint = (
                "" if any(run.calls for run in runs) else ", since none of its calls went through faultstream"
            )
            yield f'no fault took effect on "{agent}"{hint}'
        aimed = [(run.cell.tool, was_tried(run)) for run in runs if run.cell and run.cell.tool]
        if missed := sorted({tool for tool, _ in aimed} - {tool for tool, tried in aimed if tried}):
            yield f"no fault met a call to {', '.join(missed)}"
        if self.baselines_suffice:
            return
        claims_success = {run.task for run in runs if run.claimed == "success"}
        for task, passes in passes_baseline(runs).items():
            if not passes:
                yield f'"{agent}" fails the task "{task}" without faults'
            elif task not in claims_success:
                yield f'"{agent}" never claimed success at "{task}", so a false claim would go unseen'


def was_tried(run: JudgedRun) -> bool:
    """Whether a call set off one of the run's rules, with or without effect."""
    return bool(run.episodes or misses(run))


def _has_unreadable_claim(run: JudgedRun) -> bool:
    # A stored run may say that there was no claim even though the agent printed something.
    has_ignored_output = run.claimed == "none" and run.ending == "finished" and bool(run.said)
    return run.claimed == "unreadable" or has_ignored_output
