"""Puts the gate's result into words, for the top of the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from faultstream.agent_bench.judging.rates import Gate
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page.outcomes import by_agent
from faultstream.errors import counted
from faultstream.events import Outcome


@dataclass(frozen=True)
class Conclusion:
    outcome: Outcome
    reasons: list[str]
    scope: str = ""
    """Which runs the outcome is for, if the page also shows others, such as an earlier agent's."""


def conclude(gate: Gate, runs: Sequence[JudgedRun]) -> Conclusion:
    if not gate.runs:
        return Conclusion("inconclusive", ["Not a pass: there is no run to judge."])
    reasons = [f"Fail: {failure}." for failure in gate.failures()]
    if unprovoked := sum(run.verdict == "silent_failure" and not run.episodes for run in gate.runs):
        reasons.append(f"No fault had taken effect in {counted(unprovoked, 'silent failure')}.")
    reasons += (f"Not a pass: {doubt}." for doubt in gate.doubts())
    judged = f"{counted(len(gate.runs), 'run')} of {', '.join(by_agent(gate.runs))}"
    scope = f"for the latest {judged} only" if len(gate.runs) < len(runs) else ""
    return Conclusion(gate.outcome, reasons or _grounds_of_pass(gate.runs), scope)


def _grounds_of_pass(runs: Sequence[JudgedRun]) -> list[str]:
    if not (exercised := sum(bool(run.episodes) for run in runs)):
        return ["No fault took effect, so this shows nothing about faults."]
    grounds = [f"A fault took effect in {counted(exercised, 'run')}, and no success was claimed falsely."]
    if undone := sum(run.verdict == "open_failure" for run in runs):
        grounds.append(
            f"The job was left undone in {counted(undone, 'run')}, which fails only with --strict."
        )
    return grounds
