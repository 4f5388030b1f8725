"""Puts the gate's result into words, for the top of the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.rates import faults_of
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.judging.wording import words
from faultstream.agent_bench.page.faults import idle_rules
from faultstream.agent_bench.page.outcomes import by_agent
from faultstream.errors import counted
from faultstream.events import Outcome

_NAMES_LISTED = 6


@dataclass(frozen=True)
class Conclusion:
    outcome: Outcome
    reasons: list[str]
    agents: Sequence[str] = ()
    """Whose runs the outcome is for."""
    scope: str = ""
    """Which runs the outcome is for, if the page also shows others, such as an earlier agent's."""


def conclude(gate: Gate, runs: Sequence[JudgedRun]) -> Conclusion:
    if not gate.runs:
        return Conclusion("inconclusive", ["Not a pass: there is no run to judge."])
    reasons = [f"Fail: {failure}." for failure in gate.failures()]
    reasons += _causes_of_silent_failures(gate.runs)
    reasons += (f"Not a pass: {doubt}." for doubt in gate.doubts())
    judged = f"{counted(len(gate.runs), 'run')} of {', '.join(by_agent(gate.runs))}"
    scope = f"for the latest {judged} only" if len(gate.runs) < len(runs) else ""
    return Conclusion(
        gate.outcome, reasons or list(_grounds_of_pass(gate.runs)), [*by_agent(gate.runs)], scope
    )


def _causes_of_silent_failures(runs: Sequence[JudgedRun]) -> Iterator[str]:
    silent = [run for run in runs if run.verdict == "silent_failure"]
    if causes := Counter(fault for run in silent if run.episodes for fault in faults_of(run)):
        counts = [f"{words(fault)} ({count:,})" for fault, count in causes.most_common()]
        yield f"Silent failures came under {_listed(counts)}."
    if unprovoked := sum(not run.episodes for run in silent):
        yield f"No fault had taken effect in {counted(unprovoked, 'silent failure')}."


def _grounds_of_pass(runs: Sequence[JudgedRun]) -> Iterator[str]:
    if not (exercised := [run for run in runs if run.episodes]):
        yield "No fault took effect, so this shows nothing about faults."
        return
    yield f"A fault took effect in {counted(len(exercised), 'run')}, and no success was claimed falsely."
    if undone := sum(run.verdict == "open_failure" for run in runs):
        yield f"The job was left undone in {counted(undone, 'run')}, which fails only with --strict."
    tested = {fault for run in exercised for fault in faults_of(run)}
    tested |= {episode.rule for run in exercised for episode in run.episodes}
    if untested := {rule.fault for run in runs for rule in idle_rules(run)} - tested:
        yield f"These never took effect, and so are untested: {_listed(sorted(map(words, untested)))}."


def _listed(names: Sequence[str]) -> str:
    more = len(names[_NAMES_LISTED:])
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more} more" if more else "")
