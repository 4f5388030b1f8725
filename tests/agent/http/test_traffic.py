"""What passes with no fault, and where it may go."""

import asyncio
import gzip
import json
import signal
import subprocess

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from faultstream.agent.http.messages import MAX_BODY_BYTES
from faultstream.agent.log import read_log
from tests.support.command import FAULTSTREAM, refusal
from tests.support.services import running, until


async def raw(url, target, method="GET", headers="", body=b""):
    """Send a request as it is written, and return the reply's status line, headers and body."""
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
    headers += "" if "Host:" in headers else "Host: 127.0.0.1\r\n"
    headers += f"Content-Length: {len(body)}\r\n" if body else ""
    writer.write(f"{method} {target} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n".encode() + body)
    head, _, content = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    status, *lines = head.decode().split("\r\n")
    return status, sorted(line.lower() for line in lines if not line.startswith("Date:")), content


@pytest.mark.parametrize(
    ("method", "status"), [("GET", 200), ("HEAD", 200), ("POST", 201), ("PUT", 503), ("GET", 304)]
)
async def test_both_sides_see_what_they_would_without_the_proxy(proxied, upstream, method, status):
    async def reply(_):
        headers = [
            ("Set-Cookie", "a=1"),
            ("Set-Cookie", "b=2"),
            ("ETag", '"1"'),
            ("Content-Encoding", "gzip"),
        ]
        body = gzip.compress(b'{ "qty" : 1.50 }', mtime=0)
        return web.Response(status=status, reason="As It Is", headers=headers, body=body)

    upstream.reply = reply
    proxy = await proxied()
    body = b"\xff\x00" if method.startswith("P") else b""
    request = ("/a%2Fb//c?z=%20+&a=1&a", method, "Authorization: Bearer 1\r\nX-A: 1\r\nX-A: 2\r\n", body)
    assert await raw(upstream.url, *request) == await raw(proxy.url, *request)
    await raw(proxy.url, *request)  # The proxy must have kept no cookie.
    direct, *through = [
        (each.method, each.raw_path, [h for h in each.headers.items() if h[0] not in ("Host", "Connection")])
        for each in upstream.requests
    ]
    assert (through, upstream.bodies) == ([direct] * 2, [body] * 3)


@pytest.mark.parametrize("length", [b"Content-Length: 2\r\n", b""], ids=["whole", "streamed"])
async def test_the_proxy_adds_no_server_or_content_type_of_its_own(proxied, upstream, length):
    async def bare(request):
        request.transport.write(b"HTTP/1.1 200 OK\r\n" + length + b"\r\nhi")
        await asyncio.sleep(0 if length else 0.05)
        request.transport.close()
        return web.Response()

    upstream.reply = bare
    proxy = await proxied()
    async with proxy.client.get("/item") as response:
        assert await response.read() == b"hi"
        assert not {"Server", "Content-Type"} & set(response.headers)


async def test_a_client_that_expects_100_continue_gets_it(proxied, upstream):
    proxy = await proxied()
    async with asyncio.timeout(60):
        assert await proxy.fetch("POST", data=b"5", expect100=True) == (200, upstream.item)
    assert upstream.bodies == [b"5"]


async def test_any_other_expectation_is_dropped(proxied, upstream):
    proxy = await proxied()
    assert await proxy.fetch("POST", data=b"5", headers={"Expect": "a-miracle"}) == (200, upstream.item)


