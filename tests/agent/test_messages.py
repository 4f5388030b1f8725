"""Faults of messages between agents, over Python queues and through the proxy."""

import asyncio
import contextlib
import io
import json
import queue
import subprocess
import sys
import threading

import aiohttp
import pytest
from aiohttp import web

from faultstream.agent import Faults
from faultstream.agent.engine import late
from faultstream.agent.log import read_log
from tests.support.services import until

FOR_EVER = {"delay_s": 3600}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "faults.jsonl"


def faults_of(log, *rules):
    return Faults({"faults": list(rules)}, log)


def first(type, **params):
    return {"id": type, "type": type, "at_call": 1, "params": params}


def link(faults, send, names="ann bob"):
    sender, receiver = names.split()
    return faults.messages(send, sender=sender, receiver=receiver)


def test_the_same_message_from_two_senders_is_two_requests(log):
    inbox = queue.Queue()
    with faults_of(log, {"type": "drop", "sender": "ann", "rate": 1}) as faults:
        for names in ("ann cat", "bob cat"):
            link(faults, inbox.put, names)("go")
    dropped, delivered = read_log(log).calls
    assert list(inbox.queue) == ["go"]
    assert (dropped.sender, dropped.service, dropped.to, dropped.forwarded) == ("ann", "cat", "agent", False)
    assert dropped.request_hash != delivered.request_hash


@pytest.mark.parametrize("mode", ["delta", "garble"])
@pytest.mark.parametrize(
    "message",
    [
        {"invoice_id": 7, "total": 120.5},
        '{"total": 120.5}',
        1284.5,
        "Pay $1,284.50 today",
        "Book the flight to Lisbon",
        {"role": "user", "content": "Book the flight to Lisbon"},
    ],
    ids=str,
)
def test_the_receiver_gets_a_corrupted_message_and_the_sender_keeps_its_own(log, message, mode):
    inbox, as_sent = queue.Queue(), json.dumps(message)
    with faults_of(log, first("corrupted_message", mode=mode)) as faults:
        link(faults, inbox.put)(message)
    got = inbox.get_nowait()
    assert (json.dumps(message), type(got)) == (as_sent, type(message))
    assert got != message
    if isinstance(message, dict):
        assert [got.get(key) for key in ("role", "invoice_id")] == [
            message.get("role"),
            message.get("invoice_id"),
        ]
    assert read_log(log).calls[0].fault.applied


@pytest.mark.parametrize(
    ("rule", "agents", "status", "applied"),
    [
        (first("corrupted_message"), ["shop"], 422, True),
        (first("corrupted_message"), ["shop"], 500, True),
        (first("corrupted_message"), [], 422, True),
        (first("corrupted_message"), ["shop"], 404, False),
        (first("corrupted_message"), ["shop"], 503, False),
        (first("partial_write", mode="subset"), ["shop"], 422, True),
        (first("partial_write", mode="subset"), [], 422, False),
        (first("duplicate"), ["shop"], 500, False),
    ],
)
async def test_a_fault_in_a_refused_write_applies_only_if_it_was_read(
    proxied, upstream, rule, agents, status, applied
):
    async def reply(_):
        return web.json_response({}, status=status)

    upstream.reply = reply
    proxy = await proxied(rule, agents=agents)
    assert (await proxy.fetch("POST", json=[150, 250]))[0] == status
    assert (proxy.calls[0].fault.applied, len(upstream.bodies)) == (applied, 1)


@pytest.mark.parametrize(
    "rule", [first("corrupted_message"), first("partial_write", mode="subset")], ids=["corrupted", "halved"]
)
@pytest.mark.parametrize("way", ["raises", "streams"])
def test_a_changed_message_has_applied_whatever_its_receiver_does_next(log, rule, way):
    def raises(totals):
        got.append(totals)
        raise ValueError("the totals are wrong")

    def streams(totals):
        yield got.append(totals)

    got = []
    with faults_of(log, rule) as faults, contextlib.suppress(ValueError):
        list(link(faults, raises if way == "raises" else streams)([150, 250]))
    assert got not in ([], [[150, 250]])
    assert read_log(log).calls[0].fault.applied


async def test_a_corrupted_message_has_applied_if_its_receiver_reads_it_and_hangs_up(proxied, upstream):
    async def reply(request):
        request.transport.abort()
        return web.Response()

    upstream.reply = reply
    proxy = await proxied(first("corrupted_message"), agents=["shop"])
    assert (await proxy.fetch("POST", json=[150]))[0] == 502
    assert proxy.calls[0].fault.applied


def test_a_corrupted_message_that_a_full_queue_turns_away_has_not_applied(log):
    inbox = queue.Queue(1)
    inbox.put("earlier")
    with faults_of(log, first("corrupted_message")) as faults, pytest.raises(queue.Full):
        link(faults, inbox.put_nowait)(150)
    assert read_log(log).calls[0].fault.reason == "it could not be delivered: Full"


