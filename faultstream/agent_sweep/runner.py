"""Runs a sweep from its baseline to its report, and stores each run as soon as it is judged."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from faultstream.agent_bench.folder import BenchFolder
from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.rates import passes_baseline
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_sweep.attempt import Contestant
from faultstream.agent_sweep.calling import Caller
from faultstream.agent_sweep.plan import SweepTrial, baseline_trials, faulted_trials
from faultstream.agent_sweep.result import SweepResult
from faultstream.agent_sweep.settings import Settings
from faultstream.agent_sweep.tasks import Task
from faultstream.runs.out_folder import claimed

OnProgress = Callable[[str, int, int], None]
"""Takes a stage's name, the number of its runs that are done, and their total."""

logger = logging.getLogger(__name__)


@dataclass
class Sweep:
    """One sweep of an agent over its tasks."""

    contestant: Contestant
    tasks: Sequence[Task]
    settings: Settings
    on_progress: OnProgress = lambda stage, done, total: None
    _runs: list[JudgedRun] = field(default_factory=list)

    def run(self, out: Path | None, caller: Caller, *, resume: bool = False) -> SweepResult:
        """Make the runs. Earlier ones under the agent's name are set aside, or kept with `resume`."""
        settings = self.settings
        with claimed(out, "sweep", "a bench") as claim:
            folder = BenchFolder(claim, self.contestant.name)
            identity = msgspec.json.encode([settings.seed, float(settings.delay), str(settings.timeout)])
            folder.open(identity.decode(), resume=resume)
            is_whole = False
            try:
                self._make("baseline", baseline_trials(self.tasks, settings), folder, caller)
                self._make("faults", faulted_trials(self._passed_baselines(), settings), folder, caller)
                is_whole = True
            except KeyboardInterrupt:
                logger.warning("Stopped; go on with --resume --out %s", claim.path)
                raise
            finally:
                gate = Gate(
                    self._runs, strict=settings.strict, min_recovery=settings.min_recovery, is_whole=is_whole
                )
                folder.write_report(gate)
        return SweepResult(claim.path, gate)

    def _passed_baselines(self) -> list[tuple[Task, list[JudgedRun]]]:
        """Pair each task that the agent can do with its passing runs. On others, faults show nothing."""
        can_do = passes_baseline(self._runs)
        passed = [run for run in self._runs if run.check == "pass" and run.ending == "finished"]
        pairs = ((task, [run for run in passed if run.task == task.label]) for task in self.tasks)
        return [(task, runs) for task, runs in pairs if runs and can_do[task.label]]

    def _make(self, stage: str, trials: Sequence[SweepTrial], folder: BenchFolder, caller: Caller) -> None:
        misses: Counter[tuple[str, ...]] = Counter()
        for done, trial in enumerate(trials):
            self.on_progress(stage, done, len(trials))
            if misses[trial.pairing] < self.settings.repeats:
                run = folder.run(trial) or self._attempt(trial, folder, caller)
                self._runs.append(run)
                misses[trial.pairing] += trial.shows_fault_cannot_act(run)
        self.on_progress(stage, len(trials), len(trials))

    def _attempt(self, trial: SweepTrial, folder: BenchFolder, caller: Caller) -> JudgedRun:
        run = self.contestant.attempt(trial, run_folder := folder.clear(trial), caller)
        folder.add(trial, run)
        if run.ending == "crash" and all(other.ending != "crash" for other in self._runs):
            logger.warning("%s: the first crash: %s", run_folder, run.said)
        return run
