import asyncio
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from faultstream.sandbox import CALLS, SERVICES, SandboxError, open_sandbox
from faultstream.series import format_series
from tests.support.services import listening, running, wait_for

pytestmark = pytest.mark.slow

OWNER = """
import asyncio
from faultstream.sandbox import open_sandbox

async def main():
    async with open_sandbox() as sandbox:
        print(sandbox.services["user"].pid_file, flush=True)
        await asyncio.sleep(120)

asyncio.run(main())
"""
HOG = """
import time
ballast = b"x" * 50_000_000
while time.process_time() < 0.3:
    pass
print(flush=True)
time.sleep(120)
"""


@pytest.fixture
async def sandbox():
    async with open_sandbox() as sandbox:
        yield sandbox


async def get(url):
    async with aiohttp.request("GET", url) as response:
        is_json = response.content_type == "application/json"
        return response.status, await (response.json() if is_json else response.text())


async def visit(sandbox, path):
    return await get(sandbox.services["gateway"].url + path)


async def metrics(service):
    families = text_string_to_metric_families((await get(service.metrics_url))[1])
    return {format_series(s.name, s.labels): s.value for family in families for s in family.samples}


def process_of(service):
    return psutil.Process(int(service.pid_file.read_text()))


def wait_until_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(is_gone, processes)), "the processes to end")


async def test_a_post_reaches_followers_and_timelines_are_capped(sandbox):
    for number in range(7):
        await visit(sandbox, f"/compose?user=3&text=post{number}")
    followers = (await visit(sandbox, "/profile?user=3"))[1]["followers"]
    stranger = min(set(range(12)) - {3, *followers})

    newest = [{"author": "user3", "text": f"post{number}"} for number in (6, 5, 4, 3, 2)]
    assert await visit(sandbox, f"/home?user={followers[0]}") == (200, newest)
    assert await visit(sandbox, f"/home?user={stranger}") == (200, [])
    assert (await visit(sandbox, "/home?user=nobody"))[0] == 404


async def test_the_mix_uses_every_call_and_both_ends_count_it(sandbox):
    assert [(await get(url))[0] for url in sandbox.urls] == [200] * 5
    pages = {name: await metrics(service) for name, service in sandbox.services.items()}

    received = dict.fromkeys(SERVICES, 0) | {"gateway": 5}
    for caller, callee in CALLS:
        calls = pages[caller][f'calls_total{{callee="{callee}"}}']
        assert calls == pages[caller][f'call_latency_seconds_count{{callee="{callee}"}}'] > 0
        assert pages[caller][f'call_errors_total{{callee="{callee}"}}'] == 0
        received[callee] += calls
    assert {name: page["requests_total"] for name, page in pages.items()} == received
    assert {page["errors_total"] for page in pages.values()} == {0}


async def test_a_paused_graph_degrades_pages_without_failing_them(sandbox):
    process_of(sandbox.services["graph"]).suspend()

    assert (await visit(sandbox, "/profile"))[1]["followers"] is None
    assert (await visit(sandbox, "/compose"))[1]["delivered"] is False
    gateway = await metrics(sandbox.services["gateway"])
    assert (gateway["errors_total"], gateway['call_errors_total{callee="graph"}']) == (0, 1)
    assert gateway['call_latency_seconds_sum{callee="graph"}'] >= 0.5


async def test_a_killed_service_fails_its_callers_then_returns_empty(sandbox):
    storage = sandbox.services["storage"]
    await visit(sandbox, "/compose?user=0")
    killed = process_of(storage)
    killed.kill()

    assert await visit(sandbox, "/home?user=0") == (502, "timeline failed\n")
    wait_for(lambda: int(storage.pid_file.read_text()) != killed.pid and listening(storage.port), "a restart")
    assert await visit(sandbox, "/home?user=0") == (200, [])
    assert (await metrics(sandbox.services["timeline"]))['call_errors_total{callee="storage"}'] == 1


async def test_usage_is_that_of_the_whole_process_group(sandbox, tmp_path):
    user = sandbox.services["user"]
    before = await metrics(user)
    options = {"process_group": process_of(user).pid, "stdout": subprocess.PIPE}
    with running([sys.executable, "-c", HOG], tmp_path / "log", **options) as hog, hog.stdout:
        hog.stdout.readline()
        during = await metrics(user)
    after = await metrics(user)

    assert during["cpu_seconds_total"] - before["cpu_seconds_total"] > 0.25
    assert after["cpu_seconds_total"] >= during["cpu_seconds_total"]
    assert during["memory_bytes"] - 50e6 > max(before["memory_bytes"], after["memory_bytes"])


async def test_a_proxied_sandbox_calls_through_addresses_that_are_kept_free():
    async def teapot(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\n\r\n")
        called.set()
        writer.close()

    called = asyncio.Event()
    async with open_sandbox(proxied=True) as sandbox:
        services = sandbox.services
        assert len({port for each in services.values() for port in (each.port, each.address)}) == 12
        assert sandbox.urls[0] == f"http://127.0.0.1:{services['gateway'].address}/home"
        async with await asyncio.start_server(teapot, "127.0.0.1", services["timeline"].address):
            assert (await get(f"http://127.0.0.1:{services['gateway'].port}/home"))[0] == 502
        assert called.is_set()


async def test_the_end_of_the_block_removes_everything_even_if_stopped():
    async with open_sandbox() as sandbox:
        processes = [process_of(service) for service in sandbox.services.values()]
        assert all(os.getpgid(each.pid) == each.pid for each in processes)
        assert {os.getsid(each.pid) for each in processes} == {os.getsid(0)}
        member = subprocess.Popen(["sleep", "120"], process_group=processes[0].pid)
        processes[0].suspend()

    assert not any(process.is_running() for process in processes)
    assert member.wait(timeout=60) == -signal.SIGKILL
    assert not sandbox.services["user"].pid_file.parent.exists()


def test_killing_the_owner_removes_everything_even_if_stopped(tmp_path):
    with running([sys.executable, "-c", OWNER], tmp_path / "log") as owner:
        pid_file = Path(wait_for((tmp_path / "log").read_text, "the sandbox").strip())
        processes = psutil.Process(owner.pid).children(recursive=True)
        os.kill(int(pid_file.read_text()), signal.SIGSTOP)

    assert len(processes) == len(SERVICES) + 1
    wait_until_gone(processes)
    assert not pid_file.parent.exists()


async def test_services_do_not_outlive_their_supervisor(sandbox):
    processes = [process_of(service) for service in sandbox.services.values()]
    processes[0].parent().kill()

    wait_until_gone(processes)
    with pytest.raises(aiohttp.ClientConnectorError):
        await visit(sandbox, "/home")


async def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SandboxError, match=f"port {port}: Address already in use"):
            await open_sandbox(first_port=port).__aenter__()
