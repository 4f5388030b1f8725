"""Each kind of fault on the sandbox under load: its effect in scraped metrics, and then its removal."""

import asyncio
import contextlib
import time

import pytest
import pytest_asyncio

from faultstream.events import Frame
from faultstream.injectors.base import Process, Proxy
from faultstream.injectors.faults import Cpu, HttpError, Kill, Latency, Loss, Memory, Partition, Pause
from faultstream.producers.base import TickGrid
from faultstream.producers.load.generator import LoadGenerator
from faultstream.producers.scrape.producer import ScrapeProducer
from faultstream.sandbox import open_sandbox
from tests.injectors.local.trials import LONG_S, PATIENCE_S, injecting, open_local_injector

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow, pytest.mark.realtime]

STEP_S = 0.5
ON_STORAGE = {"target": "storage", "duration": LONG_S}
UP = 'up{service="storage"}'
REQUESTS = 'requests:rate{service="storage"}'
CPU = 'cpu_seconds:rate{service="storage"}'
MEMORY = 'memory_bytes{service="storage"}'
CALL_ERRORS = 'call_errors:rate{callee="storage",service="timeline"}'
CALL_LATENCY = 'call_latency_seconds{callee="storage",quantile="0.5",service="timeline"}'
LOAD_ERRORS = "load_error_ratio"


class Telemetry:
    def __init__(self):
        self._rows = {}

    async def record(self, producer):
        async with contextlib.aclosing(producer.events("run", TickGrid(time.time(), STEP_S))) as events:
            async for event in events:
                if isinstance(event, Frame):
                    measured = zip(event.series, event.values, strict=True)
                    row = self._rows.setdefault(event.time, {})
                    row |= {series: value for series, value in measured if value is not None}

    async def shows(self, condition):
        """Wait for a step that lies wholly in the future and meets the condition."""
        since = time.time() + STEP_S
        for _ in range(PATIENCE_S * 20):
            for row in [row for tick, row in self._rows.items() if tick >= since]:
                with contextlib.suppress(KeyError):
                    if condition(row):
                        return row
            await asyncio.sleep(0.05)
        pytest.fail(f"no step met the condition; one of the last was {list(self._rows.values())[-3]}")


def healthy(row):
    served = row[UP] == 1 and row[REQUESTS] > 0 and row[CALL_ERRORS] == row[LOAD_ERRORS] == 0
    return served and row[CALL_LATENCY] < 0.05 and row[CPU] < 0.15 and row[MEMORY] < 128 * 2**20


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def system():
    async with open_sandbox(proxied=True) as sandbox:
        services = sandbox.services.values()
        processes = {
            each.name: Process(
                pid_file=str(each.pid_file), proxy=Proxy(listen=each.address, upstream=each.port)
            )
            for each in services
        }
        async with open_local_injector(processes) as injector:
            telemetry = Telemetry()
            scrape = ScrapeProducer({each.name: each.metrics_url for each in services})
            producers = (scrape, LoadGenerator(sandbox.urls, 30))
            tasks = [asyncio.create_task(telemetry.record(producer)) for producer in producers]
            try:
                await telemetry.shows(healthy)
                yield injector, telemetry
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)


def soak(*case):
    """The effect and removal of these faults are also tested directly, which is quicker."""
    return pytest.param(*case, marks=pytest.mark.soak)


@pytest.mark.parametrize(
    ("fault", "harmed"),
    [
        soak(Pause(**ON_STORAGE), lambda row: row[UP] == 0 and row[CALL_ERRORS] > 0),
        (Cpu(**ON_STORAGE), lambda row: row[CPU] > 0.25),
        (Memory(**ON_STORAGE, size_mb=128), lambda row: row[MEMORY] > 128 * 2**20),
        (Latency(**ON_STORAGE, delay=0.2), lambda row: row[CALL_LATENCY] > 0.17 and row[CALL_ERRORS] == 0),
        soak(Loss(**ON_STORAGE, percent=50), lambda row: row[CALL_ERRORS] > 0 and row[REQUESTS] > 0),
        soak(Partition(**ON_STORAGE), lambda row: row[REQUESTS] == 0 and row[CALL_LATENCY] > 0.3),
        soak(HttpError(**ON_STORAGE), lambda row: row[REQUESTS] == 0 and row[LOAD_ERRORS] > 0.5),
    ],
    ids=["pause", "cpu", "memory", "latency", "loss", "partition", "http-error"],
)
async def test_a_fault_shows_and_then_goes(system, fault, harmed):
    injector, telemetry = system
    async with injecting(injector, fault) as trial:
        await trial.landed()
        await telemetry.shows(harmed)
    assert trial.states == ["active", "cleared"]
    assert not harmed(await telemetry.shows(healthy))


async def test_a_killed_service_is_down_until_it_is_restarted(system):
    injector, telemetry = system
    await telemetry.shows(healthy)
    outage = asyncio.create_task(telemetry.shows(lambda row: row[UP] == 0 or row[CALL_ERRORS] > 0))
    await asyncio.sleep(STEP_S)
    async with injecting(injector, Kill(**ON_STORAGE)) as trial:
        await trial.landed()
        await outage
    assert trial.states == ["active", "cleared"]
    await telemetry.shows(healthy)
    following = await injector.prepare(Kill(**ON_STORAGE), "following")
    assert following.details["process"] != trial.injection.details["process"]
