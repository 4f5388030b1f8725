"""Who sends a request, where it goes, and the proxy that runs beside an agent."""

import asyncio
import contextlib
import threading

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import BackgroundProxy
from faultstream.errors import InputError
from tests.support.services import until


async def test_an_agent_names_itself_by_its_base_url_or_by_a_header(proxied, upstream):
    proxy = await proxied(
        upstreams=dict.fromkeys(["shop", "critic"], upstream.url), agents=["planner", "critic"]
    )
    await proxy.fetch("POST", "/@planner/critic/inbox")
    await proxy.fetch("GET", "/shop/item", headers={"Faultstream-Sender": "critic"})
    await proxy.fetch("GET", "/shop/@planner")
    assert [(call.sender, call.service, call.to, call.path) for call in proxy.calls] == [
        ("planner", "critic", "agent", "/inbox"),
        ("critic", "shop", "tool", "/item"),
        ("", "shop", "tool", "/@planner"),
    ]
    assert not any("Faultstream-Sender" in request.headers for request in upstream.requests)
    assert (await proxy.fetch("GET", "/shop/item", headers={"Faultstream-Sender": "<b>"}))[0] == 400


async def test_a_path_that_names_no_agent_is_the_upstream_s_own(proxied, upstream):
    proxy = await proxied(agents=["planner"])
    await proxy.fetch(path="/@types/node")
    assert (upstream.requests[0].path, proxy.calls[0].sender) == ("/@types/node", "")


@pytest.mark.parametrize("is_absolute", [False, True])
async def test_a_redirect_within_the_upstream_keeps_the_proxy_and_the_sender(proxied, upstream, is_absolute):
    async def reply(request):
        onward = {"Location": upstream.url * is_absolute + "/v1/new?a=%2F"}
        return web.Response(status=307, headers=onward) if request.path == "/v1/old" else web.json_response(1)

    upstream.reply = reply
    proxy = await proxied(upstreams={"shop": f"{upstream.url}/v1"}, agents=["planner"])
    assert await proxy.fetch(path="/@planner/old") == (200, 1)
    assert [(call.sender, call.path) for call in proxy.calls] == [("planner", "/old"), ("planner", "/new")]


@pytest.fixture
def engine():
    config = {
        "upstreams": {"billing": "http://127.0.0.1:1/v2"},
        "faults": [{"type": "hang", "path": "/stuck", "rate": 1}],
    }
    return FaultEngine(parse_config(config, "test"))


async def test_a_background_proxy_mirrors_each_url_that_is_added(engine, upstream, start_upstream):
    other, calls = await start_upstream(), []
    with contextlib.closing(BackgroundProxy(engine)) as proxy, engine.observed(on_finish=calls.append):
        async with aiohttp.ClientSession() as client:
            first = proxy.add(upstream.url.replace("//", "//me:secret@") + "/v1/?key=1")
            await client.get(first)
            await client.get(URL(first).with_path("/health"))
            await client.get(proxy.add(f"{other.url}/v1") + "/items")
            await client.post(proxy.add(other.url, service="critic", sender="planner", agent=True) + "/inbox")
        assert proxy.add(other.url, service="critic") == proxy.add(other.url, service="critic")
    assert (URL(first).host, URL(first).user) == ("127.0.0.1", None)
    assert upstream.requests[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"
    paths = [request.raw_path for request in upstream.requests + other.requests]
    assert paths == ["/v1/?key=1", "/health", "/v1/items", "/inbox"]
    assert [(call.service, call.path, call.sender, call.to) for call in calls] == [
        ("127.0.0.1", "/", "", "tool"),
        ("127.0.0.1", "/health", "", "tool"),
        ("127.0.0.1-2", "/items", "", "tool"),
        ("critic", "/inbox", "planner", "agent"),
    ]


async def test_closing_a_background_proxy_ends_its_hung_calls_and_its_thread(engine):
    hits, threads = [], set(threading.enumerate())
    proxy = BackgroundProxy(engine)
    with engine.observed(on_hit=hits.append):
        async with aiohttp.ClientSession() as client:
            hung = asyncio.ensure_future(client.post(proxy.add("http://127.0.0.1:1/v2/") + "stuck"))
            await until(lambda: hits, "the call to hang")
            proxy.close()
            with pytest.raises(aiohttp.ClientConnectionError):
                await hung
    assert (hits[0].service, set(threading.enumerate()) - threads) == ("billing", set())
    with pytest.raises(RuntimeError, match="has been closed"):
        proxy.add("http://127.0.0.1:2")


@pytest.mark.parametrize(
    "url", ["me:secret@127.0.0.1", "ftp://me:secret@127.0.0.1", "http://me:secret@h:port"]
)
def test_a_bad_url_is_refused_without_its_password(engine, url):
    with contextlib.closing(BackgroundProxy(engine)) as proxy, pytest.raises(InputError) as refusal:
        proxy.add(url)
    assert str(refusal.value) == "proxy: needs a URL like http://127.0.0.1:8001"
