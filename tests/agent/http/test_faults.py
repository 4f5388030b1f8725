"""Each fault, as an HTTP client and its upstream meet it."""

import asyncio
import gzip
import json
import time
import zlib

import aiohttp
import pytest
import zstandard
from aiohttp import web

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import open_proxy
from tests.support.services import until

FOR_EVER = {"delay_s": 3600}


def first(type, **params):
    return {"type": type, "at_call": 1, "params": params}


@pytest.mark.parametrize(
    ("rule", "status", "deliveries"),
    [
        (first("timeout", delay_s=0.01), 504, 0),
        (first("timeout", delay_s=0.01, commit=True), 504, 1),
        (first("rate_limit"), 429, 0),
        (first("partial_write"), 500, 1),
        (first("drop"), 202, 0),
        (first("duplicate", copies=3), 200, 3),
    ],
)
async def test_a_write_is_answered_and_delivered_as_its_fault_says(
    proxied, upstream, rule, status, deliveries
):
    proxy = await proxied(rule | {"id": "secret-rule"})
    async with proxy.client.post("/pay", data=b"5") as response:
        seen = f"{response.raw_headers} {await response.text()}".lower()
    assert (response.status, upstream.bodies) == (status, [b"5"] * deliveries)
    assert not any(word in seen for word in ("fault", "inject", "secret-rule"))
    assert await proxy.fetch("POST", "/pay") == (200, upstream.item)
    hit, after = proxy.calls
    assert (hit.status, hit.forwarded, hit.fault.applied, after.fault) == (status, deliveries > 0, True, None)


async def test_retry_after_is_rounded_up(proxied):
    proxy = await proxied(first("rate_limit", retry_after_s=1.2))
    async with proxy.client.get("/item") as response:
        assert response.headers["Retry-After"] == "2"


@pytest.mark.parametrize("type", ["timeout", "slow", "delay"])
async def test_a_wait_lasts_at_least_its_delay(proxied, type):
    proxy = await proxied(first(type, delay_s=0.2))
    started = time.monotonic()
    await proxy.fetch()
    assert time.monotonic() - started >= 0.19


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (first("schema_drift"), {"id": 7, "qty_v2": 100, "confidence": 0.5}),
        (first("schema_drift", rename={"id": "key"}), {"key": 7, "qty": 100, "confidence": 0.5}),
        (first("corrupted_confidence"), {"id": 7, "qty": 100, "confidence": 0.95}),
    ],
)
async def test_a_reply_is_edited_and_loses_its_etag(proxied, rule, expected):
    proxy = await proxied(rule)
    async with proxy.client.get("/item") as response:
        assert (response.status, await response.json()) == (200, expected)
        assert "ETag" not in response.headers


