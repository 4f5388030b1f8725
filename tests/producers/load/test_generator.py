import asyncio
import contextlib
import itertools
import math
import sys
import time

import psutil
import pytest
from aiohttp import web

from faultstream.errors import InputError
from faultstream.events import Frame, Progress
from faultstream.producers.base import TickGrid
from faultstream.producers.load import generator
from faultstream.producers.load.generator import LoadGenerator
from tests.producers.servers import replying, row, serving
from tests.support.services import free_port, running, wait_for

pytestmark = pytest.mark.realtime

STEP_S = 0.5
P50, P99 = (f'load_latency_ms{{quantile="{quantile}"}}' for quantile in (0.5, 0.99))
OWNER = """
import asyncio, sys, time
from faultstream.producers.base import TickGrid
from faultstream.producers.load import generator
from faultstream.producers.load.generator import LoadGenerator

async def main():
    async with asyncio.timeout(120):
        async for _ in LoadGenerator([sys.argv[1]], 1).events("run", TickGrid(time.time(), 0.5)):
            print("running", flush=True)

asyncio.run(main())
"""


@contextlib.asynccontextmanager
async def loading(urls, rate, *, since_s=0, **options):
    events = LoadGenerator(urls, rate, **options).events("run", TickGrid(time.time() - since_s, STEP_S))
    async with asyncio.timeout(60), contextlib.aclosing(events):
        yield events


async def next_of(kind, events):
    while not isinstance(event := await anext(events), kind):
        pass
    return event


async def rows(events, count):
    return [row(await next_of(Frame, events)) for _ in range(count)]


def generator_process():
    [child] = [each for each in psutil.Process().children() if "generator_loop" in " ".join(each.cmdline())]
    return child


@pytest.mark.slow
async def test_urls_take_turns_at_the_rate_and_errors_are_counted():
    async def handler(request):
        return web.Response(status=503 if request.path == "/bad" else 200)

    async with serving(handler) as url, loading([url, url, url, f"{url}/bad"], 40, since_s=60) as events:
        past = await anext(events)
        steps = await rows(events, 3)
        child = generator_process()

    assert isinstance(past, Progress)
    assert sum(step["load_requests_per_s"] for step in steps) / 3 == pytest.approx(40, rel=0.2)
    assert sum(step["load_error_ratio"] for step in steps) / 3 == pytest.approx(0.25, abs=0.1)
    assert all(0 < step[P50] <= step[P99] for step in steps)
    assert not child.is_running()


@pytest.mark.slow
async def test_a_slow_service_has_no_errors_and_its_true_latency():
    async def handler(_request):
        await asyncio.sleep(2.2)
        return web.Response()

    # More than 512 are in flight at a time.
    async with serving(handler) as url, loading([url], 250) as events:
        frames = [await next_of(Frame, events) for _ in range(6)]

    assert not any(row(frame)["load_errors_per_s"] for frame in frames)
    assert 2200 <= row(frames[-1])[P50] < 2700
    assert not {P50, "load_error_ratio"} & set(frames[-1].at_least)
    assert frames[-1].time - frames[-1].waiting_since == pytest.approx(2.2, abs=0.5)


@pytest.mark.slow
async def test_a_reset_is_an_error_and_is_not_retried():
    turns = itertools.cycle(["reset", "answer", "answer", "answer"])

    async def handler(request):
        if next(turns) == "reset":
            request.transport.abort()
        return web.Response()

    async with serving(handler) as url, loading([url], 80) as events:
        [step] = await rows(events, 1)

    assert step["load_error_ratio"] == pytest.approx(0.25, abs=0.08)


@pytest.mark.slow
async def test_the_load_goes_on_while_our_own_process_is_busy():
    async with loading([f"127.0.0.1:{free_port()}"], 20) as events:
        await rows(events, 1)
        time.sleep(3 * STEP_S)
        steps = await rows(events, 3)

    assert [step["load_errors_per_s"] for step in steps] == pytest.approx([20] * 3, abs=10)


@pytest.mark.slow
async def test_a_stall_of_the_generator_is_not_the_targets_and_its_death_is_survived(caplog, monkeypatch):
    monkeypatch.setattr(generator, "RESTART_DELAY_S", 0)
    async with serving(replying()) as url, loading([url], 20) as events:
        await rows(events, 1)
        child = generator_process()
        child.suspend()
        await asyncio.sleep(1.2)
        child.resume()
        skipped = await next_of(Progress, events)
        resumed = await next_of(Frame, events)
        child.kill()
        restarted = await next_of(Frame, events)

    assert skipped.time < resumed.time < restarted.time
    assert row(resumed)[P99] < 1000
    assert "fell behind" in caplog.text
    assert "starting another" in caplog.text


def test_the_child_dies_with_us(tmp_path):
    log = tmp_path / "log"
    with running([sys.executable, "-c", OWNER, f"127.0.0.1:{free_port()}"], log) as owner:
        wait_for(lambda: log.read_text().count("running") > 1, "the load")
        [child] = psutil.Process(owner.pid).children()

    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the child to end")
    assert set(log.read_text().split()) == {"running"}


async def test_check_names_the_unreachable_url_without_its_password(caplog):
    dead = f"127.0.0.1:{free_port()}/home"
    async with serving(replying(status=404)) as url:
        with pytest.raises(InputError, match=f"^http://{dead}: cannot be reached: Connection refused$"):
            await LoadGenerator([url, f"http://ada:hunter2@{dead}"], 10).check()
    assert "HTTP 404" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"urls": []}, "no URL"),
        ({"urls": ["ftp://localhost"]}, "not an HTTP URL"),
        ({"rate": 0}, "the rate must be"),
        ({"rate": math.nan}, "the rate must be"),
        ({"rate": 1e6}, "use wrk2"),
        ({"timeout_s": 0}, "the timeout must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        LoadGenerator(**{"urls": ["localhost:8080"], "rate": 10} | settings)
