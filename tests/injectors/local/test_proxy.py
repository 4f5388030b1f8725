"""What callers see through a proxy, byte for byte."""

import asyncio
import contextlib
import http.client
import itertools
import random
import statistics
import time
from dataclasses import dataclass

import pytest
import pytest_asyncio
from aiohttp import web

from faultstream.injectors.base import Process, Proxy
from faultstream.injectors.faults import HttpError, Latency, Loss, Partition
from faultstream.injectors.local.injector import LocalInjector
from faultstream.injectors.local.relay import correlated_random
from tests.injectors.local.trials import LONG_S, PATIENCE_S, injecting, open_local_injector
from tests.support.services import free_port

pytestmark = pytest.mark.asyncio(loop_scope="module")

ON_WEB = {"target": "web", "duration": LONG_S}
ON_ECHO = {"target": "echo", "duration": LONG_S}


@dataclass
class Bench:
    injector: LocalInjector
    ports: dict
    served: list
    closing: contextlib.ExitStack

    async def connect(self, name):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.ports[name])
        self.closing.callback(writer.close)
        return reader, writer

    def client(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.ports["web"], timeout=PATIENCE_S)
        self.closing.callback(connection.close)

        def exchange(method, body):
            connection.request(method, "/", body)
            reply = connection.getresponse()
            return reply.status, reply.read(), connection.sock.getsockname()

        return lambda method="POST", body=b"hello": asyncio.to_thread(exchange, method, body)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def proxied():
    served = []

    async def echo(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                served.append(data)
                writer.write(data)
                await writer.drain()

    async def page(request):
        served.append(body := await request.read())
        return web.Response(body=body)

    loop = asyncio.get_running_loop()
    async with (
        await asyncio.start_server(echo, "127.0.0.1", 0) as echo_server,
        await loop.create_server(web.Server(page), "127.0.0.1", 0) as web_server,
    ):
        proxies = {
            name: Proxy(listen=free_port(), upstream=server.sockets[0].getsockname()[1])
            for name, server in {"echo": echo_server, "web": web_server}.items()
        }
        ports = {name: proxy.listen for name, proxy in proxies.items()}
        async with open_local_injector({name: Process(proxy=p) for name, p in proxies.items()}) as injector:
            yield injector, ports, served


@pytest_asyncio.fixture(loop_scope="module")
async def bench(proxied):
    with contextlib.ExitStack() as closing:
        bench = Bench(*proxied, closing)
        bench.served.clear()
        yield bench


async def provoke(trial, traffic):
    """A fault is active only once traffic has met it, so send some until it has."""
    async with asyncio.timeout(PATIENCE_S):
        while not trial.reports:
            with contextlib.suppress(ConnectionError):
                await traffic()
    await trial.landed()


async def ping(reader, writer):
    writer.write(b"ping")
    assert await reader.readexactly(4) == b"ping"


@pytest.mark.parametrize("fault", [Latency(**ON_ECHO, delay=0.02, jitter=0.02), HttpError(**ON_ECHO)])
@pytest.mark.slow
async def test_any_bytes_pass_whole_in_order_and_after_a_half_close(bench, fault):
    sent = random.Random(0).randbytes(20 * 2**20)
    async with injecting(bench.injector, fault):
        reader, writer = await bench.connect("echo")
        writer.write(sent)
        writer.write_eof()
        assert await reader.read() == sent


async def test_latency_reaches_an_open_connection(bench):
    connection = await bench.connect("echo")
    await ping(*connection)
    async with injecting(bench.injector, Latency(**ON_ECHO, delay=0.2, jitter=0.05)) as trial:
        await provoke(trial, lambda: ping(*connection))
        started = time.monotonic()
        await ping(*connection)
        assert time.monotonic() - started >= 0.15


@pytest.mark.parametrize("fault", [Partition(**ON_ECHO), Latency(**ON_ECHO, delay=LONG_S)])
@pytest.mark.parametrize("end", ["stop", "remove"])
async def test_what_was_held_arrives_when_the_fault_ends(bench, fault, end):
    connection = await bench.connect("echo")
    async with injecting(bench.injector, fault) as trial:
        while not trial.reports:
            held = asyncio.create_task(ping(*connection))
            landed = asyncio.create_task(trial.landed())
            await asyncio.wait([held, landed], return_when=asyncio.FIRST_COMPLETED)
            landed.cancel()
        newcomer = asyncio.create_task(ping(*await bench.connect("echo")))
        assert not (await asyncio.wait([held, newcomer], timeout=0.1))[0]
        if end == "remove":
            await LocalInjector.remove(trial.injection)
            await trial.ended()
    async with asyncio.timeout(PATIENCE_S):
        await asyncio.gather(held, newcomer)
    assert trial.states == ["active", "cleared"]


async def test_a_partition_forgets_callers_that_gave_up(bench):
    async def give_up(message):
        reader, writer = await bench.connect("echo")
        writer.write(message)
        await asyncio.sleep(0.01)
        writer.write_eof()
        return reader

    async with injecting(bench.injector, Partition(**ON_ECHO)) as trial:
        await provoke(trial, lambda: give_up(b"early"))
        reader = await give_up(b"lost")
        with pytest.raises(ConnectionResetError):
            await reader.read()
    await ping(*await bench.connect("echo"))
    assert b"lost" not in bench.served


@pytest.mark.parametrize(
    "fault",
    [Loss(**ON_ECHO, percent=30), HttpError(**ON_ECHO, percent=30, abort=True)],
    ids=["loss", "abort"],
)
@pytest.mark.slow
async def test_a_share_of_requests_is_reset_on_kept_connections(bench, fault):
    connection = await bench.connect("echo")

    async def is_reset():
        nonlocal connection
        try:
            await ping(*connection)
        except ConnectionResetError:
            connection = await bench.connect("echo")
            return True
        return False

    async with injecting(bench.injector, fault) as trial:
        await provoke(trial, is_reset)
        resets = [await is_reset() for _ in range(500)]
    assert statistics.mean(resets) == pytest.approx(0.3, abs=0.1)
    assert not any([await is_reset() for _ in range(30)])


async def test_errors_and_real_answers_share_one_connection(bench):
    exchange = bench.client()
    *_, socket = await exchange()
    big = b"GET / HTTP/1.1\r\n\r\n" * 20_000
    async with injecting(bench.injector, HttpError(**ON_WEB, status=429, percent=50)) as trial:
        await provoke(trial, exchange)
        bench.served.clear()
        statuses = []
        for _ in range(15):
            for method, body, echoed in [
                ("POST", big, big),
                ("PUT", iter([b"in ", b"chunks"]), b"in chunks"),
                ("HEAD", None, b""),
                ("GET", None, b""),
            ]:
                status, reply, used = await exchange(method, body)
                assert used == socket
                assert status == 429 or (status, reply) == (200, echoed)
                statuses.append(status)
    assert 10 < statuses.count(429) < 50
    assert len(bench.served) == statuses.count(200)
    assert await exchange() == (200, b"hello", socket)


async def test_an_error_honours_expect_pipelining_and_close(bench):
    async with injecting(bench.injector, HttpError(**ON_WEB)) as trial:
        await provoke(trial, bench.client())
        reader, writer = await bench.connect("web")
        writer.write(b"PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100")
        writer.write(b"hiGET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        assert (await reader.read()).count(b"HTTP/1.1 503 Service Unavailable") == 2


async def test_a_fault_that_meets_no_traffic_expires_and_has_failed(bench):
    async with injecting(bench.injector, Partition(target="echo", duration=0.1)) as trial:
        await trial.ended()
    assert trial.states == ["failed"]
    assert f"callers must use 127.0.0.1:{bench.ports['echo']}" in trial.detail
    await ping(*await bench.connect("echo"))


@pytest.mark.slow
async def test_a_fault_has_gone_with_its_proxy(bench):
    proxy = Proxy(listen=free_port(), upstream=bench.ports["echo"])
    async with open_local_injector({"echo": Process(proxy=proxy)}) as injector:
        injection = await injector.prepare(Partition(**ON_ECHO), "a")
    await LocalInjector.remove(injection)
    states = []
    await injector.inject(injection, asyncio.Event(), lambda state, *_: states.append(state))
    assert states == ["failed"]


@pytest.mark.parametrize("correlation", [0, 75])
async def test_correlation_brings_bursts_and_keeps_the_share(correlation):
    draws = correlated_random("seed", correlation)
    lost = [next(draws) < 0.05 for _ in range(50_000)]
    assert statistics.mean(lost) == pytest.approx(0.05, abs=0.01)
    assert statistics.correlation(*zip(*itertools.pairwise(lost), strict=True)) == pytest.approx(
        correlation / 100, abs=0.03
    )
