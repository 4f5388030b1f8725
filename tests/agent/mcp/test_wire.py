"""MCP through the proxy, message by message and byte by byte."""

import asyncio
import gzip
import json

import aiohttp
import pytest
from aiohttp import web

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import open_proxy
from tests.support.services import until

ALWAYS_LIMITED = {"type": "rate_limit", "rate": 1}
WRONG = {"type": "silently_wrong_values", "rate": 1}
SESSION = {"Mcp-Session-Id": "s1"}
EVENTS = {"Accept": "text/event-stream"}
PROGRESS = (
    b'id: 1\r\ndata: {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"n": 50}}\r\n\r\n'
)
RESULT = b'{"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "{\\"qty\\": 100}"}]}}'
RESULT_EVENT = b"id: 2\r\nevent: message\r\ndata: " + RESULT + b"\r\n\r\n"


def rpc(method, id=1, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})


CALL = rpc("tools/call", name="get_item")


def answer(upstream, body, content_type="text/event-stream", **options):
    async def reply(_):
        return web.Response(body=body, content_type=content_type, **options)

    upstream.reply = reply


def quantity(event):
    message = json.loads(event.partition(b"data: ")[2])
    return json.loads(message["result"]["content"][0]["text"])["qty"]


async def test_only_tool_calls_are_faulted_and_counted_even_with_no_header_of_mcp(proxied, upstream):
    proxy = await proxied(ALWAYS_LIMITED)
    others = [
        rpc("initialize", protocolVersion="2025-03-26"),
        rpc("notifications/initialized", None),
        *map(rpc, ("tools/list", "ping", "resources/read")),
        {"jsonrpc": "2.0", "id": 0, "result": {}},
        [rpc("ping"), rpc("tools/list", 2)],
    ]
    replies = [await proxy.fetch("POST", "/mcp", json=message) for message in others]
    replies += [await proxy.fetch("GET", "/mcp", headers=EVENTS)]
    replies += [await proxy.fetch("DELETE", "/mcp", headers=SESSION)]
    assert (replies, proxy.calls) == ([(200, upstream.item)] * 9, [])
    status, reply = await proxy.fetch("POST", "/mcp", json=CALL)
    assert (status, reply["id"], reply["result"]["isError"]) == (200, 1, True)
    assert [(call.call, call.path, call.status) for call in proxy.calls] == [(1, "get_item", 429)]


@pytest.mark.parametrize(
    "message", [rpc("message/send"), rpc("tasks/get"), rpc("eth_call"), rpc("initialize", protocolVersion=1)]
)
async def test_another_json_rpc_service_is_faulted_as_plain_http(proxied, message):
    proxy = await proxied(ALWAYS_LIMITED)
    await proxy.fetch("POST", "/", json=rpc("tools/list"))
    assert (await proxy.fetch("POST", "/", json=message))[0] == 429
    assert [(call.method, call.path) for call in proxy.calls] == [("POST", "/")]


@pytest.mark.parametrize("message", [CALL, rpc("tools/list")], ids=["call", "list"])
@pytest.mark.parametrize(
    ("content_type", "body"),
    [("application/json", RESULT), ("text/event-stream", b": ping\n\n" + PROGRESS + RESULT_EVENT + b"data")],
    ids=["json", "events"],
)
async def test_with_no_fault_both_bodies_pass_byte_for_byte(proxied, upstream, message, content_type, body):
    packed, sent = gzip.compress(body), json.dumps(message, indent=3).encode()
    answer(upstream, packed, content_type, headers={"Content-Encoding": "gzip"})
    proxy = await proxied()
    async with proxy.client.post("/mcp", data=sent, auto_decompress=False) as response:
        assert (await response.read(), upstream.bodies) == (packed, [sent])
    assert [call.status for call in proxy.calls] == [200] * (message is CALL)


async def test_progress_flows_at_once_while_the_result_is_held(proxied, upstream):
    answer(upstream, PROGRESS + RESULT_EVENT)
    proxy = await proxied({"id": "late", "type": "slow", "rate": 1, "params": {"delay_s": 3600}})
    async with asyncio.timeout(60), proxy.client.post("/mcp", json=CALL) as response:
        assert await response.content.readexactly(len(PROGRESS)) == PROGRESS
        await until(lambda: proxy.hits, "the result to be held")
        assert response.content.read_nowait() == b""
        proxy.engine.remove("late")
        assert await response.read() == RESULT_EVENT


