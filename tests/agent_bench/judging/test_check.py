import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent_bench.judging.judge import check_http
from faultstream.clients.http import Endpoint
from tests.support.services import free_port


@pytest.mark.parametrize(
    ("status", "body", "result"),
    [
        (200, b'{"ok": true}', "pass"),
        *((200, body, "pass") for body in (b"true", b"OK\n", b'{"Success": true, "errors": []}', b" ")),
        (200, b'{"status": "ok", "rows": [{"status": "failed"}]}', "pass"),
        *(
            (200, body, "fail")
            for body in (b"false", b"False", b'{"success": false}', b'{"status": "failed"}')
        ),
        *(
            (200, body, "unknown")
            for body in (b'{"rows": 3}', b"fine", b"null", b"0", b"[]", b"{}", b"[true]")
        ),
        (200, b"<html><title>Sign in</title>OK</html>", "unknown"),
        (200, b'{"ok": true, "success": false}', "unknown"),
        (200, b'{"ok": false, "ok": true}', "unknown"),
        (200, b'{"ok": true, "error": "not signed in"}', "unknown"),
        (200, b'{"ok": true, "status": "error"}', "unknown"),
        (200, b'{"ok": true, "checks": [{"passed": false}]}', "unknown"),
        (204, None, "pass"),
        (200, b'{"ok": false}', "fail"),
        (200, '{"ok": false}'.encode("utf-8-sig"), "fail"),
        (200, '{"ok": false}'.encode("utf-16"), "fail"),
        *((status, b"", "fail") for status in (409, 417, 422)),
        *((status, b'{"ok": false}', "unknown") for status in (400, 401, 404, 500, 503)),
        (200, b'{"ok": "false"}', "unknown"),
        (200, b'{"ok": 0}', "unknown"),
        (200, b'{"ok": fal', "unknown"),
    ],
)
async def test_replies(status, body, result):
    async def answer(request):
        return web.Response(status=status, body=body)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        found, detail = await check_http(Endpoint(str(server.make_url("/state"))))
    assert found == result
    assert str(status) in detail


@pytest.mark.parametrize(("location", "result"), [("/login", "unknown"), ("/state/", "pass")])
async def test_a_redirect_must_stay_on_the_page(location, result):
    async def answer(request):
        return (
            web.Response(status=302, headers={"Location": location})
            if request.path == "/state"
            else web.Response()
        )

    async with RawTestServer(answer, host="127.0.0.1") as server:
        assert (await check_http(Endpoint(str(server.make_url("/state")))))[0] == result


async def test_an_unreachable_check_tells_nothing_and_shows_no_secret():
    address = f"127.0.0.1:{free_port()}"
    assert await check_http(Endpoint(f"http://ada:hunter2@{address}/state?key=s3cret")) == (
        "unknown",
        f"http://{address}/state: cannot be reached: Connection refused",
    )
