"""Signals and pressure, and the many ways in which they end."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

import msgspec
import psutil
import pytest
import yaml

from faultstream.injectors.base import NotRemoved, PreparedFault
from faultstream.injectors.faults import Cpu, Kill, Memory, Pause
from faultstream.injectors.local.injector import LocalInjector
from tests.injectors.local.trials import LONG_S, all_gone, holders, injecting, until
from tests.support.services import free_port, listening, running

ON_IDLER = {"target": "idler", "duration": LONG_S}
PAUSE, CPU, MEMORY = Pause(**ON_IDLER), Cpu(**ON_IDLER, workers=2), Memory(**ON_IDLER, size_mb=16)
# Memory pressure is undone as CPU pressure is, less the pinning.
each_held_fault = pytest.mark.parametrize(
    "fault", [PAUSE, CPU, pytest.param(MEMORY, marks=pytest.mark.soak)], ids=lambda fault: fault.kind
)

RUN = """
import asyncio, signal, sys, msgspec
from faultstream.injectors.base import PreparedFault
from faultstream.injectors.local.injector import LocalInjector, open_local_context
from faultstream.injectors.base import Process, Proxy

async def main(injection, listen, upstream):
    injection = msgspec.json.decode(injection, type=PreparedFault)
    proxy = Proxy(listen=int(listen), upstream=int(upstream))
    async with open_local_context("local", {"other": Process(proxy=proxy)}) as context:
        injector = LocalInjector().bind(context)
        await injector.inject(injection, asyncio.Event(), lambda state, *_: print(state, flush=True))

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
asyncio.run(main(*sys.argv[1:]))
"""


@contextlib.asynccontextmanager
async def injected_elsewhere(injection, tmp_path, port=None):
    """Yield a process that has injected the fault, and everything that it started."""
    log = tmp_path / "run.log"
    ports = (port or free_port(), free_port())
    command = [sys.executable, "-c", RUN, msgspec.json.encode(injection).decode(), *ports]
    with running(command, log, process_group=0) as child:
        await until(lambda: "active" in log.read_text())
        run = psutil.Process(child.pid)
        yield run, run.children(recursive=True)


def cores_of(process):
    if sys.platform != "linux":
        return set()
    return {frozenset(os.sched_getaffinity(thread.id)) for thread in process.threads()}


def is_unharmed(process):
    cores = cores_of(process)
    return process.status() != psutil.STATUS_STOPPED and (not cores or cores == cores_of(psutil.Process()))


@pytest.mark.parametrize("kind", [Pause, Cpu, Kill])
async def test_a_fault_lasts_its_duration(injector, kind):
    async with injecting(injector, kind(target="idler", duration=0.2)) as trial:
        await trial.ended()
    (_, start, _), (_, end, _) = trial.reports
    assert trial.states == ["active", "cleared"]
    assert end - start >= 0.19


async def test_kill_leaves_the_exit_status_to_the_parent(injector, idler):
    async with injecting(injector, Kill(**ON_IDLER)) as trial:
        await trial.landed()
        assert idler.poll() == -signal.SIGKILL


@each_held_fault
@pytest.mark.parametrize("end", ["stop", "cancel", "remove", "SIGTERM", "SIGKILL"])
async def test_nothing_is_left_however_it_ends(injector, target, fault, end):
    async with injecting(injector, fault) as trial:
        await trial.landed()
        watchdog, *workers = holders(trial.injection)
        assert (target.status() == psutil.STATUS_STOPPED) == (fault is PAUSE)
        assert all(os.getpgid(worker.pid) == target.pid for worker in workers)
        if end == "stop":
            trial.stop.set()
        elif end == "cancel":
            trial.task.cancel()
        elif end == "remove":
            await LocalInjector.remove(trial.injection)
        else:
            watchdog.send_signal(signal.Signals[end])
        await until(trial.task.done)
    assert trial.states == ["active", "cleared"]
    assert is_unharmed(target)
    await until(lambda: all_gone([watchdog, *workers]))


async def test_workers_share_one_core_with_every_thread_of_the_target(injector, idler, target):
    async def add_thread():
        before = target.num_threads()
        os.write(idler.stdin.fileno(), b"\n")
        await until(lambda: target.num_threads() > before)

    await add_thread()
    async with injecting(injector, CPU) as trial:
        await trial.landed()
        await add_thread()
        _, *workers = holders(trial.injection)
        assert len(workers) == 2
        shared = set().union(*map(cores_of, [target, *workers]))
        assert [len(cores) for cores in shared] == ([1] if sys.platform == "linux" else [])
    assert is_unharmed(target)


@each_held_fault
async def test_a_fault_and_the_proxies_end_with_a_killed_run(injector, target, tmp_path, fault):
    port = free_port()
    async with injected_elsewhere(await injector.prepare(fault, "a"), tmp_path, port) as (run, children):
        assert port in [each.laddr.port for child in children for each in child.net_connections()]
        run.kill()
        await until(lambda: all_gone(children))
    assert is_unharmed(target)
    with pytest.raises(ConnectionRefusedError):
        listening(port)


async def test_a_fault_expires_while_the_run_is_stopped(injector, target, tmp_path):
    injection = await injector.prepare(Pause(target="idler", duration=1), "a")
    async with injected_elsewhere(injection, tmp_path) as (run, _):
        run.suspend()
        await until(lambda: all_gone(holders(injection, run)))
        assert is_unharmed(target)


async def test_ctrl_c_reaches_only_the_run(injector, target, tmp_path):
    async with injected_elsewhere(await injector.prepare(PAUSE, "a"), tmp_path) as (run, children):
        assert run.pid not in [os.getpgid(child.pid) for child in children]
        os.killpg(run.pid, signal.SIGINT)
        await until(lambda: all_gone([run, *children]))
    assert is_unharmed(target)


@each_held_fault
async def test_remove_needs_only_the_journal(injector, target, tmp_path, fault):
    injection = await injector.prepare(fault, "a")
    journalled = msgspec.json.decode(msgspec.json.encode(injection), type=PreparedFault)
    async with injected_elsewhere(injection, tmp_path) as (run, children):
        watchdog, *workers = holders(injection, run)
        for process in (run, *workers):
            process.suspend()
        watchdog.kill()
        run.kill()
        assert not (is_unharmed(target) and all_gone(workers))
        await LocalInjector.remove(journalled)
        assert is_unharmed(target)
        assert all_gone(workers)
        await LocalInjector.remove(journalled)
        await until(lambda: all_gone(children))


@pytest.mark.parametrize("fault", [PAUSE, Kill(**ON_IDLER)], ids=lambda fault: fault.kind)
async def test_a_process_that_inherited_the_id_is_left_alone(injector, target, fault):
    injection = await injector.prepare(fault, "a")
    injection.details["process"]["created"] = "long ago"
    target.suspend()
    await until(lambda: target.status() == psutil.STATUS_STOPPED)
    reports = []
    await injector.inject(injection, asyncio.Event(), lambda state, _, why: reports.append((state, why)))
    await LocalInjector.remove(injection)
    assert reports == [("failed", f"process {target.pid} had ended")]
    assert target.status() == psutil.STATUS_STOPPED


async def test_a_fault_stopped_beforehand_is_never_injected(injector, idler):
    async with injecting(injector, Kill(**ON_IDLER)) as trial:
        pass
    assert trial.states == ["failed"]
    with pytest.raises(subprocess.TimeoutExpired):
        idler.wait(0.05)


async def test_pressure_ends_with_its_target(injector, target):
    async with injecting(injector, MEMORY) as trial:
        await trial.landed()
        _, worker = holders(trial.injection)
        assert worker.memory_info().rss > 16 * 2**20
        target.kill()
        await trial.ended()
    assert trial.detail == f"process {target.pid} ended"
    assert all_gone([worker])


async def test_a_pause_is_over_when_someone_else_resumes(injector, target):
    async with injecting(injector, PAUSE) as trial:
        await trial.landed()
        target.resume()
        await trial.ended()
    assert trial.detail == f"something else resumed process {target.pid}"


async def test_remove_says_when_it_cannot(injector, monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    injection = await injector.prepare(PAUSE, "a")
    monkeypatch.setattr(psutil.Process, "resume", deny)
    with pytest.raises(NotRemoved, match="may still be paused"):
        await LocalInjector.remove(injection)
    with pytest.raises(NotRemoved, match="its record cannot be read"):
        await LocalInjector.remove(msgspec.structs.replace(injection, details={}))


async def test_a_dry_run_names_the_process_and_the_signals(injector, target):
    steps = [f"send SIGSTOP to process {target.pid}", "wait 2m", f"send SIGCONT to process {target.pid}"]
    described = injector.describe(await injector.prepare(PAUSE, "a"))
    assert yaml.safe_load(described) == {"kind": "pause", "target": "idler", "steps": steps}
    assert is_unharmed(target)