async def test_a_result_in_a_compressed_stream_is_edited_and_stays_so_when_it_is_replayed(proxied, upstream):
    answer(upstream, gzip.compress(PROGRESS + RESULT_EVENT), headers={"Content-Encoding": "gzip"})
    proxy = await proxied(WRONG, read_tools=["*"])
    async with proxy.client.post("/mcp", json=CALL, headers=SESSION) as response:
        edited = (await response.read()).removeprefix(PROGRESS)
    assert edited.startswith(b"id: 2\r\nevent: message\r\n")
    assert quantity(edited) != 100
    answer(upstream, RESULT_EVENT)
    for session, expected in ((SESSION, edited), ({"Mcp-Session-Id": "another"}, RESULT_EVENT)):
        async with proxy.client.get("/mcp", headers=session | {"Last-Event-ID": "1"}) as response:
            assert await response.read() == expected


@pytest.mark.parametrize(
    ("status", "body", "logged"),
    [(401, b"Sign in", 401), (202, b"", 202), (200, b": no result\n\n", None)],
)
@pytest.mark.parametrize("type", ["partial_write", "duplicate"])
async def test_a_call_that_gets_no_result_passes_and_no_fault_is_claimed(
    proxied, upstream, type, status, body, logged
):
    answer(upstream, body, status=status)
    proxy = await proxied({"type": type, "rate": 1})
    async with proxy.client.post("/mcp", json=CALL) as response:
        assert (response.status, await response.read()) == (status, body)
    await until(lambda: proxy.calls, "the record")
    assert (proxy.calls[0].status, proxy.calls[0].fault.applied) == (logged, False)


async def test_cancelling_a_hung_call_ends_only_that_session_s_call(proxied, upstream):
    proxy = await proxied({"type": "hang", "rate": 1})
    ours, theirs = (
        asyncio.create_task(proxy.fetch("POST", "/mcp", json=CALL, headers={"Mcp-Session-Id": session}))
        for session in ("s1", "s2")
    )
    await until(lambda: len(proxy.hits) == 2, "the calls to hang")
    cancellation = rpc("notifications/cancelled", None, requestId=1)
    await proxy.fetch("POST", "/mcp", json=cancellation, headers=SESSION)
    assert (await ours)[1]["error"]["message"] == "Request cancelled"
    assert (list(map(json.loads, upstream.bodies)), len(proxy.calls)) == ([cancellation], 1)
    theirs.cancel()
    await until(lambda: len(proxy.calls) == 2, "the call of the client that left to end")


async def test_an_http_sse_session_that_was_not_recognised_passes_unfaulted(proxied, upstream, caplog):
    answer(upstream, b"Accepted", "text/plain", status=202)
    proxy = await proxied(ALWAYS_LIMITED)
    for message in (rpc("initialize", protocolVersion="2024-11-05"), CALL):
        async with proxy.client.post("/messages?session=1", json=message) as response:
            assert response.status == 202
    assert (len(upstream.bodies), proxy.calls) == (2, [])
    assert "gets no faults" in caplog.text


async def test_an_event_stream_at_sse_that_is_not_mcp_is_one_plain_call(proxied, upstream):
    answer(upstream, b"data: 1\n\n")
    proxy = await proxied({"type": "rate_limit", "at_call": 2})
    for expected in (b"data: 1\n\n", b'{"error":"Too Many Requests"}'):
        async with proxy.client.get("/sse", headers=EVENTS) as response:
            assert await response.read() == expected
    assert [(call.status, call.forwarded) for call in proxy.calls] == [(200, True), (429, True)]
    assert len(upstream.requests) == 2


async def test_calls_are_turned_away_quietly_once_the_agent_s_time_is_up(proxied, upstream, caplog):
    proxy = await proxied()
    proxy.engine.is_over = True
    assert "error" in (await proxy.fetch("POST", "/mcp", json=CALL))[1]
    with pytest.raises(aiohttp.ClientConnectionError):
        await proxy.fetch("POST", "/pay")
    assert (upstream.requests, caplog.text) == ([], "")


