"""The proxy between the official MCP client and server."""

import asyncio
import json

import pytest

from tests.agent.mcp.trial import CALLS, EVERY_FAULT, meet_every_fault
from tests.support.services import until

pytestmark = pytest.mark.slow

WRONG_STOCK = {"type": "silently_wrong_values", "path": "get_stock", "at_call": 1}


@pytest.fixture
def servers():
    from tests.agent import mcp_server

    return mcp_server


@pytest.fixture
def behind_proxy(stack, proxied, servers):
    """Start an application and a proxy, whose first of two upstreams is that application."""

    async def start(app, *rules, base="", **settings):
        url = await stack.enter_async_context(servers.served(app))
        return await proxied(*rules, upstreams={"shop": url + base, "other": url}, **settings)

    return start


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("auto", {}),
        ("legacy", {}),
        ("legacy", {"json_response": True}),
        ("legacy", {"stateless_http": True}),
        ("sse", {}),
    ],
    ids=["2026", "streams", "json", "stateless", "http+sse"],
)
async def test_the_official_client_and_server_work_under_every_fault(behind_proxy, servers, mode, options):
    from mcp import Client
    from mcp.client.sse import sse_client

    app = servers.shop().sse_app() if mode == "sse" else servers.shop().streamable_http_app(**options)
    proxy = await behind_proxy(app, **EVERY_FAULT)
    server = sse_client(f"{proxy.url}/shop/sse") if mode == "sse" else f"{proxy.url}/shop/mcp"
    async with Client(server, mode="auto" if mode == "auto" else "legacy") as client:
        await meet_every_fault(client, has_progress="json_response" not in options)
        assert (await client.list_tools()).tools  # The session has survived.
        await until(lambda: len(proxy.calls) == CALLS, "every call, and no other message, to be logged")
    assert {(call.method, call.service) for call in proxy.calls} == {("tools/call", "shop")}
    assert proxy.engine.never_applied() == ()
    assert [call.status for call in proxy.calls if call.call == 1] == [None]


@pytest.mark.parametrize(("base", "path"), [("", "/mcp/"), ("/mcp", ""), ("/mcp", "/")])
async def test_a_call_that_the_server_redirects_is_one_call(behind_proxy, servers, base, path):
    from mcp import Client

    proxy = await behind_proxy(servers.warehouse([]).streamable_http_app(), WRONG_STOCK, base=base)
    async with Client(f"{proxy.url}/shop{path}") as client:
        await client.list_tools()
        assert (await client.call_tool("get_stock")).structured_content["qty"] != 100
    assert [(call.status, call.fault.applied) for call in proxy.calls] == [(200, True)]


async def test_a_result_on_a_resumed_stream_is_edited_even_against_its_schema(behind_proxy, servers):
    from mcp import Client

    app = servers.warehouse([]).streamable_http_app(event_store=servers.Events(), retry_interval=10)
    proxy = await behind_proxy(app, WRONG_STOCK | {"params": {"mode": "garble"}})
    async with Client(f"{proxy.url}/shop/mcp", mode="legacy") as client:
        await client.list_tools()
        wrong, right = [await client.call_tool("get_stock", {"poll": True}) for _ in range(2)]
    assert json.loads(wrong.content[0].text) == wrong.structured_content != {"qty": 100}
    assert right.structured_content == {"qty": 100}
    assert [(call.status, bool(call.fault)) for call in proxy.calls] == [(200, True), (200, False)]


@pytest.mark.parametrize(
    ("type", "orders", "is_error"), [("partial_write", [5], True), ("duplicate", [5, 5], False)]
)
async def test_the_server_can_ask_the_client_during_a_faulted_call(
    behind_proxy, servers, type, orders, is_error
):
    from mcp import Client
    from mcp.types import ElicitResult

    async def answer(context, params):
        return ElicitResult(action="accept", content={"qty": 5})

    placed = []
    proxy = await behind_proxy(servers.warehouse(placed).streamable_http_app(), {"type": type, "rate": 1})
    async with (
        asyncio.timeout(60),
        Client(f"{proxy.url}/shop/mcp", mode="legacy", elicitation_callback=answer) as client,
    ):
        result = await client.call_tool("ask_and_order")
    assert (placed, result.is_error, len(proxy.calls)) == (orders, is_error, 1)


async def test_a_corrupted_argument_is_accepted_though_a_header_mirrors_it(behind_proxy, servers):
    from mcp import Client

    placed, rule = [], {"type": "corrupted_message", "rate": 1}
    proxy = await behind_proxy(servers.warehouse(placed).streamable_http_app(), rule, agents=["shop"])
    async with Client(f"{proxy.url}/shop/mcp") as client:
        await client.list_tools()
        await client.call_tool("order", {"qty": 100})
    assert [5 <= abs(qty - 100) <= 10 for qty in placed] == [True]
    assert (proxy.calls[0].to, proxy.calls[0].fault.applied) == ("agent", True)


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_delayed_write_outlasts_its_session_and_is_overtaken(behind_proxy, servers, path):
    from mcp import Client
    from mcp.client.sse import sse_client

    placed, rule = [], {"type": "delay", "at_call": 1, "params": {"delay_s": 3600}}
    server = servers.warehouse(placed)
    proxy = await behind_proxy(server.sse_app() if path == "sse" else server.streamable_http_app(), rule)
    url = f"{proxy.url}/shop/{path}"
    for qty in (1, 2):
        transport = sse_client(url) if path == "sse" else url
        async with asyncio.timeout(60), Client(transport, mode="legacy") as client:
            assert not (await client.call_tool("order", {"qty": qty})).is_error
    assert placed == [2]
    await proxy.engine.flush()
    assert placed == [2, 1]


async def test_the_server_still_refuses_a_foreign_origin_but_not_the_proxy_s_own(behind_proxy, servers):
    from mcp.server.transport_security import TransportSecuritySettings

    security = TransportSecuritySettings(allowed_hosts=["127.0.0.1:*"])
    app = servers.warehouse([]).streamable_http_app(stateless_http=True, transport_security=security)
    proxy = await behind_proxy(app)
    security.allowed_origins.append(proxy.engine.config.upstreams["shop"])

    async def status(origin, **headers):
        headers |= {"Origin": origin, "Accept": "application/json, text/event-stream"}
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        async with proxy.client.post("/shop/mcp", json=listing, headers=headers) as response:
            return response.status

    assert await status(proxy.url) == 200
    assert await status("http://page.invalid", Host="page.invalid") == 403