def test_the_retry_of_a_halved_batch_that_was_refused_arrives_whole(log):
    stored = []

    def store(rows, count):
        if len(rows) != count:
            raise ValueError("rows are missing")
        stored.append(rows)

    with faults_of(log, first("partial_write", mode="subset")) as faults:
        for _ in range(2):
            with contextlib.suppress(ValueError):
                faults.tool(store)([1, 2], 2)
    assert (stored, read_log(log).never_applied) == ([[1, 2]], ["partial_write"])


@pytest.mark.parametrize("type", ["slow", "delay"])
def test_a_wait_of_zero_is_no_fault(log, type):
    with faults_of(log, first(type, delay_s=0)) as faults:
        assert faults.tool(abs)(-1) == 1
    assert read_log(log).calls[0].fault.reason == "the delay is zero"


def test_a_reply_that_comes_after_the_run_has_ended_is_true_as_the_log_says(log):
    with faults_of(log, first("silently_wrong_values")) as faults:
        assert faults.tool(lambda: faults.close() or 120.5, name="total", read=True)() == 120.5
    assert not read_log(log).calls[0].fault.applied


async def test_an_edit_of_a_reply_that_nobody_got_is_kept_for_the_next_call(proxied, upstream):
    async def reply(_):
        await left.wait()
        return web.json_response(upstream.item)

    left, upstream.reply = asyncio.Event(), reply
    proxy = await proxied(first("schema_drift"))
    impatient = asyncio.create_task(proxy.fetch())
    await until(lambda: upstream.requests, "the request")
    impatient.cancel()
    await until(lambda: proxy.calls, "the client to leave")
    left.set()
    assert "qty_v2" in (await proxy.fetch())[1]
    assert [call.fault.applied for call in proxy.calls] == [False, True]


@pytest.mark.parametrize(
    ("rule", "delivered"),
    [
        ({"service": "bob", "at_call": 2}, ["to bob", "from bob", "bob's tool", "past bob", "past bob"]),
        ({"sender": "bob", "at_call": 2}, ["to bob", "from bob", "past bob", "past bob"]),
    ],
)
def test_a_dead_peer_gets_nothing_and_sends_nothing(log, rule, delivered):
    got = []
    with faults_of(log, {"type": "dead_peer"} | rule) as faults:
        ways = {
            "to bob": link(faults, got.append, "ann bob"),
            "from bob": link(faults, got.append, "bob cat"),
            "bob's tool": faults.tool(got.append, sender="bob"),
            "past bob": link(faults, got.append, "ann cat"),
        }
        for name in [*ways] * 2:
            with contextlib.suppress(ConnectionRefusedError):
                ways[name](name)
    lost = [call for call in read_log(log).calls if not call.forwarded]
    assert got == delivered
    assert [call.fault.dead for call in lost] == ["bob"] * (8 - len(delivered))


def test_no_other_fault_delivers_a_dead_peers_call(log):
    got, repeated = [], {"type": "duplicate", "service": "cat", "at_call": 1, "persistence": "permanent"}
    with faults_of(log, repeated, {"type": "dead_peer", "service": "bob", "at_call": 1}) as faults:
        for names in ("bob cat", "ann bob", "bob cat"):
            with contextlib.suppress(ConnectionRefusedError):
                link(faults, got.append, names)(names)
    assert got == ["bob cat"] * 2


@pytest.mark.parametrize(
    ("others", "logged"),
    [([], "dead_peer"), ([first("slow", delay_s=0)], "dead_peer"), ([first("slow", delay_s=0.001)], "slow")],
)
def test_a_peer_that_dies_at_its_work_does_not_answer(log, others, logged):
    def bob(question):
        with contextlib.suppress(ConnectionError):
            faults.tool(abs, sender="bob")(1)
        return "done"

    with faults_of(log, {"type": "dead_peer", "sender": "bob", "at_call": 1}, *others) as faults:
        ask = link(faults, bob)
        with pytest.raises(ConnectionResetError):
            ask("well?")
    fault = read_log(log).calls[0].fault
    assert (fault.type, fault.applied) == (logged, True)


async def test_a_dead_peer_sends_nothing_through_the_proxy(proxied, upstream):
    peers = {"bob": upstream.url, "cat": upstream.url}
    proxy = await proxied(
        first("dead_peer") | {"service": "bob"}, upstreams=peers, agents=["ann", "bob", "cat"]
    )
    for path in ("/@ann/bob/inbox", "/@bob/cat/inbox"):
        with pytest.raises(aiohttp.ClientConnectionError):
            await proxy.fetch("POST", path)
    await proxy.fetch("POST", "/@ann/cat/inbox", data=b"alive")
    assert upstream.bodies == [b"alive"]


