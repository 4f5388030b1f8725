"""The conformance suite passes the built-in injectors, and fails each way of breaking a toy."""

import asyncio
import contextlib
import sys
import time
from pathlib import Path

import psutil
import pytest

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import open_proxy
from faultstream.clients.kubernetes.cluster import Cluster
from faultstream.documents import convert
from faultstream.errors import InputError
from faultstream.injectors import INJECTORS, Injector, NotRemoved
from faultstream.injectors.agent import AnyAgentFault
from faultstream.injectors.base import Process, RunContext
from faultstream.injectors.conformance import check_injector
from faultstream.injectors.faults import Latency, Pause
from faultstream.injectors.kubernetes.injector import TOOLS
from tests.experiments.toy_plugins import Backlog, Spool
from tests.producers.servers import replying, serving
from tests.support.controllers import PLAYED
from tests.support.kubernetes import make_namespace
from tests.support.services import free_port, get, running

FAULT = Backlog(target="mail", duration=0.3)


async def check(kind, folder, fault=FAULT, timeout_s=10):
    injector = kind(str(folder), api_key="s3cret-value")
    await check_injector(injector, fault, (folder / "mail").exists, timeout_s=timeout_s)


class Eager(Spool):
    async def details(self, fault):
        Path(self.folder, fault.target).touch()
        return await super().details(fault)


class Leaks(Spool):
    async def details(self, fault):
        return await super().details(fault) | {"login": self.api_key}


class Fails(Spool):
    async def apply(self, injection):
        await super().apply(injection)
        raise OSError(f"{self.api_key} was refused")


class Stays(Spool):
    @classmethod
    async def remove(cls, injection):
        pass


class RemovesOnce(Spool):
    @classmethod
    async def remove(cls, injection):
        Path(injection.details["file"]).unlink()


class RemovesOnlyInProcess(Stays):
    async def inject(self, injection, stop, report):
        await Spool(self.folder).inject(injection, stop, report)


class Deaf(Spool):
    async def inject(self, injection, stop, report):
        await super().inject(injection, asyncio.Event(), report)


class NeverCleared(Spool):
    async def inject(self, injection, stop, report):
        await super().inject(injection, stop, lambda *_: report("active", time.time(), ""))


async def test_a_toy_conforms_but_only_for_its_own_faults(tmp_path):
    await check(Spool, tmp_path)
    with pytest.raises(AssertionError, match="FAULTS must list Pause"):
        await check(Spool, tmp_path, Pause(target="mail"))


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (Eager, "change nothing"),
        (Leaks, "no secret"),
        (Fails, "must take effect"),
        (Stays, "must be gone"),
        (RemovesOnce, "that is gone must not raise"),
        (RemovesOnlyInProcess, "only the journal entry"),
        pytest.param(Deaf, "ended by its stop", marks=pytest.mark.slow),
        (NeverCleared, "active, then cleared"),
    ],
)
async def test_a_broken_toy_fails(kind, rule, tmp_path):
    with pytest.raises(AssertionError, match=rule):
        await check(kind, tmp_path, timeout_s=0.5 if kind is Deaf else 10)


async def test_a_failed_apply_is_undone_and_a_failed_removal_is_raised(tmp_path):
    injector, reports = Fails(str(tmp_path), api_key="s3cret-value"), []
    injection = await injector.prepare(FAULT, "f1")
    await injector.inject(
        injection, asyncio.Event(), lambda state, _, detail: reports.append((state, detail))
    )
    assert (reports, list(tmp_path.iterdir())) == ([("failed", "OSError: *** was refused")], [])
    (tmp_path / "mail").mkdir()
    with pytest.raises(NotRemoved, match="backlog on mail could not be removed"):
        await injector.inject(injection, asyncio.Event(), lambda *_: None)


async def test_an_injector_without_remove_injects_nothing():
    class OneWay(Injector):
        apply = Spool.apply

    with pytest.raises(InputError, match="OneWay defines no remove"):
        await OneWay().prepare(FAULT, "f1")


def built_in(context):
    return INJECTORS.load(context.injector)().bind(context)


async def test_the_local_injector_conforms(tmp_path):
    with running([sys.executable, "-S", "-c", "import time; time.sleep(120)"], tmp_path / "log") as child:
        injector = built_in(RunContext("local", processes={"idler": Process(pid=child.pid)}))
        status = psutil.Process(child.pid).status
        await check_injector(injector, Pause(target="idler"), lambda: status() == psutil.STATUS_STOPPED)


@pytest.mark.slow
async def test_the_agent_injector_conforms():
    def is_refused():
        with contextlib.suppress(OSError):
            return get(f"http://127.0.0.1:{port}/") != "ok"
        return True

    async with serving(replying("ok")) as url:
        engine, port = FaultEngine(parse_config({"upstreams": {"shop": url}}, "test")), free_port()
        fault = convert({"kind": "rate_limit", "target": "shop", "duration": 1}, AnyAgentFault, "test")
        async with open_proxy(engine, port=port):
            injector = built_in(RunContext("agent", engine=engine))
            await check_injector(injector, fault, is_refused, outlives_process=False)


@pytest.mark.parametrize("tool", PLAYED)
async def test_the_kubernetes_injector_conforms(chaos_crds, tool):
    """The controllers are stand-ins, so a fault counts as in effect while its resource exists."""
    namespace = make_namespace(chaos_crds, ["media"])
    injector = built_in(RunContext(tool, Cluster(chaos_crds), namespace))
    with PLAYED[tool](chaos_crds, namespace) as controller:

        def exists():
            return any(controller.api.items(kind.path(namespace)) for kind in TOOLS[tool].KINDS)

        await check_injector(injector, Latency(target="media", duration=1), exists, timeout_s=60)
