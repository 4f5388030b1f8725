"""Faults on a master whose workers do the serving."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from faultstream.injectors.base import Process
from faultstream.injectors.faults import Cpu, Kill, Pause
from faultstream.injectors.local.injector import LocalInjector
from faultstream.injectors.local.tree import identify, is_stopped
from tests.injectors.local.trials import LONG_S, all_gone, holders, injecting, open_local_injector, until
from tests.support.command import faultstream
from tests.support.services import running, wait_for

ON_MASTER = {"target": "master", "duration": LONG_S}
PAUSE, CPU, KILL = Pause(**ON_MASTER), Cpu(**ON_MASTER), Kill(**ON_MASTER)

# It keeps two workers, each with a helper in a session of its own. All end when standard input closes.
MASTER = """
import os, select
def work():
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    os.read(0, 1)
    os._exit(0)
def start_worker():
    if not os.fork():
        os.fork() or os.setsid()
        work()
start_worker()
start_worker()
while os.wait() and not select.select([0], [], [], 0)[0]:
    start_worker()
"""


@pytest.fixture
def master(tmp_path):
    command = [sys.executable, "-S", "-c", MASTER]
    with running(command, tmp_path / "log", stdin=subprocess.PIPE, cwd=tmp_path) as child, child.stdin:
        process = psutil.Process(child.pid)
        wait_for(lambda: len((tmp_path / "pids").read_text().split()) == 4, "the workers")
        descendants = process.children(recursive=True)
        yield process
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.resume()


@pytest.fixture
def family(master):
    return [master, *master.children(recursive=True)]


@pytest.fixture
async def injector(master):
    async with open_local_injector({"master": Process(pid=master.pid)}) as injector:
        yield injector


def is_pinned(process):
    return len(os.sched_getaffinity(process.pid)) < len(os.sched_getaffinity(0))


def is_harmed(process):
    return is_stopped(process) or (sys.platform == "linux" and is_pinned(process))


needs_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="pinning needs Linux and two cores"
)
each_held_fault = pytest.mark.parametrize(
    "fault", [PAUSE, pytest.param(CPU, marks=needs_cores)], ids=lambda fault: fault.kind
)


@each_held_fault
async def test_a_fault_takes_every_descendant_and_lets_each_go(injector, family, fault):
    async with injecting(injector, fault) as trial:
        await trial.landed()
        assert [is_harmed(process) for process in family] == [True] * 5
    assert not any(map(is_harmed, family))
    assert "and its descendants (now 4)" in injector.describe(trial.injection)


async def test_a_kill_leaves_no_worker_not_even_one_born_after_the_planning(injector, master, tmp_path):
    injection = await injector.prepare(KILL, "a")
    master.children()[0].kill()
    await until(lambda: len((tmp_path / "pids").read_text().split()) == 6)
    everyone = [
        psutil.Process(pid)
        for pid in map(int, (tmp_path / "pids").read_text().split())
        if psutil.pid_exists(pid)
    ]
    async with injecting(injector, KILL, injection) as trial:
        await trial.landed()
        assert all_gone([master, *everyone])
    assert len((tmp_path / "pids").read_text().split()) == 6


@needs_cores
async def test_a_worker_born_under_pressure_shares_it_and_is_set_free(injector, master, family):
    async with injecting(injector, CPU) as trial:
        await trial.landed()
        master.children()[0].kill()
        await until(lambda: set(master.children()) - set(family))
        [newborn] = set(master.children()) - set(family)
        assert is_pinned(newborn)
    assert not is_pinned(newborn)


@each_held_fault
@pytest.mark.parametrize("watchdog_dies", [False, True])
async def test_workers_are_let_go_when_their_master_dies(injector, master, family, fault, watchdog_dies):
    async with injecting(injector, fault) as trial:
        await trial.landed()
        assert all(map(is_harmed, family))
        watchdog, *_ = holders(trial.injection)
        watchdog.suspend()
        master.kill()
        await until(lambda: all_gone([master]))
        watchdog.kill() if watchdog_dies else watchdog.resume()
        await trial.ended()
    assert not any(map(is_harmed, family[1:]))


async def test_a_worker_that_was_stopped_before_stays_stopped(injector, family):
    family[-1].suspend()
    await until(lambda: is_stopped(family[-1]))
    async with injecting(injector, PAUSE) as trial:
        await trial.landed()
    assert [is_stopped(process) for process in family] == [False] * 4 + [True]


async def test_a_pause_is_over_when_someone_else_resumes_a_worker(injector, family):
    async with injecting(injector, PAUSE) as trial:
        await trial.landed()
        family[-1].resume()
        await trial.ended()
    assert trial.detail == f"something else resumed process {family[-1].pid}"


async def test_a_process_that_inherited_a_workers_id_is_left_alone(injector, target):
    injection = await injector.prepare(PAUSE, "a")
    injection.details["descendants"].append({"pid": target.pid, "created": "long ago"})
    target.suspend()
    await until(lambda: is_stopped(target))
    await LocalInjector.remove(injection)
    assert is_stopped(target)


def test_cleanup_undoes_a_journal_entry_that_names_no_descendants(target, tmp_path):
    entry = json.loads((Path(__file__).parents[2] / "formats/v1/journal/local-pause.json").read_text())
    entry["injection"]["details"]["process"] = msgspec.to_builtins(identify(target))
    (tmp_path / "entry.json").write_text(json.dumps(entry))
    target.suspend()
    wait_for(lambda: is_stopped(target), "the pause")
    faultstream("cleanup", env=os.environ | {"FAULTSTREAM_JOURNAL": str(tmp_path)})
    assert not is_stopped(target)
