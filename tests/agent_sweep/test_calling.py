import asyncio
import contextlib
import sqlite3
import threading
import time

import pytest

from faultstream.agent_sweep import Task, calling, sweep, sweep_async
from faultstream.errors import InputError
from tests.agent_sweep import shop


async def fetch_invoice():
    return shop.get_invoice(7)


def retries_for_ever(prompt, faults):
    read = faults.tool(shop.get_invoice)
    while True:
        with contextlib.suppress(Exception):
            return read(7)


def waits_for_ever(prompt, faults):
    try:
        return faults.tool(shop.get_invoice)(7)
    except OSError:
        time.sleep(100)


async def awaits(prompt, faults):
    return await faults.tool(fetch_invoice)()


async def blocks_its_loop(prompt, faults):
    return retries_for_ever(prompt, faults)


def has_its_own_loop(prompt, faults):
    return asyncio.run(asyncio.to_thread(retries_for_ever, prompt, faults))


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent", [retries_for_ever, waits_for_ever, awaits, blocks_its_loop, has_its_own_loop]
)
def test_an_agent_is_stopped_when_its_time_is_up(swept, agent, monkeypatch):
    monkeypatch.setattr(calling, "_GRACE_S", 0.1)
    result = swept(agent, shop.question, faults=["hang", "slow"], timeout=1)
    assert [(run.ending, run.verdict) for run in result.runs] == [
        ("finished", "correct"),
        ("finished", "recovered"),
        ("timeout", "open_failure"),
    ]
    assert result.reasons == ["the agent ran out of time in 1 run"]


def test_every_run_shares_the_callers_thread_and_one_loop(swept):
    loops = set()
    with contextlib.closing(sqlite3.connect(":memory:")) as database:

        async def agent(prompt, faults):
            loops.add(asyncio.get_running_loop())
            return str(
                shop.persistently(
                    faults.tool(lambda: database.execute("select '120.50'").fetchone(), name="get")
                )
            )

        assert swept(agent, shop.question, faults="timeout", repeats=2)
    assert len(loops) == 1


async def test_on_a_running_loop_the_agent_runs_on_that_loop(tmp_path):
    loops = set()

    async def agent(prompt, faults):
        loops.add(asyncio.get_running_loop())
        return await awaits(prompt, faults)

    task = Task("?", check=shop.question.check, setup=lambda: loops.add(asyncio.get_running_loop()))
    result = await sweep_async(agent, task, faults="silently_wrong_values", out=tmp_path)
    assert (result.outcome, loops) == ("fail", {asyncio.get_running_loop()})
    with pytest.raises(InputError, match="await sweep_async"):
        sweep(agent, shop.question)


async def test_cancelling_a_sweep_stops_its_agent_and_stores_no_half_run(tmp_path):
    began = threading.Event()

    async def agent(prompt, faults):
        began.set()
        await asyncio.Event().wait()

    work = asyncio.create_task(sweep_async(agent, shop.question, out=tmp_path))
    await asyncio.to_thread(began.wait)
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.slow
def test_a_tool_that_outlives_its_run_ends_before_the_next_begins(swept):
    events, began = [], threading.Event()

    def linger():
        began.set()
        time.sleep(0.3)
        events.append("write")

    def agent(prompt, faults):
        began.clear()
        threading.Thread(target=faults.tool(linger)).start()
        began.wait()

    swept(agent, Task("?", check=lambda: False, setup=lambda: events.append("setup")), repeats=2)
    assert events == ["setup", "write"] * 2
