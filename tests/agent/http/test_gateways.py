"""Upstreams behind a company's proxy, or behind TLS. Every connection is to a server on loopback."""

import asyncio
import os
import ssl
import subprocess

import pytest
from aiohttp.test_utils import RawTestServer
from yarl import URL

from faultstream.agent.http.gateways import gateway_for
from tests.support.services import program

GATEWAY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def no_gateway(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "variables", "is_used"),
    [
        ("https://api.invalid", {"HTTPS_PROXY": GATEWAY}, True),
        ("https://api.invalid", {"https_proxy": "127.0.0.1:3128"}, True),
        ("http://api.invalid", {"ALL_PROXY": GATEWAY}, True),
        ("http://api.invalid", {"HTTPS_PROXY": GATEWAY}, False),
        *(
            (f"http://{host}:81", {"HTTP_PROXY": GATEWAY}, False)
            for host in ("localhost", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0")
        ),
        *(
            (url, {"HTTPS_PROXY": GATEWAY, "NO_PROXY": no_proxy}, is_used)
            for url, no_proxy, is_used in [
                ("https://api.invalid", "*", False),
                ("https://eu.api.invalid", "other.invalid, .API.invalid", False),
                ("https://api.invalid", "api.invalid:443", False),
                ("https://api.invalid", "api.invalid:80,", True),
                ("https://myapi.invalid", "api.invalid", True),
                ("https://192.0.2.7", "192.0.2.0/24", False),
                ("https://192.0.2.7", "192.0.2.70,::1", True),
            ]
        ),
    ],
)
def test_the_environment_chooses_the_gateway(monkeypatch, url, variables, is_used):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert gateway_for(URL(url)) == (URL(GATEWAY) if is_used else None)


@pytest.mark.parametrize("value", ["socks5://me:secret@127.0.0.1:1080", "http://me:secret@127.0.0.1:port"])
def test_another_kind_of_proxy_is_left_out_with_a_warning(monkeypatch, caplog, value):
    monkeypatch.setenv("ALL_PROXY", value)
    assert gateway_for(URL("https://api.invalid")) is None
    assert "not an HTTP proxy" in caplog.text
    assert "secret" not in caplog.text


async def test_a_call_goes_through_the_gateway_with_its_login_and_nothing_from_netrc(
    proxied, upstream, monkeypatch, tmp_path
):
    (tmp_path / "netrc").write_text("default login other password hidden\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", upstream.url.replace("//", "//me:secret@"))
    proxy = await proxied(upstreams={"shop": "http://shop.invalid"})
    assert await proxy.fetch() == (200, upstream.item)
    [request] = upstream.requests
    assert request.raw_path == "http://shop.invalid/item"
    assert request.headers["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    assert "Authorization" not in request.headers


async def test_a_gateway_that_refuses_a_tunnel_is_named_and_the_call_was_not_sent(
    proxied, stack, monkeypatch, caplog
):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    gateway = await stack.enter_async_context(await asyncio.start_server(refuse, "127.0.0.1", 0))
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@127.0.0.1:{gateway.sockets[0].getsockname()[1]}")
    proxy = await proxied(upstreams={"shop": "https://shop.invalid"})
    assert (await proxy.fetch("POST", headers={"Authorization": "Bearer key"}))[0] == 502
    assert asked[0].startswith(b"CONNECT shop.invalid:443 ")
    assert b"Bearer" not in asked[0]
    assert not proxy.calls[0].forwarded
    assert caplog.messages == ["shop: the upstream cannot be reached: the environment's proxy answered 407"]


async def test_a_certificate_that_is_not_trusted_is_named(proxied, stack, upstream, tmp_path, caplog):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    server = RawTestServer(upstream.handle)
    await server.start_server(ssl=context)
    stack.push_async_callback(server.close)
    proxy = await proxied(upstreams={"shop": f"https://127.0.0.1:{server.port}"})
    assert ((await proxy.fetch())[0], upstream.requests) == (502, [])
    assert "its certificate is not trusted; SSL_CERT_FILE" in caplog.text
