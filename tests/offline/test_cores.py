import asyncio
import contextlib
import os
import subprocess
from functools import partial

import psutil
import pytest

from faultstream.offline import cores
from tests.support.jobs import meet


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)


@pytest.fixture
def share(monkeypatch, tmp_path):
    """Do some items, with an assistant from the start."""
    monkeypatch.setattr(cores, "WORTH_SHARING_S", 0)

    async def share(*items):
        results = cores.on_all_cores(partial(meet, os.getpid(), tmp_path), items)
        async with contextlib.aclosing(results):
            return [each async for each in results]

    return share


async def test_results_and_logs_come_in_order_and_a_crashed_assistants_item_is_done_here(
    share, tmp_path, caplog
):
    done = await share("first", "second", "third", "crash", "last")
    here, there = os.getpid(), int((tmp_path / "pid").read_text())
    assert done == [("first", here), ("second", there), ("third", there), ("crash", here), ("last", here)]
    assert caplog.messages == ["took second", "took third"]
    assert not psutil.pid_exists(there)


async def test_cancelling_lets_an_assistant_tidy_up_and_leaves_no_process(share, tmp_path, capfd):
    sharing = asyncio.create_task(share("first", "hang"))
    while not (tmp_path / "assisted").exists():
        await asyncio.sleep(0.01)
    sharing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await sharing
    assert (tmp_path / "tidied").exists()
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("seconds", "worth_s"), [([0.3], 0), ([0.15, 0.15], 30)], ids=["one", "short"])
async def test_little_work_starts_no_process(monkeypatch, seconds, worth_s):
    started = []
    monkeypatch.setattr(cores, "WORTH_SHARING_S", worth_s)
    monkeypatch.setattr(subprocess, "Popen", lambda *arguments, **_: started.append(arguments))
    assert [each async for each in cores.on_all_cores(lambda s: asyncio.sleep(s, s), seconds)] == seconds
    assert started == []
