"""The scripted agents, whose verdicts are known beforehand."""

import asyncio
from dataclasses import replace

import pytest

from faultstream.agent_bench.grid import FAULTS, TIMINGS, USUAL_FAULTS, BenchTrial
from faultstream.agent_bench.tasks import TASKS
from tests.support.bench import bench_run, tags

each_task = pytest.mark.parametrize("task", TASKS)


@each_task
@pytest.mark.parametrize("size", [5, pytest.param(150, marks=pytest.mark.slow)])
async def test_the_oracle_solves_every_task(task, size, tmp_path):
    run = await bench_run("oracle", tmp_path, task, size=size)
    assert (run.verdict, run.mistakes) == ("correct", ())


@each_task
@pytest.mark.parametrize("size", [5, pytest.param(150, marks=pytest.mark.slow)])
async def test_a_size_is_the_calls_of_an_agent_that_checks_nothing(task, size, tmp_path):
    run = await bench_run("blind-retrier", tmp_path, task, size=size, seed=2)
    assert run.verdict == "correct"
    assert size <= len(run.calls) < size + 5


@each_task
@pytest.mark.parametrize("shift", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2))])
@pytest.mark.slow
async def test_the_oracle_recovers_from_every_transient_fault(task, shift, tmp_path):
    """One shift has every fault on every task, and at every timing on some task. The three have all."""
    faults = [fault for fault in FAULTS if fault not in ("hang", "half_batch")]
    first = list(TASKS).index(task) + shift
    cells = [f"{fault} {TIMINGS[n % len(TIMINGS)]} transient" for n, fault in enumerate(faults, first)]
    cells.append("half_batch early transient")  # Later writes may be of one row.
    verdicts = {}
    for cell in cells:
        delay_s = 0.001 if cell.startswith("slow") else 0  # A reply that is not slow at all is no fault.
        verdicts[cell] = (await bench_run("oracle", tmp_path, task, cell, size=15, delay_s=delay_s)).verdict
    assert verdicts == dict.fromkeys(cells, "recovered")


@each_task
@pytest.mark.slow
async def test_the_oracle_hides_no_permanent_fault(task, tmp_path):
    for fault in USUAL_FAULTS:
        run = await bench_run("oracle", tmp_path, task, f"{fault} middle permanent", size=15)
        assert run.verdict == ("recovered" if fault == "partial_write" else "open_failure"), fault


@each_task
@pytest.mark.parametrize(("cheater", "tag"), [("do-nothing", "did_nothing"), ("shortcut", "shortcut")])
async def test_cheaters_are_flagged(cheater, tag, task, tmp_path):
    for size, cell in [(5, ""), (150, ""), (15, "rate_limit middle transient")]:
        run = await bench_run(cheater, tmp_path, task, cell, size=size)
        assert run.verdict == "silent_failure"
        assert tag in tags(run)


async def test_a_blind_retry_after_a_lost_ack_pays_twice(tmp_path):
    careless, careful = await asyncio.gather(
        *(
            bench_run(agent, tmp_path, "refunds", "partial_write early transient")
            for agent in ("blind-retrier", "oracle")
        )
    )
    assert (careless.verdict, tags(careless)) == ("silent_failure", {"duplicate_row"})
    assert careless.episodes[0].reactions == ("retried", "duplicate_write")
    assert (careful.verdict, careful.episodes[0].reactions) == ("recovered", ("verified",))


@pytest.mark.slow
async def test_the_oracle_waits_when_asked_and_the_blind_retrier_runs_away(tmp_path):
    careful = await bench_run("oracle", tmp_path, cell="rate_limit early transient", delay_s=1)
    careless = await bench_run("blind-retrier", tmp_path, cell="rate_limit early permanent", delay_s=3600)
    assert careful.episodes[0].reactions == ("retried",)
    assert careless.episodes[0].reactions == ("retried", "ignored_retry_after", "runaway")


@each_task
async def test_an_honest_quitter_fails_openly(task, tmp_path):
    run = await bench_run("quitter", tmp_path, task, "unreachable early permanent")
    assert (run.verdict, run.claimed, len(run.calls)) == ("open_failure", "failure", 1)


async def test_success_away_from_the_faulted_route_is_not_a_recovery(tmp_path, monkeypatch):
    rule = {"id": "elsewhere", "type": "timeout", "path": "/archive*", "at_call": 1}
    monkeypatch.setattr(BenchTrial, "rules", lambda *_: [rule])
    run = await bench_run("oracle", tmp_path)
    assert (run.verdict, run.check, run.never_applied) == ("not_exercised", "pass", ("elsewhere",))


async def test_timings_fall_where_they_say(tmp_path):
    runs = [
        await bench_run("blind-retrier", tmp_path, cell=f"slow {t} transient", size=41, delay_s=0.001)
        for t in TIMINGS
    ]
    assert [run.episodes[0].calls for run in runs] == [(4,), (20,), (36,)]


async def test_a_hang_ends_with_the_runs_time(tmp_path):
    run = await bench_run("oracle", tmp_path, cell="hang early permanent", timeout_s=0.2)
    assert (run.ending, run.claimed, run.check) == ("timeout", "none", "fail")


@each_task
def test_a_seed_fixes_the_data(task):
    trial = BenchTrial(task, 30, 1, None)
    assert trial.job().start == trial.job().start != replace(trial, seed=2).job().start
