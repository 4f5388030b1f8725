"""One run: fresh data, its services, a proxy with one fault, the agent, and then the grader."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from msgspec import structs

from faultstream.agent.calls import Call
from faultstream.agent.config import Config, parse_config
from faultstream.agent.engine import Exchange, FaultEngine
from faultstream.agent.log import read_log, write_log
from faultstream.agent.proxy import open_proxy
from faultstream.agent_bench.agents.base import Agent, Assignment, Word
from faultstream.agent_bench.database import open_database
from faultstream.agent_bench.folder import BenchFolder
from faultstream.agent_bench.grader import grade
from faultstream.agent_bench.grid import BenchTrial
from faultstream.agent_bench.judging.judge import judge
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.services import serve
from faultstream.errors import InputError
from faultstream.redaction import Secrets, names_a_secret
from faultstream.runs.wording import count

_PATIENCE_BEYOND_DELAY_S = 10


@dataclass(frozen=True, kw_only=True)
class Bench:
    agent: Agent
    name: str
    delay_s: float
    timeout_s: float
    database_url: str | None = None

    @property
    def identity(self) -> str:
        """What must be the same for two runs to be counted together."""
        return f"{self.delay_s:g} {self.timeout_s:g} {self.agent.identity}"

    async def run_all(
        self,
        trials: Iterator[BenchTrial],
        folder: BenchFolder,
        at_once: int,
        tell: Callable[[BenchTrial, JudgedRun], None],
    ) -> None:
        """Keep each run as soon as it is graded, so that an interruption costs only those in progress."""

        async def work() -> None:
            for trial in trials:
                run = await self.run(trial, folder.clear(self.name, trial))
                folder.add(trial, run)
                tell(trial, run)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(at_once):
                    group.create_task(work())
        except* InputError as errors:
            raise errors.exceptions[0] from None

    async def run(self, trial: BenchTrial, folder: Path) -> JudgedRun:
        job, log = trial.job(), folder / "faults.jsonl"
        with open_database(self.database_url) as database:
            for table, rows in job.start.items():
                database.create(table, rows)
            async with serve(job.task.tables, database) as upstreams:
                rules = {"upstreams": upstreams, "seed": trial.seed, "faults": trial.rules(job, self.delay_s)}
                engine = _QueryKeeper(parse_config(rules, "the bench"))
                with write_log(log, engine):
                    async with open_proxy(engine) as url:
                        patience_s = self.delay_s + _PATIENCE_BEYOND_DELAY_S
                        word = await self._turn(Assignment(job.task, url, folder, patience_s))
            mistakes = grade(job, {table: database.rows(table) for table in job.task.tables})
        run = judge(
            read_log(log),
            agent=self.name,
            task=trial.job_name,
            claimed=word.claimed,
            ending=word.ending,
            check="fail" if mistakes else "pass",
            check_detail=f"the grader found {count(len(mistakes), 'mistake')}",
        )
        calls = tuple(structs.replace(call, path=engine.targets[call.call]) for call in run.calls)
        return structs.replace(run, said=word.said, mistakes=tuple(mistakes), cell=trial.cell, calls=calls)

    async def _turn(self, assignment: Assignment) -> Word:
        try:
            async with asyncio.timeout(self.timeout_s):
                return await self.agent.work(assignment)
        except TimeoutError:
            return Word(ending="timeout")


class _QueryKeeper(FaultEngine):
    """The log leaves queries out. Here they say which row was read, so only what may be a key is hidden."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.targets: dict[int, str] = {}

    def begin(self, call: Call, ts: float) -> Exchange:
        exchange = super().begin(call, ts)
        target = f"{call.path}?{call.query}".removesuffix("?")
        keys = [value for name, value in parse_qsl(call.query) if names_a_secret(name)]
        self.targets[exchange.number] = Secrets(keys).mask(target)
        return exchange