@pytest.mark.parametrize(
    ("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)]
)
async def test_wrong_values_reach_a_compressed_reply_and_agree_on_a_second_read(
    proxied, upstream, encoding, pack
):
    async def reply(_):
        body, headers = pack(json.dumps(upstream.item).encode()), {"Content-Encoding": encoding}
        return web.Response(body=body, headers=headers, content_type="application/json")

    upstream.reply = reply
    proxy = await proxied(first("silently_wrong_values", fields=["qty"]) | {"duration": 2})
    status, item = await proxy.fetch()
    assert await proxy.fetch() == (status, item)
    assert 5 <= abs(item["qty"] - 100) <= 10
    assert (status, item | {"qty": 100}, proxy.calls[0].fault.changed) == (200, upstream.item, ("/qty",))


async def test_stale_data_waits_until_the_resource_has_changed(proxied, upstream):
    proxy = await proxied(first("stale_data"))
    seen = []
    for upstream.item in ({"qty": 1}, {"qty": 1}, {"qty": 2}, {"qty": 2}):
        seen.append((await proxy.fetch())[1]["qty"])
    assert seen == [1, 1, 1, 2]
    assert [call.fault.reason for call in proxy.calls[:3]] == ["no older value has been seen"] * 2 + [None]


async def test_half_of_a_batch_lands_and_the_reply_is_a_success(proxied, upstream):
    proxy = await proxied(first("partial_write", mode="subset", fields=["rows"]))
    for rows in ([1], [1, 2, 3, 4, 5]):
        assert await proxy.fetch("POST", json={"tags": ["a", "b"], "rows": rows}) == (200, upstream.item)
    assert [json.loads(body) for body in upstream.bodies] == [
        {"tags": ["a", "b"], "rows": [1]},
        {"tags": ["a", "b"], "rows": [1, 2]},
    ]


async def test_read_paths_let_a_post_be_a_read(proxied):
    proxy = await proxied(first("schema_drift"), read_paths=["/search"])
    assert "qty" in (await proxy.fetch("POST", "/pay"))[1]
    assert "qty_v2" in (await proxy.fetch("POST", "/search"))[1]


@pytest.mark.parametrize(
    ("status", "body", "encoding", "reason"),
    [
        (200, b"<p>1</p>", "identity", "the body is not JSON"),
        (200, b'{"id":  1}', "identity", "the reply holds no field to change"),
        (404, b'{"qty": 1}', "identity", "the upstream answered 404"),
        (200, b'{"qty": 1}', "zstd", "the body cannot be unpacked as zstd"),
    ],
)
async def test_a_fault_with_nothing_to_change_passes_the_reply_and_says_why(
    proxied, upstream, status, body, encoding, reason
):
    async def reply(_):
        return web.Response(status=status, body=body, headers={"Content-Encoding": encoding})

    upstream.reply = reply
    proxy = await proxied(first("silently_wrong_values"))
    async with proxy.client.get("/item", auto_decompress=False) as response:
        assert (response.status, await response.read()) == (status, body)
    assert (proxy.calls[0].fault.applied, proxy.calls[0].fault.reason) == (False, reason)


async def test_an_unreachable_service_closes_the_connection(proxied, upstream):
    proxy = await proxied(first("unreachable"))
    with pytest.raises(aiohttp.ClientConnectionError):
        await proxy.fetch("POST")
    assert (upstream.requests, proxy.calls[0].status) == ([], None)


async def test_a_dead_peer_stays_dead_on_every_path_while_the_others_live(proxied, upstream):
    peers = {"planner": upstream.url, "critic": upstream.url}
    proxy = await proxied(first("dead_peer") | {"service": "planner", "path": "/inbox"}, upstreams=peers)
    assert (await proxy.fetch("POST", "/planner/status"))[0] == 200
    for path in ("/planner/inbox", "/planner/status"):
        with pytest.raises(aiohttp.ClientConnectionError):
            await proxy.fetch("POST", path)
    assert (await proxy.fetch("POST", "/critic/inbox"))[0] == 200


async def test_a_later_message_does_not_overtake_a_slow_one(proxied, upstream):
    proxy = await proxied(first("slow", **FOR_EVER) | {"id": "late"})
    held = asyncio.create_task(proxy.fetch("POST", data=b"1"))
    await until(lambda: proxy.hits, "the first message to be held")
    await proxy.fetch("POST", data=b"2")
    proxy.engine.remove("late")
    assert (await held, upstream.bodies) == ((200, upstream.item), [b"1", b"2"])


async def test_a_delayed_message_is_answered_at_once_and_arrives_before_the_proxy_closes(upstream):
    config = {"upstream": upstream.url, "faults": [first("delay", **FOR_EVER)]}
    async with (
        open_proxy(FaultEngine(parse_config(config, "test"))) as url,
        aiohttp.ClientSession() as client,
    ):
        statuses = [(await client.post(url, data=body)).status for body in (b"1", b"2")]
    assert (statuses, upstream.bodies) == ([202, 200], [b"2", b"1"])


async def test_hung_calls_block_no_other_and_end_when_their_clients_leave(proxied, upstream):
    proxy = await proxied({"type": "hang", "rate": 1, "path": "/stuck"})
    hung = [asyncio.create_task(proxy.fetch(path="/stuck")) for _ in range(150)]  # A pool has 100 by default.
    await until(lambda: len(proxy.hits) == 150, "the calls to hang")
    assert await proxy.fetch() == (200, upstream.item)
    assert all(call.cancel() for call in hung)
    await until(lambda: len(proxy.calls) == 151, "the hung calls to be recorded")
    assert {(call.status, call.forwarded) for call in proxy.calls[1:]} == {(None, False)}
