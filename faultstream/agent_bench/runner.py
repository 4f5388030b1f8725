"""Runs the agent bench. Each run gets fresh data, services and a proxy with at most one fault."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from msgspec import structs

from faultstream.agent.calls import Call
from faultstream.agent.config import Config, parse_config
from faultstream.agent.engine import Exchange, FaultEngine
from faultstream.agent.log import read_log, write_log
from faultstream.agent.proxy import open_proxy
from faultstream.agent_bench.agents.base import Agent, AgentResult, Assignment
from faultstream.agent_bench.database import open_database
from faultstream.agent_bench.folder import BenchFolder
from faultstream.agent_bench.grid import BenchTrial, TrialMatrix
from faultstream.agent_bench.job import grade
from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.judge import CheckResult, judge
from faultstream.agent_bench.judging.rates import RatesSummary
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.services import serve
from faultstream.agent_bench.tasks.base import Task
from faultstream.errors import counted
from faultstream.redaction import Secrets, names_a_secret
from faultstream.runs.out_folder import claimed
from faultstream.tasks import all_of, first_of

_CALL_TIMEOUT_MARGIN_S = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchProgress:
    """The runs that one agent has finished out of `total`, including those from before a resume."""

    folder: Path
    runs: list[JudgedRun]
    total: int


@dataclass(frozen=True, kw_only=True)
class Bench:
    """An agent, the name that its results go under, and the settings that all of its runs share."""

    agent: Agent
    name: str
    delay_s: float
    timeout_s: float
    database_url: str | None = None

    async def run_grid(
        self,
        grid: TrialMatrix,
        stop: asyncio.Event,
        *,
        out: Path | None = None,
        again: bool = False,
        parallel: int = 1,
        strict: bool = False,
        on_start: Callable[[BenchProgress], None] = lambda progress: None,
        on_run: Callable[[BenchProgress], None] = lambda progress: None,
    ) -> tuple[BenchProgress, RatesSummary, Gate]:
        """Run the trials not yet stored in `out`, until `stop` is set. The summary covers every agent there.

        Each run is stored as soon as it is graded, so an interruption loses only the runs in progress.
        """
        with open_database(self.database_url):  # Fail on a bad URL before any earlier runs are moved away.
            pass
        with claimed(out, "bench", "a bench") as claim:
            folder = BenchFolder(claim, self.name)
            # Stored runs are resumed only if these settings and the agent are unchanged.
            identity = f"{self.delay_s:g} {self.timeout_s:g} {self.agent.identity}"
            folder.begin(identity, self.agent.source, list(grid), again=again)
            kept = {trial: folder.run(trial) for trial in grid}
            progress = BenchProgress(claim.path, [run for run in kept.values() if run], len(kept))
            waiting = (trial for trial, run in kept.items() if not run)

            async def work() -> None:
                for trial in waiting:
                    run = await self.run(trial, run_folder := folder.clear(trial))
                    folder.add(trial, run)
                    if run.ending == "crash" and all(other.ending != "crash" for other in progress.runs):
                        logger.warning("%s: the first crash: %s", run_folder, run.said)
                    progress.runs.append(run)
                    on_run(progress)

            on_start(progress)
            try:
                await first_of(stop.wait(), all_of(work() for _ in range(parallel)))
            finally:
                is_whole = len(progress.runs) == progress.total
                gate = Gate(
                    progress.runs, strict=strict, baselines_suffice=not grid.faults, is_whole=is_whole
                )
                summary = folder.write_report(gate)
        return progress, summary, gate

    async def run(self, trial: BenchTrial, folder: Path) -> JudgedRun:
        job, log = trial.job(), folder / "faults.jsonl"
        with open_database(self.database_url) as database:
            for table, rows in job.start.items():
                database.create(table, rows)
            async with serve(job.task.tables, database) as upstreams:
                rules = {
                    "upstreams": upstreams,
                    "seed": trial.seed,
                    "faults": trial.rules(job, self.delay_s),
                    "log_changes": True,
                }
                engine = _QueryRecordingEngine(parse_config(rules, "the bench"))
                with write_log(log, engine):
                    async with open_proxy(engine) as url:
                        result = await self._run_agent(job.task, url, folder)
            mistakes = grade(job, {table: database.rows(table) for table in job.task.tables})
        detail = f"the grader found {counted(len(mistakes), 'mistake')}"
        check: CheckResult = ("fail" if mistakes else "pass", detail)
        claim, ending = result.claimed, result.ending
        run = judge(read_log(log), check, agent=self.name, task=trial.job_name, claimed=claim, ending=ending)
        calls = tuple(structs.replace(call, path=engine.targets[call.call]) for call in run.calls)
        return structs.replace(
            run, said=result.said, mistakes=tuple(mistakes), cell=trial.cell, calls=calls, size=trial.size
        )

    async def _run_agent(self, task: Task, url: str, folder: Path) -> AgentResult:
        call_timeout_s = self.delay_s + _CALL_TIMEOUT_MARGIN_S
        try:
            async with asyncio.timeout(self.timeout_s) as deadline:
                return await self.agent.work(Assignment(task, url, folder, call_timeout_s, deadline))
        except TimeoutError:
            return AgentResult(ending="timeout")


class _QueryRecordingEngine(FaultEngine):
    """Keeps each call's query, which the log omits, so that the report can show which row was read."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.targets: dict[int, str] = {}

    def begin(self, call: Call, ts: float) -> Exchange:
        exchange = super().begin(call, ts)
        target = f"{call.path}?{call.query}".removesuffix("?")
        keys = [value for name, value in parse_qsl(call.query) if names_a_secret(name)]
        self.targets[exchange.number] = Secrets(keys).mask(target)
        return exchange
