"""Runs a campaign: chooses a fault, injects it and judges the run, until the budget of injections is used."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from faultstream.campaigns.folder import TRANSCRIPT, CampaignFolder, CampaignManifest, Candidate, Outcome
from faultstream.campaigns.judging import complete_files, judge, progress_of
from faultstream.campaigns.report import CampaignReport, write_report
from faultstream.campaigns.space import Space
from faultstream.campaigns.strategies import STRATEGIES
from faultstream.campaigns.strategies.base import Strategy, StrategyContext, simulate
from faultstream.clients.models.model import Model, Transcript
from faultstream.errors import InputError
from faultstream.experiments.repetitions import Repetitions, clear_left_behind, dry_run
from faultstream.experiments.session import Session
from faultstream.runs.out_folder import claimed
from faultstream.tasks import first_of

BASELINE_TRIES = 3

log = logging.getLogger(__name__)


async def run_campaign(
    space: Space,
    session: Session,
    *,
    strategy: str = "adaptive",
    seed: int = 1,
    budget: int | None = None,
    out: Path | None = None,
    model: Model | None = None,
    max_tokens: int = 2048,
    on_start: Callable[[Path], None] = lambda folder: None,
    on_outcome: Callable[[CampaignReport], None] = lambda report: None,
) -> CampaignReport:
    """Start or resume the campaign in `out`, and rewrite its report after each injection."""
    space.check_budget(budget)
    name, interrupt = f"{space.name}-{strategy}-{seed}", asyncio.Event()
    with session.interrupted_by(interrupt), claimed(out, name, "a campaign") as claim:
        claim.require(["campaign.json"])
        folder = CampaignFolder(claim.path)
        budget = budget or (folder.manifest() or space).budget
        model = model and replace(model, transcript=Transcript(folder.path / TRANSCRIPT))
        chooser = STRATEGIES[strategy](StrategyContext(space, seed, budget, model, max_tokens))
        manifest = CampaignManifest(
            name=space.name, digest=space.digest, strategy=chooser.name, seed=seed, budget=budget
        )
        folder.begin(manifest)
        on_start(folder.path)
        campaign = _Campaign(space, chooser, folder, manifest, session, interrupt)
        async with session.open():
            await campaign.spend(on_outcome)
        return replace(write_report(folder, manifest), halted=campaign.halted)


async def plan_campaign(space: Space, strategy: str, seed: int, budget: int | None) -> list[Candidate]:
    """Return the candidates that a campaign would inject, for a strategy that ignores outcomes."""
    space.check_budget(budget)
    if strategy not in ("random", "coverage"):
        raise InputError(
            f"--plan: {strategy} chooses from the verdicts so far; add --strategy random or coverage"
        )
    context = StrategyContext(space, seed, budget or space.budget)
    outcomes = await simulate(space, STRATEGIES[strategy](context), context.budget, lambda _: ())
    return [outcome.candidate for outcome in outcomes]


@dataclass
class _Campaign:
    _space: Space
    _strategy: Strategy
    _folder: CampaignFolder
    _manifest: CampaignManifest
    _session: Session
    _interrupt: asyncio.Event
    halted: str | None = None

    async def spend(self, on_outcome: Callable[[CampaignReport], None]) -> None:
        await clear_left_behind()
        history, budget = self._folder.outcomes(), self._manifest.budget
        if len(history) < budget:  # Check every candidate first, so that a bad one is refused early.
            await first_of(dry_run(self._space.plan(self._space.untried(history))), self._interrupt.wait())
        while len(history) < budget and not self.halted:
            number = len(history) + 1
            candidate = await self._choose(number, history)
            if candidate and await self._inject(number, candidate):
                history.append(await judge(self._folder.run(number), number, candidate))
                self._folder.add_outcome(history[-1])
                on_outcome(write_report(self._folder, self._manifest))
            if self._interrupt.is_set() and len(history) < budget:
                self.halted = "it was interrupted"

    async def _choose(self, number: int, history: list[Outcome]) -> Candidate | None:
        """Return the next candidate. A stored choice is reused, so that no model is asked twice."""
        untried = {candidate.id: candidate for candidate in self._space.untried(history)}
        choice = self._folder.choice(number)
        if choice is None and not self._interrupt.is_set():
            choosing = asyncio.create_task(self._strategy.choose(list(untried.values()), tuple(history)))
            await first_of(choosing, self._interrupt.wait())
            choice = None if choosing.cancelled() else choosing.result()
        if choice is None:
            return None
        if choice.candidate not in untried:
            raise InputError(f'{self._folder.run(number)}: "{choice.candidate}" is no untried candidate')
        self._folder.add_choice(number, choice)
        return untried[choice.candidate]

    async def _inject(self, number: int, candidate: Candidate) -> bool:
        """Run the candidate's experiment if needed, and return whether there is an injection to judge."""
        folder = self._folder.run(number)
        self._folder.add_experiment(number, self._space.experiment_text(candidate))
        if progress_of(folder).injected:
            log.warning("%s had run its course, so it is judged from its recording", candidate.id)
            await complete_files(folder)
            return True
        labels = {"campaign": str(self._manifest.seed), "injection": str(number), "candidate": candidate.id}
        plan = self._space.plan([candidate], {"arm": self._strategy.name, **labels})
        for _ in range(BASELINE_TRIES):
            repetitions = Repetitions(plan, folder, self._session.live, self._interrupt)
            await repetitions.run()
            progress = progress_of(folder)
            if not repetitions.complete:
                self.halted = progress.stop.reason if progress.stop else "it was interrupted"
                return progress.injected
            if progress.attempted:
                return True
            # The run stopped before its fault. Retry it, as an unhealthy system would show false weaknesses.
            reason = progress.stop.reason if progress.stop else "nothing was injected"
            log.warning("%s: %s", candidate.id, reason)
        self.halted = f"{BASELINE_TRIES} times in a row, {reason}"
        return False
