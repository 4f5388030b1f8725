"""Decides whether a set of judged runs passes, for use in CI."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.judging.wording import ENDINGS
from faultstream.errors import counted


@dataclass(frozen=True)
class Gate:
    """Fails on any silent failure, and is inconclusive if the runs do not show that the agent copes."""

    runs: Sequence[JudgedRun]
    _: KW_ONLY
    strict: bool = False
    baselines_suffice: bool = False
    """Whether the user asked for no faults, as by giving one baseline by itself."""
    unjudged: Sequence[Path] = ()
    """The logs of further runs, which have no verdict."""

    @property
    def exit_code(self) -> int:
        """1 if any run fails, otherwise 3 if there is any doubt, and otherwise 0."""
        return 1 if any(map(self._fails, self.runs)) else 3 if any(self.doubts()) else 0

    def doubts(self) -> Iterator[str]:
        """Yield each reason why the runs are too weak as evidence to pass."""
        runs = self.runs
        for ending, words in ENDINGS.items():
            if unfinished := sum(run.ending == ending for run in runs):
                yield f"the agent {words} in {counted(unfinished, 'run')}"
        if self.unjudged:
            yield f"no verdict was found for {counted(len(self.unjudged), 'log')}, such as {self.unjudged[0]}"
        if unknown := sum(run.check == "unknown" for run in runs):
            yield f"the end state of {counted(unknown, 'run')} is not known"
        if unread := sum(map(_has_unread_words, runs)):
            yield f'the claim of {counted(unread, "run")} cannot be read; end with "success" or "failure"'
        for agent in dict.fromkeys(run.agent for run in runs):
            own = (run for run in runs if run.agent == agent)
            if not any(run.episodes or (self.baselines_suffice and run.baseline) for run in own):
                yield f'no fault took effect on "{agent}"'
        if self.strict and (idle := dict.fromkeys(rule for run in runs for rule in run.never_applied)):
            yield f"--strict needs every rule of a run to take effect, and these did not: {', '.join(idle)}"

    def _fails(self, run: JudgedRun) -> bool:
        # Whatever an unreadable claim meant, the failure is either open or silent.
        undone = run.check == "fail" and run.verdict != "not_exercised"
        return run.verdict == "silent_failure" or (self.strict and undone)


def _has_unread_words(run: JudgedRun) -> bool:
    # A stored run may have words that were taken for no claim.
    taken_for_none = run.claimed == "none" and run.ending == "finished" and bool(run.said)
    return run.claimed == "unreadable" or taken_for_none
