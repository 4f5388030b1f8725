"""A campaign from its first choice to its last outcome, or from wherever its folder says it had got to."""

import asyncio
import logging
from collections.abc import AsyncIterator

from faultstream.campaigns import reproduction
from faultstream.campaigns.folder import CampaignFolder
from faultstream.campaigns.judging import complete_files, judge, progress_of
from faultstream.campaigns.records import Choice, Outcome
from faultstream.campaigns.space import Candidate, Space
from faultstream.campaigns.strategies.base import Strategy
from faultstream.errors import InputError
from faultstream.experiments.repetitions import LiveRunFactory, Repetitions, clear_left_behind, dry_run
from faultstream.tasks import first_of

BASELINE_TRIES = 3

log = logging.getLogger(__name__)


class Campaign:
    """Its folder must have been claimed."""

    def __init__(
        self,
        space: Space,
        strategy: Strategy,
        folder: CampaignFolder,
        stage: LiveRunFactory,
        interrupt: asyncio.Event,
    ) -> None:
        self._space = space
        self._strategy = strategy
        self._folder = folder
        self._stage = stage
        self._interrupt = interrupt
        self.halted: str | None = None
        """Why it ended with some of its budget left."""

    async def spend(self, budget: int, seed: int) -> AsyncIterator[Outcome]:
        """Yield each new outcome once it is stored."""
        await clear_left_behind()
        history = self._folder.outcomes()
        if len(history) < budget:  # The last candidate's mistake should not wait for the others' runs.
            await first_of(dry_run(self._space.plan(self._space.untried(history))), self._interrupt.wait())
        while len(history) < budget and not self.halted:
            number = len(history) + 1
            candidate = await self._choose(number, history)
            if candidate and await self._inject(number, candidate, seed):
                history.append(await judge(self._folder.run(number), number, candidate))
                self._folder.add_outcome(history[-1])
                yield history[-1]
            if self._interrupt.is_set() and len(history) < budget:
                self.halted = "it was interrupted"

    async def _choose(self, number: int, history: list[Outcome]) -> Candidate | None:
        """A choice that is on record stands, so that no model is asked twice."""
        untried = {candidate.id: candidate for candidate in self._space.untried(history)}
        choice = self._folder.choice(number)
        if choice is None and not self._interrupt.is_set():
            choosing: asyncio.Future[Choice] = asyncio.ensure_future(
                self._strategy.choose(list(untried.values()), tuple(history))
            )
            await first_of(choosing, self._interrupt.wait())
            choice = None if choosing.cancelled() else choosing.result()
        if choice is None:
            return None
        if choice.candidate not in untried:
            raise InputError(f'{self._folder.run(number)}: "{choice.candidate}" is no untried candidate')
        self._folder.add_choice(number, choice)
        return untried[choice.candidate]

    async def _inject(self, number: int, candidate: Candidate, seed: int) -> bool:
        """Return whether the run's folder now holds an injection to judge."""
        folder = self._folder.run(number)
        self._folder.add_file(number, reproduction.FILE, reproduction.experiment_text(self._space, candidate))
        if progress_of(folder).injected:
            log.warning("%s had run its course, so it is judged from its recording", candidate.id)
            await complete_files(folder)
            return True
        place = {"campaign": str(seed), "injection": str(number), "candidate": candidate.id}
        plan = self._space.plan([candidate], {"arm": self._strategy.name, **place})
        for _ in range(BASELINE_TRIES):
            series = Repetitions(plan, folder, self._stage, self._interrupt)
            await series.run()
            course = progress_of(folder)
            if not series.complete:
                self.halted = course.stop.reason if course.stop else "it was interrupted"
                return course.injected
            if course.attempted:
                return True
            # A system that is broken already would show weaknesses whatever was injected.
            sickness = course.stop.reason if course.stop else "nothing was injected"
            log.warning("%s: %s", candidate.id, sickness)
        self.halted = f"{BASELINE_TRIES} times in a row, {sickness}"
        return False
