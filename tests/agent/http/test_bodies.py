"""Compressed bodies, text in its own charset, event streams, and caches."""

import asyncio
import codecs
import gzip
import json
import tracemalloc
import zlib

import brotli
import pytest
import zstandard
from aiohttp import web
from multidict import CIMultiDict

from faultstream.agent.effects import NoEffect
from faultstream.agent.http import channel
from faultstream.agent.http.events import Event, EventReader
from faultstream.agent.http.messages import MAX_BODY_BYTES, HttpMessage

WRONG = {"type": "silently_wrong_values", "rate": 1}


def in_halves(pack):
    return lambda data: pack(data[: len(data) // 2]) + pack(data[len(data) // 2 :])


def quick_brotli(data):
    return brotli.compress(data, quality=1)


CODINGS = {
    "gzip": ("gzip", gzip.compress),
    "gzip members": ("GZIP", in_halves(gzip.compress)),
    "deflate": ("deflate", zlib.compress),
    "raw deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    "zstd": ("zstd", zstandard.compress),
    "zstd frames": ("zstd", in_halves(zstandard.compress)),
    "br": ("br", quick_brotli),
    "stacked": ("gzip, identity, br", lambda data: quick_brotli(gzip.compress(data))),
}
each_coding = pytest.mark.parametrize(("encoding", "pack"), CODINGS.values(), ids=CODINGS)


def message(body=b"", encoding="identity"):
    return HttpMessage(CIMultiDict({"Content-Encoding": encoding}), body)


def answer(upstream, body, **headers):
    async def reply(request):
        response = web.StreamResponse(
            headers={name.replace("_", "-"): value for name, value in headers.items()}
        )
        await response.prepare(request)
        for part in (body[:3], body[3:]):
            await response.write(part)
            await asyncio.sleep(0.002)
        return response

    upstream.reply = reply


@each_coding
async def test_wrong_values_reach_a_reply_in_any_coding(proxied, upstream, encoding, pack):
    answer(upstream, pack(b'{"qty": 100}'), Content_Type="application/json", Content_Encoding=encoding)
    proxy = await proxied(WRONG)
    assert 5 <= abs((await proxy.fetch())[1]["qty"] - 100) <= 10


@each_coding
def test_a_long_body_is_unpacked_whole_and_a_cut_one_is_refused(encoding, pack):
    body = b"0123456789" * 200_000
    is_whole = message(pack(body), encoding).content() == body
    assert is_whole
    with pytest.raises(NoEffect, match="cannot be unpacked"):
        message(pack(body)[:-3], encoding).content()


@pytest.mark.parametrize("coding", ["gzip", "zstd", "br"])
def test_a_body_that_unpacks_to_far_more_than_the_limit_is_not_unpacked_whole(coding):
    packed = message(CODINGS[coding][1](bytes(6 * MAX_BODY_BYTES)), coding)
    tracemalloc.start()
    try:
        with pytest.raises(NoEffect, match="over 8 MiB"):
            packed.content()
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_BODY_BYTES
    finally:
        tracemalloc.stop()


@each_coding
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_however_the_stream_is_cut_into_chunks(encoding, pack, end):
    stream = "\ufeffevent: a\nid: 1\ndata: é\ndata:2\n\n: ping\n\ndata: 3\n\ndata: cut".encode().replace(
        b"\n", end
    )
    packed = pack(stream)
    for size in (1, 2, 7, len(packed)):
        reader = EventReader(message(encoding=encoding))
        chunks = (packed[start : start + size] for start in range(0, len(packed), size))
        events = [*(event for chunk in chunks for event in reader.feed(chunk)), *reader.finish()]
        fields = [(event.name, event.id, event.data) for event in events]
        assert fields == [("a", "1", "é\n2"), ("", None, ""), ("", None, "3"), ("", None, "")]
        assert b"".join(event.raw for event in events) == stream


def test_an_event_over_the_limit_passes_in_pieces_that_hold_no_data():
    reader, chunks = EventReader(message()), [b"data: " + bytes(MAX_BODY_BYTES), b"\ndata: 1\n\ndata: 2\n\n"]
    events = [event for chunk in chunks for event in reader.feed(chunk)]
    assert [event.data for event in events] == ["", "", "2"]
    assert sum(len(event.raw) for event in events) == sum(map(len, chunks))


def test_an_event_is_written_as_it_is_read():
    assert Event.parse(Event.of("a\nb", "note").raw) == Event(
        b"event: note\ndata: a\ndata: b\n\n", "note", "a\nb"
    )


@pytest.mark.parametrize(
    ("content_type", "text", "charset", "mark"),
    [
        ("text/plain", "Café owes you {} dollars.", "utf-8", b""),
        ("text/plain", "Café owes you {} dollars.", "latin-1", b""),
        ("text/plain; charset=utf-16", "Café owes you {} dollars.", "utf-16-be", codecs.BOM_UTF16_BE),
        ("text/html", '<meta charset="shift_jis"><p>合計 {} 円</p>', "shift_jis", b""),
        ('text/csv; charset="cp1251"', "щи,qty\r\nщи,{}\r\n", "cp1251", b""),
        ("application/xml", '<?xml version="1.0" encoding="koi8-r"?><щи><qty>{}</qty></щи>', "koi8-r", b""),
        ("text/xml", '<?xml version="1.0" encoding="utf-16"?><qty>{}</qty> ', "utf-8", b""),
        ("text/plain; charset=UTF-16", "It costs {} dollars.", "utf-16-le", b""),
        ("application/x-ndjson", '{{"name": "é"}}\n{{"qty": {}}}\n', "utf-8", b""),
        ("application/json", '{{"name": "é", "qty": {}}}', "utf-8", codecs.BOM_UTF8),
    ],
)
async def test_text_with_no_length_is_edited_in_its_own_charset(
    proxied, upstream, content_type, text, charset, mark
):
    answer(upstream, mark + text.format(500).encode(charset), Content_Type=content_type)
    proxy = await proxied(WRONG)
    async with proxy.client.get("/item") as response:
        body = await response.read()
    assert body in [mark + text.format(qty).encode(charset) for qty in range(450, 551) if qty != 500]


async def test_a_text_feed_that_does_not_end_passes_whole(proxied, upstream, monkeypatch):
    received = asyncio.Event()

    async def feed(request):
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        await response.write(b'{"qty": 1}\n')
        await received.wait()
        await response.write(b'{"qty": 2}\n')
        return response

    upstream.reply = feed
    monkeypatch.setattr(channel, "TEXT_WAIT_S", 0.05)
    proxy = await proxied(WRONG)
    async with asyncio.timeout(60), proxy.client.get("/feed") as response:
        received.set()
        assert await response.read() == b'{"qty": 1}\n{"qty": 2}\n'
    assert not proxy.calls[0].fault.applied


@pytest.mark.parametrize("type", ["silently_wrong_values", "stale_data"])
async def test_a_client_with_a_cache_gets_the_fault_and_no_validator_for_it(proxied, upstream, type):
    async def reply(request):
        tag = {"ETag": f'"{upstream.item["qty"]}"'}
        if request.headers.get("If-None-Match") == tag["ETag"]:
            return web.Response(status=304, headers=tag)
        return web.json_response(upstream.item, headers=tag)

    upstream.reply, seen = reply, []
    proxy = await proxied({"type": type, "at_call": 3})
    for upstream.item in ({"qty": 1}, {"qty": 100}, {"qty": 100}, {"qty": 100}):
        async with proxy.client.get("/item", headers={"If-None-Match": '"100"'}) as response:
            seen.append((response.status, "ETag" in response.headers, await response.read()))
    assert [each[:2] for each in seen] == [(200, True), (304, True), (200, False), (304, True)]
    assert json.loads(seen[2][2])["qty"] != 100


async def test_a_stale_json_rpc_reply_answers_the_current_request(proxied, upstream):
    proxy = await proxied({"type": "stale_data", "at_call": 2})
    for number in (1, 2):
        upstream.item = {"jsonrpc": "2.0", "id": number, "result": {"qty": number}}
        _, reply = await proxy.fetch()
    assert reply == {"jsonrpc": "2.0", "id": 2, "result": {"qty": 1}}
