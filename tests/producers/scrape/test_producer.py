import asyncio
import contextlib
import itertools
import time

import pytest
from aiohttp import web

from faultstream.clients.http import HttpAccess
from faultstream.errors import InputError
from faultstream.events import Frame, Progress
from faultstream.producers.base import TickGrid
from faultstream.producers.scrape import producer
from faultstream.producers.scrape.producer import ScrapeProducer
from tests.producers.servers import hanging, replying, row, serving, take
from tests.support.services import free_port, prometheus_server

UP = 'up{service="carts"}'


@contextlib.asynccontextmanager
async def scraping(targets, **options):
    """Yield a function that waits for the next row in which `carts` is up, or down."""
    events = ScrapeProducer(targets, **options).events("run", TickGrid(time.time(), 0.5))

    async def next_row(up=1):
        async for event in events:
            if isinstance(event, Frame) and row(event)[UP] == up:
                assert list(event.series) == sorted(event.series)
                return row(event)
        raise AssertionError("the producer stopped")

    async with asyncio.timeout(60), contextlib.aclosing(events):
        yield next_row


@pytest.mark.slow
async def test_a_target_goes_down_and_comes_back(caplog):
    status, hits = 200, itertools.count(10**9)

    async def page(request):
        assert (request.path, request.headers["Authorization"]) == ("/metrics", "Bearer s3cret")
        return web.Response(text=f"hits_total {next(hits)}\nqueue 3\nup 7\n", status=status)

    async with (
        serving(page) as url,
        scraping({"carts": url}, access={"carts": HttpAccess(token="s3cret")}) as next_row,
    ):
        assert await next_row() == {UP: 1, 'queue{service="carts"}': 3}
        status = 500
        caplog.clear()
        assert [await next_row(up=0), await next_row(up=0)] == [{UP: 0}] * 2
        assert len(caplog.messages) == 1
        status = 200
        assert 0 < (await next_row())['hits:rate{service="carts"}'] < 100


@pytest.mark.slow
async def test_targets_that_hang_or_babble_do_not_hold_up_the_others(monkeypatch):
    monkeypatch.setattr(producer, "MAX_PAGE_BYTES", 100)
    async with (
        serving(replying("queue 3\n")) as carts,
        serving(hanging) as stuck,
        serving(replying("<html>")) as html,
        serving(replying("queue 3\n" * 100)) as large,
        scraping({"stuck": stuck, "html": html, "large": large, "carts": carts}) as next_row,
    ):
        down = {f'up{{service="{service}"}}': 0 for service in ("stuck", "html", "large")}
        assert await next_row() == {UP: 1, 'queue{service="carts"}': 3} | down


@pytest.mark.slow
async def test_ticks_in_the_past_are_passed_with_a_progress():
    now = time.time()
    async with serving(replying("queue 3\n")) as url:
        events = await take(ScrapeProducer({"carts": url}).events("run", TickGrid(now - 3600, 0.5)), 3)
    assert isinstance(events[0], Progress)
    assert events[0].time > now - 1
    assert events[0].time < events[1].time < events[2].time
    assert all(event.time % 0.5 == 0 for event in events)


@pytest.mark.slow
async def test_a_stall_of_our_own_is_not_blamed_on_the_target():
    async def stall_the_event_loop(request):
        time.sleep(0.6)
        await hanging(request)

    async with serving(stall_the_event_loop) as url:
        events = await take(ScrapeProducer({"carts": url}).events("run", TickGrid(time.time(), 0.5)), 2)
    assert [type(event) for event in events] == [Progress, Progress]


async def test_a_real_exporter_is_read(tmp_path):
    with prometheus_server(tmp_path, []) as url:
        await ScrapeProducer({"carts": url}).check()
        async with scraping({"carts": url}) as next_row:
            await next_row()
            values = await next_row()
    latency = 'prometheus_http_request_duration_seconds{handler="/metrics",quantile="0.99",service="carts"}'
    assert values[latency] > 0
    assert values['go_goroutines{service="carts"}'] > 0
    assert values['process_cpu_seconds:rate{service="carts"}'] >= 0
    assert not [name for name in values if "_info{" in name or "_bucket{" in name or "start_time" in name]


async def test_check_names_every_target_that_is_wrong():
    gone = f"127.0.0.1:{free_port()}"
    async with (
        serving(replying("queue 3\n")) as good,
        serving(replying("<html>")) as html,
        serving(replying(status=404)) as lost,
    ):
        with pytest.raises(InputError) as caught:
            await ScrapeProducer({"a": good, "b": f"ada:s3cret@{gone}", "c": html, "d": lost}).check()
    assert str(caught.value).split("; ") == [
        f"http://{gone}/metrics (b): cannot be reached: Connection refused",
        f"{html}/metrics (c): is not a page of Prometheus metrics: reading stopped at line 1, '<html>'",
        f"{lost}/metrics (d): answered HTTP 404",
    ]


@pytest.mark.parametrize(("targets", "message"), [({}, "no targets"), ({"": "127.0.0.1"}, "needs the name")])
def test_targets_need_to_exist_and_have_names(targets, message):
    with pytest.raises(InputError, match=message):
        ScrapeProducer(targets)