async def test_a_result_that_only_a_lenient_parser_takes_is_still_edited(proxied, upstream):
    answer(upstream, RESULT_EVENT.replace(b'"content"', b'"cut": "\\ud83d", "ratio": NaN, "content"'))
    proxy = await proxied(WRONG, read_tools=["*"])
    async with proxy.client.post("/mcp", json=CALL) as response:
        assert quantity(await response.read()) != 100


async def test_a_peer_that_dies_during_a_call_sends_no_result(proxied, upstream):
    has_died = asyncio.Event()

    async def reply(_):
        await has_died.wait()
        return web.Response(body=RESULT_EVENT, content_type="text/event-stream")

    upstream.reply = reply
    proxy = await proxied({"type": "dead_peer", "at_call": 2}, agents=["shop"])
    first = asyncio.ensure_future(proxy.client.post("/mcp", json=CALL))
    await until(lambda: upstream.requests, "the first call to arrive")
    await proxy.fetch("POST", "/mcp", json=CALL | {"id": 2})
    has_died.set()
    assert b'"isError":true' in await (await first).read()


@pytest.mark.parametrize("closes", [False, True], ids=["the delay ends", "the proxy closes"])
async def test_the_server_hears_of_a_session_s_end_after_its_delayed_write(upstream, closes):
    rule = {"id": "late", "type": "delay", "rate": 1, "params": {"delay_s": 3600}}
    engine = FaultEngine(parse_config({"upstream": upstream.url, "faults": [rule]}, "test"))
    async with open_proxy(engine) as url, aiohttp.ClientSession(url, headers=SESSION) as client:
        statuses = [(await client.request(method, "/mcp", json=CALL)).status for method in ("POST", "DELETE")]
        assert (statuses, upstream.requests) == ([200, 200], [])
        if not closes:
            engine.remove("late")
            await until(lambda: len(upstream.requests) == 2, "the session to end")
    assert [request.method for request in upstream.requests][:2] == ["POST", "DELETE"]


async def test_an_older_result_is_served_under_the_current_id_and_meta(proxied, upstream):
    proxy = await proxied({"type": "stale_data", "at_call": 3}, read_tools=["*"])
    for id, qty in enumerate((100, 70, 70)):
        result = {"structuredContent": {"qty": qty}, "_meta": {"trace": id}}
        upstream.item = {"jsonrpc": "2.0", "id": id, "result": result}
        _, reply = await proxy.fetch("POST", "/mcp", json=CALL | {"id": id})
    assert (reply["id"], reply["result"]) == (2, {"structuredContent": {"qty": 100}, "_meta": {"trace": 2}})


@pytest.mark.parametrize(
    ("result", "logged"),
    [
        (b'{"content": [{"type": "text", "text": "\\"isError\\": true"}], "isError": false}', 200),
        (b'{"structuredContent": {"isError": true}}', 200),
        (b'{"content": [], "isError" : true }', 500),
        (b'{"\\ud83d": NaN, "isError": true}', 500),
        (b'{"\\ud83d": NaN}', 200),
        (b'{"resultType": "input_required"}', 100),
        (b"null", 200),
    ],
)
async def test_a_call_s_status_is_read_from_the_top_of_its_result(proxied, upstream, result, logged):
    answer(upstream, body := b'data: {"jsonrpc": "2.0", "id": 1, "result": %b}\n\n' % result)
    proxy = await proxied(read_tools=["*"])
    async with proxy.client.post("/mcp", json=CALL) as response:
        assert await response.read() == body
    assert [call.status for call in proxy.calls] == [logged]


@pytest.mark.parametrize("text", ["é", "\ud83d"], ids=["whole", "half a character"])
async def test_the_order_of_its_arguments_does_not_make_a_call_another(proxied, text):
    proxy = await proxied()
    for arguments in ({"a": text, "b": 10**30}, {"b": 10**30, "a": text}, {"a": text, "b": 1}):
        await proxy.fetch("POST", "/mcp", json=rpc("tools/call", name="put", arguments=arguments))
    first, again, other = (call.resource for call in proxy.calls)
    assert first == again != other
