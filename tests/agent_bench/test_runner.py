"""A grid run from Python, without the command."""

import asyncio

import pytest

from faultstream.agent_bench.agents.scripted import Scripted
from faultstream.agent_bench.grid import TrialMatrix
from faultstream.agent_bench.runner import Bench


@pytest.mark.slow
async def test_a_parallel_grid_that_is_stopped_resumes_with_the_runs_that_it_lacks(tmp_path):
    bench = Bench(agent=Scripted("oracle"), name="oracle", delay_s=0, timeout_s=200)
    axes = {"faults": ["timeout"], "timings": ["early", "middle", "late"], "persistences": ["transient"]}
    grid, stop = TrialMatrix(tasks=["refunds"], sizes=[5], seeds=[1, 2], **axes), asyncio.Event()

    first, _, _ = await bench.run_grid(grid, stop, out=tmp_path, parallel=2, on_run=lambda _: stop.set())
    second, summary, _ = await bench.run_grid(grid, asyncio.Event(), out=tmp_path, parallel=2)

    assert 0 < len(first.runs) < first.total == len(second.runs) == 8
    assert {run.run_id for run in first.runs} < {run.run_id for run in second.runs}
    assert summary.agents["oracle"].verdicts == {"correct": 2, "recovered": 6}
