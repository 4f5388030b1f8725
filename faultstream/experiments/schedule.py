"""Orders an experiment's runs, and records which are finished so that an interrupted one can resume."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.experiments.plan import Plan
from faultstream.runs.out_folder import latest_results, under
from faultstream.runs.own_files import AGENT_LOG, LIVE_RUN, REPORTS, run_files
from faultstream.runs.recording import is_recording
from faultstream.versioned import read_record, write_record

VERSION = 1
"""The format version of progress.json."""

_PROGRESS = "progress.json"


@dataclass(frozen=True)
class Trial:
    """One planned run of an experiment."""

    name: str
    folder: Path
    injector: str
    namespace: str | None
    labels: dict[str, str]


def lanes_of(plan: Plan, out: Path) -> list[list[Trial]]:
    """Return one list of runs, called a lane, for each namespace. The lanes run in parallel.

    The injectors take turns going first (AB, BA, AB, ...), and neighbouring lanes start the other way
    round, so that the order favours no injector.
    """
    injectors, repetitions = list(plan.injectors), plan.experiment.repetitions
    is_only_run = len(injectors) * repetitions * (len(plan.namespaces) or 1) == 1
    lanes = []
    for lane, namespace in enumerate(plan.namespaces or [None]):
        trials = []
        for repetition, turn in itertools.product(range(repetitions), range(len(injectors))):
            injector = injectors[(lane + repetition + turn) % len(injectors)]
            labels = {"experiment": plan.name, "injector": injector, "repetition": str(repetition + 1)}
            labels |= {"namespace": namespace} if namespace else {}
            labels |= {key: str(value) for key, value in plan.experiment.labels.items()}
            name = "-".join(filter(None, (namespace, injector, f"{repetition + 1:02d}")))
            name, folder = (plan.name, out) if is_only_run else (name, out / name)
            trials.append(Trial(name, folder, injector, namespace, labels))
        lanes.append(trials)
    return lanes


class _Progress(msgspec.Struct):
    version: int
    experiment: str
    finished: list[str]


class FinishedTrials:
    """The finished runs of an experiment, kept in progress.json so that it can resume."""

    def __init__(self, plan: Plan, claim: Claim, trials: Sequence[Trial]) -> None:
        """Move away the files that new runs would replace. If every run had finished, all run again."""
        self._path = claim.path / _PROGRESS if len(trials) > 1 else None
        self._progress = _Progress(VERSION, plan.digest, [])
        if self._path:
            claim.require([_PROGRESS, *REPORTS])
            self._progress.finished = _resumable(plan, self._path, trials)
        names = (*LIVE_RUN, AGENT_LOG) if plan.agent else LIVE_RUN
        folders_to_run = [trial.folder for trial in trials if trial not in self]
        for folder in folders_to_run:
            claim.require(under(folder.relative_to(claim.path), names))
        earlier = latest_results(claim) if self._progress.finished else earlier_runs(claim)
        for folder in folders_to_run:
            earlier += claim.ours(under(folder.relative_to(claim.path), (*names, *run_files(folder))))
        claim.set_aside(earlier)

    def __contains__(self, trial: Trial) -> bool:
        return trial.name in self._progress.finished

    def add(self, trial: Trial) -> None:
        self._progress.finished.append(trial.name)
        if self._path:
            write_record(self._path, self._progress)


def earlier_runs(claim: Claim) -> list[Path]:
    """Return the files that an earlier run, set of runs or analysis wrote in the claimed folder."""
    files = latest_results(claim)
    for path in claim.ours([_PROGRESS]):
        progress = read_record(path, _Progress, VERSION)
        for folder in claim.path.iterdir():
            if progress and folder.name in progress.finished:
                files += claim.ours(under(folder.name, run_files(folder)))
        files.append(path)
    return files


def _resumable(plan: Plan, path: Path, trials: Sequence[Trial]) -> list[str]:
    """Name the runs to skip. If all had finished, none is skipped, since the user wants new verdicts."""
    if not (progress := read_record(path, _Progress, VERSION)):
        return []
    if progress.experiment != plan.digest:
        raise InputError(f"{path.parent}: holds runs of another version of {plan.path}; choose another --out")
    if all(trial.name in progress.finished for trial in trials):
        return []
    return [name for name in progress.finished if is_recording(path.parent / name / "recording")]
