import contextlib

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import open_proxy


class Upstream:
    """Notes each request, and answers with whatever `reply` returns."""

    def __init__(self):
        self.url = None
        self.requests, self.bodies = [], []
        self.item = {"id": 7, "qty": 100, "confidence": 0.5}

    async def reply(self, request):
        return web.json_response(self.item, headers={"ETag": '"1"'})

    async def handle(self, request):
        self.bodies.append(await request.content.read())
        self.requests.append(request)
        return await self.reply(request)


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start_upstream(stack):
    async def start():
        upstream = Upstream()
        server = await stack.enter_async_context(RawTestServer(upstream.handle))
        upstream.url = f"http://127.0.0.1:{server.port}"
        return upstream

    return start


@pytest.fixture
async def upstream(start_upstream):
    return await start_upstream()


class Proxied:
    """A proxy's engine, the calls it has finished, and a client that goes through it."""

    def __init__(self, engine, url, client):
        self.engine, self.url, self.client = engine, url, client
        self.calls, self.hits = [], []

    async def fetch(self, method="GET", path="/item", **options):
        async with self.client.request(method, path, **options) as response:
            return response.status, await response.json()


@pytest.fixture
def proxied(stack, upstream):
    async def start(*rules, **settings):
        settings = {"upstreams": {"shop": upstream.url}, "faults": list(rules)} | settings
        engine = FaultEngine(parse_config(settings, "test"))
        url = await stack.enter_async_context(open_proxy(engine))
        client = aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0))
        proxy = Proxied(engine, url, await stack.enter_async_context(client))
        stack.enter_context(engine.observed(on_finish=proxy.calls.append, on_hit=proxy.hits.append))
        return proxy

    return start