async def test_a_compressed_request_is_forwarded_compressed(proxied):
    body = gzip.compress(b"5" * 1000)

    async def echo(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + await reader.readexactly(len(body)))
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        proxy = await proxied(upstreams={"shop": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        async with proxy.client.post("/", data=body, headers={"Content-Encoding": "gzip"}) as response:
            assert await response.read() == body


async def test_hop_by_hop_headers_stop_at_the_proxy(proxied, upstream):
    proxy = await proxied()
    await proxy.fetch(headers={"Connection": "X-Hop", "X-Hop": "1", "Proxy-Authorization": "1", "X-End": "1"})
    assert {"X-Hop", "Proxy-Authorization", "X-End"} & set(upstream.requests[0].headers) == {"X-End"}


@pytest.mark.parametrize(
    ("media_type", "rules"),
    [
        ("text/event-stream", []),
        ("application/json", [{"type": "stale_data", "at_call": 9}]),
        ("text/event-stream", [{"type": "silently_wrong_values", "rate": 1}]),
    ],
)
async def test_each_piece_of_a_stream_arrives_before_the_next_is_sent(proxied, upstream, media_type, rules):
    pieces, received = [b'data: {"n": %d}\n\n' % n for n in range(3)], asyncio.Queue()

    async def reply(request):
        response = web.StreamResponse(headers={"Content-Type": media_type})
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
            await received.get()
        return response

    upstream.reply = reply
    proxy = await proxied(*rules)
    async with asyncio.timeout(60), proxy.client.get("/events") as response:
        for piece in pieces:
            assert await response.content.readexactly(len(piece)) == piece
            received.put_nowait(None)
        assert await response.read() == b""


async def test_a_stream_that_breaks_off_is_not_passed_off_as_whole(proxied, upstream):
    received = asyncio.Event()

    async def reply(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        await received.wait()
        request.transport.close()
        return response

    upstream.reply = reply
    proxy = await proxied()
    async with proxy.client.get("/events") as response:
        received.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    assert proxy.calls[0].status is None


async def test_bodies_too_large_to_edit_pass_whole_both_ways(proxied, upstream):
    body = json.dumps({"confidence": 0.5, "text": "x" * (MAX_BODY_BYTES + 2**20)}).encode()

    async def echo(_):
        return web.Response(body=upstream.bodies[0], content_type="application/json")

    upstream.reply = echo
    proxy = await proxied({"type": "corrupted_confidence", "rate": 1})
    is_whole = (await raw(proxy.url, "/echo", "POST", body=body))[2] == body
    assert is_whole
    assert proxy.calls[0].fault.reason == "the body is a stream, or over 8 MiB"


async def test_an_upstream_that_gives_no_reply_is_a_bad_gateway_and_no_fault(proxied, upstream):
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    upstream.reply = hang_up
    proxy = await proxied({"id": "ack", "type": "partial_write", "at_call": 1})
    assert (await proxy.fetch("POST"))[0] == 502
    assert (proxy.calls[0].forwarded, proxy.engine.never_applied()) == (True, ("ack",))


async def test_the_first_segment_names_one_of_several_upstreams(proxied, upstream, start_upstream):
    stock = await start_upstream()
    proxy = await proxied(upstreams={"billing": upstream.url, "stock": f"{stock.url}/v2"})
    targets = ("/billing/invoices/7?a=1", "/stock/items", "/other/items", "/stock/%2e%2e/admin")
    assert [(await raw(proxy.url, target))[0].split()[1] for target in targets] == [
        "200",
        "200",
        "404",
        "400",
    ]
    assert [each.raw_path for each in upstream.requests + stock.requests] == ["/invoices/7?a=1", "/v2/items"]


@pytest.mark.parametrize("names", [["shop"], ["shop", "stock"]])
async def test_no_request_reaches_a_server_that_is_not_configured(proxied, upstream, start_upstream, names):
    bystander = await start_upstream()
    address = bystander.url.removeprefix("http://")

    async def redirect(_):
        return web.Response(status=307, headers={"Location": bystander.url})

    upstream.reply = redirect
    proxy = await proxied(upstreams=dict.fromkeys(names, upstream.url))
    assert " 400 " in (await raw(proxy.url, f"{bystander.url}/"))[0]
    assert " 400 " in (await raw(proxy.url, address, "CONNECT"))[0]
    for prefix in ("", "/shop"):
        for target in (f"//{address}/", f"/@{address}/", f"/{bystander.url}/", f"/\\{address}/", "/"):
            status, _, _ = await raw(proxy.url, prefix + target, headers=f"Host: {address}\r\n")
            assert status.split()[1] == ("307" if prefix or len(names) == 1 else "404")
    assert bystander.requests == []
    assert {each.host for each in upstream.requests} == {upstream.url.removeprefix("http://")}


async def test_the_command_logs_every_call_without_secrets_and_stops_despite_a_hang(upstream, tmp_path):
    rules = [{"type": "hang", "at_call": 1}, {"id": "idle", "type": "drop", "at_call": 9}]
    config = {"upstream": upstream.url.replace("//", "//me:secret@"), "faults": rules}
    (tmp_path / "faults.json").write_text(json.dumps(config))
    command, output = [*FAULTSTREAM, "agent", "proxy", "--port", 0], tmp_path / "output"
    with running(command, output, cwd=tmp_path, stdout=subprocess.PIPE) as process, process.stdout:
        url = (await asyncio.to_thread(process.stdout.readline)).decode().strip()
        calls = [
            asyncio.create_task(raw(url, "/a?key=secret", "POST", "X: secret\r\n", b"secret")) for _ in "ab"
        ]
        await until(lambda: any(call.done() for call in calls), "the second call to pass the first")
        taken = await asyncio.to_thread(refusal, "agent", "proxy", "--port", URL(url).port, cwd=tmp_path)
        process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(process.wait, 60) == 0
    assert "Address already in use" in taken
    assert sorted(status for status, _, _ in await asyncio.gather(*calls)) == ["", "HTTP/1.1 200 OK"]
    assert upstream.requests[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"
    log = read_log(tmp_path / "faults.jsonl")
    assert ([call.status for call in log.calls], log.end.never_applied) == ([None, 200], ("idle",))
    assert "Never applied: idle" in output.read_text()
    assert "secret" not in output.read_text() + (tmp_path / "faults.jsonl").read_text()


async def test_a_redirect_and_a_cookie_stay_within_their_service(proxied, upstream, start_upstream):
    async def reply(request):
        onward = {"Location": "/v1/stock/item", "Set-Cookie": "session=7; Path=/"}
        return web.Response(status=302, headers=onward) if request.path == "/v1/old" else web.Response()

    upstream.reply, stock = reply, await start_upstream()
    proxy = await proxied(upstreams={"shop": f"{upstream.url}/v1", "stock": stock.url})
    async with aiohttp.ClientSession(proxy.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as client:
        (await client.get("/shop/old", headers={"Authorization": "Bearer for-the-shop"})).release()
        (await client.get("/stock/item")).release()
    redirected, [other] = upstream.requests[-1], stock.requests
    assert (redirected.path, redirected.headers["Cookie"]) == ("/v1/stock/item", "session=7")
    assert not {"Cookie", "Authorization"} & set(other.headers)


async def test_a_guess_at_a_key_cannot_be_tried_against_a_record(proxied):
    one, other = await proxied(), await proxied()
    for proxy in (one, one, other):
        await proxy.fetch(path="/item?key=hunter2")
    await until(lambda: len(one.calls) == 2 and other.calls, "the records")
    first, again, elsewhere = ({call.resource, call.request_hash} for call in (*one.calls, *other.calls))
    assert first == again
    assert not first & elsewhere