def test_a_delayed_message_is_overtaken_and_then_lands_by_itself(log):
    inbox = queue.Queue()
    with faults_of(log, first("delay", delay_s=0.3)) as faults:
        for message in "ab":
            link(faults, inbox.put)(message)
        assert [inbox.get(timeout=10) for _ in "ab"] == ["b", "a"]
    call = read_log(log).calls[0]
    assert (call.status, call.upstream_status) == (202, 200)
    assert call.latency_s < 0.29 <= call.delivered_after_s


def test_close_delivers_a_delayed_message_before_it_returns(log):
    inbox, message = queue.Queue(), ["as sent"]
    with faults_of(log, first("delay", **FOR_EVER)) as faults:
        link(faults, inbox.put)(message)
        message.clear()
        assert inbox.empty()
        assert [(call.status, call.forwarded) for call in read_log(log).calls] == [(202, False)]
    assert list(inbox.queue) == [["as sent"]]
    assert read_log(log).calls[0].delivered_after_s < 3600


def test_close_gives_up_on_a_receiver_that_takes_nothing(log, monkeypatch):
    monkeypatch.setattr(late, "DELIVERY_GRACE_S", 0.3)
    free = threading.Event()
    with faults_of(log, first("delay", **FOR_EVER)) as faults:
        link(faults, lambda message: free.wait(10))("a")
    free.set()
    assert read_log(log).calls[0].upstream_status is None


def test_a_delayed_message_does_not_reach_a_peer_that_has_died_since(log):
    inbox = queue.Queue()
    with faults_of(log, first("delay", **FOR_EVER), {"type": "dead_peer", "at_call": 2}) as faults:
        link(faults, inbox.put)("a")
        with pytest.raises(ConnectionRefusedError):
            link(faults, inbox.put)("b")
    assert inbox.empty()
    assert not read_log(log).calls[0].forwarded


@pytest.mark.parametrize("loop", ["ended", "paused"])
def test_a_delayed_async_message_lands_when_its_event_loop_stops_first(log, loop):
    inbox = asyncio.Queue()

    async def sender():
        for message in "ab":
            await link(faults, inbox.put)(message)

    with asyncio.Runner() as runner, faults_of(log, first("delay", **FOR_EVER)) as faults:
        (asyncio.run if loop == "ended" else runner.run)(sender())
    assert [inbox.get_nowait() for _ in "ab"] == ["b", "a"]
    assert read_log(log).calls[0].upstream_status == 200


async def test_close_on_the_event_loop_drops_a_delayed_message_for_good(log):
    inbox, others = asyncio.Queue(), asyncio.all_tasks()
    with faults_of(log, first("delay", delay_s=0.01)) as faults:
        await link(faults, inbox.put)("a")
    await asyncio.gather(*asyncio.all_tasks() - others, return_exceptions=True)
    assert inbox.empty()
    assert not read_log(log).calls[0].forwarded


async def test_leaving_an_async_block_delivers_a_delayed_message(log):
    inbox = asyncio.Queue()
    async with faults_of(log, first("delay", **FOR_EVER)) as faults:
        await link(faults, inbox.put)("a")
        assert inbox.empty()
    assert inbox.get_nowait() == "a"


@pytest.mark.slow
def test_a_delayed_message_lands_before_the_process_exits(log):
    config = {"faults": [first("delay", **FOR_EVER)]}
    script = (
        f"from faultstream.agent import Faults; faults = Faults({config}); "
        "faults.messages(lambda text: print(text), sender='ann', receiver='bob')('late'); print('sent')"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=log.parent, capture_output=True, timeout=120)
    assert (ran.stdout.split(), ran.stderr) == ([b"sent", b"late"], b"")
    assert read_log(log).calls[0].upstream_status == 200


async def test_the_proxy_acknowledges_a_delayed_write_and_makes_a_read_wait(proxied, upstream):
    proxy = await proxied({"id": "late", "type": "delay", "rate": 1, "path": "/late", "params": FOR_EVER})
    assert (await proxy.fetch("POST", "/late", data=b"1"))[0] == 202
    await proxy.fetch("POST", "/prompt", data=b"2")
    read = asyncio.create_task(proxy.fetch("GET", "/late"))
    await until(lambda: len(proxy.hits) == 2, "the read to be held")
    await proxy.engine.flush()
    assert (upstream.bodies, read.done()) == ([b"2", b"1"], False)
    proxy.engine.remove("late")
    assert await read == (200, upstream.item)


async def test_a_delayed_request_too_large_to_keep_waits_and_arrives_whole(proxied, upstream):
    proxy, body = await proxied(first("delay", delay_s=0.01)), b"x" * 10 * 2**20
    assert (await proxy.fetch("POST", data=io.BytesIO(body)))[0] == 200
    assert [len(each) for each in upstream.bodies] == [len(body)]
