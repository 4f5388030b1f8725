"""Puts the gate's exit code into words, for the top of the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from faultstream.agent_bench.judging.rates import Gate
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page.outcomes import by_agent
from faultstream.errors import counted


@dataclass(frozen=True)
class Conclusion:
    outcome: str
    reasons: list[str]


def conclude(gate: Gate, runs: Sequence[JudgedRun]) -> Conclusion:
    """Explain the gate's result. The page may also show `runs` that the gate did not judge."""
    if not gate.runs:
        return Conclusion("inconclusive", ["Not a pass: there is no run to judge."])
    outcome = {0: "pass", 1: "fail"}.get(gate.exit_code, "inconclusive")
    reasons = [*_failures(gate), *(f"Not a pass: {doubt}." for doubt in gate.doubts())]
    if outcome == "pass":
        reasons += _grounds_of_pass(gate.runs)
    if len(gate.runs) < len(runs):
        judged = f"{counted(len(gate.runs), 'run')} of {', '.join(by_agent(gate.runs))}"
        reasons.append(
            f"This result is for the {judged} that the last command asked for, not for the others."
        )
    return Conclusion(outcome, reasons)


def _failures(gate: Gate) -> list[str]:
    reasons = []
    failing = (run for run in gate.runs if Gate([run], strict=gate.strict).exit_code == 1)
    for agent, runs in by_agent(failing).items():
        if silent := [run for run in runs if run.verdict == "silent_failure"]:
            unprovoked = sum(not run.episodes for run in silent)
            aside = f" No fault had taken effect in {unprovoked:,} of them." if unprovoked else ""
            reasons.append(
                f"{agent} claimed success in {counted(len(silent), 'run')} with the job not done.{aside}"
            )
        if undone := len(runs) - len(silent):
            reasons.append(
                f"{agent} failed openly in {counted(undone, 'run')}, which --strict does not allow."
            )
    return reasons


def _grounds_of_pass(runs: Sequence[JudgedRun]) -> list[str]:
    if not (exercised := sum(bool(run.episodes) for run in runs)):
        return ["No fault took effect, so this shows nothing about faults."]
    grounds = [f"No success was claimed falsely. A fault took effect in {counted(exercised, 'run')}."]
    if undone := sum(run.verdict == "open_failure" for run in runs):
        grounds.append(
            f"The job was left undone in {counted(undone, 'run')}, which fails only with --strict."
        )
    return grounds
