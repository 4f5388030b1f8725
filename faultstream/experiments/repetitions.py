"""All the runs of an experiment: checked, reset, conducted and, after an interruption, resumed."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from faultstream.claim import Claim
from faultstream.events import RunStarted
from faultstream.experiments.live import LiveRun, Observer
from faultstream.experiments.plan import Plan
from faultstream.experiments.reset import reset
from faultstream.experiments.runner import ExperimentRunner
from faultstream.experiments.safety.journal import remove_left_behind
from faultstream.experiments.schedule import FinishedTrials, Trial, lanes_of
from faultstream.experiments.setup import open_setup
from faultstream.runs.own_files import is_ours
from faultstream.runs.playback import Overrides, from_recording, play
from faultstream.runs.recording import Recording
from faultstream.runs.results import RunResult
from faultstream.streams.runners import open_runner
from faultstream.tasks import first_of

LiveRunFactory = Callable[[RunStarted, Path, float, Sequence[Observer]], AbstractAsyncContextManager[LiveRun]]
"""Opens a live run, given its start, folder, grace period and observers, and finishes its files."""

log = logging.getLogger(__name__)


async def dry_run(plan: Plan) -> list[str]:
    """Make every check that comes before an injection, and return the manifests."""
    manifests = []
    for namespace in plan.namespaces or [None]:
        for injector in plan.injectors:
            async with open_setup(plan, injector, namespace) as rig:
                manifests += await rig.check()
    return manifests


async def clear_left_behind() -> None:
    async for removal in remove_left_behind():
        log.warning("an earlier run left %s: %s", removal.what, removal.problem or "it is now removed")


class Repetitions:
    """Its folder must have been claimed."""

    def __init__(self, plan: Plan, out: Path, stage: LiveRunFactory, interrupt: asyncio.Event) -> None:
        self._plan = plan
        self._stage = stage
        self._interrupt = interrupt
        self.lanes = lanes_of(plan, out)
        self.trials = [trial for lane in self.lanes for trial in lane]
        self._ledger = FinishedTrials(plan, Claim(out, is_ours), self.trials)
        self._results: dict[str, RunResult] = {}
        self.complete = True

    @property
    def results(self) -> list[RunResult]:
        return [self._results[trial.name] for trial in self.trials if trial.name in self._results]

    async def run(self) -> None:
        await clear_left_behind()
        if len(self.trials) > 1:  # The second tool's mistake should not wait for the first tool's runs.
            await first_of(dry_run(self._plan), self._interrupt.wait())
        # One lane's error does not cut another's run short.
        for ending in await asyncio.gather(*map(self._run_lane, self.lanes), return_exceptions=True):
            if isinstance(ending, BaseException):
                raise ending

    async def _run_lane(self, lane: list[Trial]) -> None:
        for trial in lane:
            if trial in self._ledger:
                log.warning("%s was finished earlier, and is not run again", trial.name)
                self._results[trial.name] = await _result_of(trial)
            elif not await self._run_trial(trial):
                self.complete = False
                return
            else:
                self._ledger.add(trial)

    async def _run_trial(self, trial: Trial) -> bool:
        """Return whether the run counts as finished."""
        if not self._interrupt.is_set():
            await first_of(reset(self._plan, trial.namespace), self._interrupt.wait())
        if self._interrupt.is_set():
            return False
        async with open_setup(self._plan, trial.injector, trial.namespace) as rig:
            await rig.check()
            protocol = ExperimentRunner(rig, trial.name, trial.labels, self._interrupt)
            async with self._stage(
                protocol.started, trial.folder, self._plan.grace_s, [protocol.guard.observe]
            ) as live:
                with rig.logging_calls(trial.folder):
                    await protocol.conduct(live)
        self._results[trial.name] = live.result
        return protocol.may_go_on


async def _result_of(trial: Trial) -> RunResult:
    """A recording replays to the same result, so that is all a finished run has to keep."""
    async with open_runner(None) as runner:
        with tempfile.TemporaryDirectory() as scratch:
            playable = from_recording(Recording(trial.folder / "recording"), trial.name)
            return await play(playable, Path(scratch), Overrides(), runner)
