"""Single runs of the agent bench, and judged runs made to order."""

import tempfile
import uuid
from pathlib import Path

from faultstream.agent_bench.agents.scripted import Scripted
from faultstream.agent_bench.grid import BenchTrial
from faultstream.agent_bench.judging.judge import verdict_of
from faultstream.agent_bench.judging.records import Cell, JudgedEpisode, JudgedRun
from faultstream.agent_bench.runner import Bench


async def bench_run(agent, folder, task="invoices", cell="", *, size=5, seed=1, **settings):
    """`agent` may name a script, and `cell` is like "timeout early transient"."""
    agent = Scripted(agent) if isinstance(agent, str) else agent
    bench = Bench(agent=agent, name=agent.name, **{"delay_s": 0, "timeout_s": 200} | settings)
    trial = BenchTrial(task, size, seed, Cell(*cell.split()) if cell else None)
    return await bench.run(trial, Path(tempfile.mkdtemp(dir=folder)))


def tags(run):
    return {mistake.tag for mistake in run.mistakes}


def judged(check="pass", claimed="success", *, baseline=False, hit=True, **fields):
    exercised = hit and not baseline
    defaults = {"run_id": uuid.uuid4().hex, "agent": "agent", "task": "task", "ending": "finished"}
    return JudgedRun(
        verdict=verdict_of(check, claimed, baseline=baseline, exercised=exercised),
        check=check,
        claimed=claimed,
        baseline=baseline,
        episodes=(JudgedEpisode(rule="hang", type="hang", calls=(1,), reactions=()),) * exercised,
        **defaults | fields,
    )
