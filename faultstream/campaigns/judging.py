"""Finds which checks a campaign's injection broke. Using only stored files lets it work after a crash."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from faultstream.campaigns.folder import Candidate, Outcome, Weakness
from faultstream.campaigns.space import ABORT, RECOVERY
from faultstream.events import FaultEvent, Frame, Phase, Stopped, Verdict
from faultstream.reports.summary import write_summary
from faultstream.runs.finished import read_run
from faultstream.runs.phase_means import load_means, summarise_recording
from faultstream.runs.playback import Overrides, from_recording, play
from faultstream.runs.recording import Recording, is_recording
from faultstream.streams.runners import open_runner


@dataclass(frozen=True)
class RunProgress:
    """How far a run got, according to its recording."""

    attempted: bool = False
    """Whether the run requested its fault."""
    injected: bool = False
    """Whether the fault took effect, and then ended on time or by an abort condition."""
    unfinished: frozenset[str] = frozenset()
    """The phases after the fault that the run did not complete."""
    stop: Stopped | None = None


def progress_of(folder: Path) -> RunProgress:
    if not is_recording(folder / "recording"):
        return RunProgress()
    recording = Recording(folder / "recording")
    times: dict[str, float] = {}
    ends: dict[str, float] = {}
    last_frame_time, stop = recording.started.start, None
    for event in recording.events():
        match event:
            case Frame():
                last_frame_time = max(last_frame_time, event.time)
            case Phase():
                ends[event.name] = event.time + event.planned_s
            case FaultEvent():
                times[event.state] = event.time
            case Stopped():
                stop = stop or event
    run_end = last_frame_time + recording.started.step_s
    if stop and stop.outcome == "fail":
        injected = "active" in times
    else:
        injected = "active" in times and "cleared" in times and not (stop and stop.time <= times["cleared"])
    unfinished = {phase for phase in ("recovery", "cooldown") if phase not in ends or ends[phase] > run_end}
    return RunProgress("requested" in times, injected, frozenset(unfinished), stop)


async def complete_files(folder: Path) -> None:
    """Write the results and report of a run that was killed, by replaying its recording."""
    recording = Recording(folder / "recording")
    async with open_runner(None) as runner:
        result = await play(from_recording(recording), folder, Overrides(), runner)
    write_summary(folder, [result])


async def judge(folder: Path, number: int, candidate: Candidate) -> Outcome:
    verdict, progress = read_run(folder).verdict, progress_of(folder)
    if not any(fault.landed for fault in verdict.faults):
        why = next((fault.detail for fault in verdict.faults if fault.detail), "the fault never took effect")
        return Outcome(number=number, candidate=candidate, state="not_landed", doubts=(why,))
    summary = await summarise_recording(Recording(folder / "recording"))
    evidence: dict[str, str] = {}
    doubts: dict[str, str] = {}
    for signal, outcome, detail in _signal_results(verdict, progress):
        if outcome != "pass":
            (evidence if outcome == "fail" else doubts).setdefault(signal, detail)
    return Outcome(
        number=number,
        candidate=candidate,
        weaknesses=tuple(Weakness(signal, candidate.target) for signal in evidence),
        evidence=evidence,
        doubts=tuple(f"{signal}: {why}" for signal, why in doubts.items() if signal not in evidence),
        baseline=load_means(summary, "baseline"),
        fault=load_means(summary, "fault"),
    )


def _signal_results(verdict: Verdict, progress: RunProgress) -> Iterator[tuple[str, str, str]]:
    for check in verdict.checks:
        if check.during in ("warmup", "baseline"):  # The fault cannot have caused these results.
            continue
        signal, phase = check.name, check.during
        if check.kind == "recovered":
            # If no recovery was seen, the run may simply have ended before the recovery phase did.
            signal, phase = RECOVERY, "recovery" if check.value is None else phase
        if phase in progress.unfinished:
            yield signal, "inconclusive", f"the run did not see its {phase} phase through"
        elif check.series and check.series in check.detail:
            yield signal, check.outcome, check.detail
        else:
            yield signal, check.outcome, ": ".join(filter(None, (check.series, check.detail)))
    for fault in verdict.faults:
        if fault.exercised is False:
            yield "exercised", "inconclusive", fault.exercise
    if stop := progress.stop:
        yield ABORT if stop.outcome == "fail" else "stopped", stop.outcome, stop.reason
