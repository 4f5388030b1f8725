"""Time the latency that `faultstream agent proxy` adds, beside a bare aiohttp forwarder's in the same run.

    python -m benchmarks.agent_proxy [--requests 1000] [--hung 200]

The upstream, the forwarder and the proxy are a process each, on loopback. One client calls them in turn, in a
shuffled order, so that other work on the machine falls on all alike. It exits 1 if the proxy adds over twice
what the forwarder does.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiohttp import web

WARM_UP = 200
TIME_LIMIT_S = 300
MAX_RATIO = 2
EVENT_STREAM = "text/event-stream"
ITEMS = [{"id": n, "sku": f"item-{n}", "qty": n, "price": 4.5} for n in range(18)]
BODY = json.dumps(ITEMS).encode()
RULES = [
    {"type": "hang", "path": "/stuck", "rate": 1},
    # These count every call, and never fire.
    {"type": "rate_limit", "rate": 0},
    {"type": "stale_data", "at_call": 10**9},
]


def events(*documents: object) -> list[bytes]:
    return [f"data: {json.dumps(document)}\n\n".encode() for document in documents]


class Case(NamedTuple):
    """A request, and how its reply begins: one body, or the pieces of an event stream."""

    method: str
    path: str
    body: bytes | None
    reply: list[bytes]


TEXT = [{"type": "text", "text": BODY.decode()}]
TOOL_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "get", "arguments": {"n": 1}},
}
RESULT = {"jsonrpc": "2.0", "id": 1, "result": {"content": TEXT, "structuredContent": {"result": ITEMS}}}
PROGRESS = {
    "jsonrpc": "2.0",
    "method": "notifications/progress",
    "params": {"progressToken": 1, "progress": 1},
}
PROMPT = {"model": "a-model", "stream": True, "messages": [{"role": "user", "content": TEXT}] * 8}
TOKEN = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "word "}}]}
LONG_PROMPT = PROMPT | {"messages": PROMPT["messages"][:1] * 370}
LONG_TEXT = [{"type": "text", "text": json.dumps(ITEMS * 52)}]
LONG_RESULT = RESULT | {"result": {"content": LONG_TEXT, "structuredContent": {"result": ITEMS * 52}}}
CALL_BODY = json.dumps(TOOL_CALL).encode()
CASES = {
    "GET": Case("GET", "/items?page={}", None, [BODY]),
    "GET, changing": Case("GET", "/changing", None, [BODY.removesuffix(b"]")]),
    "POST": Case("POST", "/items", BODY, [BODY]),
    "MCP call, JSON": Case("POST", "/json/mcp", CALL_BODY, [json.dumps(RESULT).encode()]),
    "MCP call, events": Case("POST", "/mcp", CALL_BODY, events(PROGRESS, RESULT)),
    "MCP call, 110 KB of JSON": Case("POST", "/long/json/mcp", CALL_BODY, [json.dumps(LONG_RESULT).encode()]),
    "MCP call, 110 KB event": Case("POST", "/long/mcp", CALL_BODY, events(PROGRESS, LONG_RESULT)),
    "Model, 50 events": Case("POST", "/chat/completions", json.dumps(PROMPT).encode(), events(*[TOKEN] * 50)),
    "Model, 450 KB prompt": Case(
        "POST", "/chat/completions", json.dumps(LONG_PROMPT).encode(), events(*[TOKEN] * 50)
    ),
}
REPLIES = {case.path.partition("?")[0]: case.reply for case in CASES.values()}


async def serve(upstream: str) -> None:
    """Be the upstream, or the bare forwarder to the one given."""
    reads = itertools.count()
    async with aiohttp.ClientSession(auto_decompress=False) as session:

        async def answer(request: web.BaseRequest) -> web.StreamResponse:
            await request.read()
            if request.path == "/changing":
                return web.json_response([*ITEMS, {"reads": next(reads)}])
            if len(pieces := REPLIES[request.path]) == 1:
                return web.Response(body=pieces[0], content_type="application/json")
            response = web.StreamResponse(headers={"Content-Type": EVENT_STREAM})
            await response.prepare(request)
            for piece in pieces:
                await response.write(piece)
            return response

        async def forward(request: web.BaseRequest) -> web.StreamResponse:
            url, body = upstream + request.raw_path, await request.read() or None
            async with session.request(request.method, url, headers=request.headers, data=body) as reply:
                if reply.content_type != EVENT_STREAM:
                    return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())
                response = web.StreamResponse(status=reply.status, headers=reply.headers)
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
                return response

        runner = web.ServerRunner(web.Server(forward if upstream else answer, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
        await asyncio.sleep(2 * TIME_LIMIT_S)


@contextlib.contextmanager
def started(*arguments: str) -> Iterator[str]:
    """Run a Python module that prints its URL."""
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip() or sys.exit(f"{' '.join(command)}: did not start")
        finally:
            process.terminate()


async def median_ms(session: aiohttp.ClientSession, urls: list[str], case: Case, count: int) -> list[float]:
    """Time each URL until the last byte of its reply."""
    times: dict[str, list[float]] = {url: [] for url in urls}
    order, expected = random.Random(0), b"".join(case.reply)
    for number in range(min(WARM_UP, count) + count):
        for url in order.sample(urls, len(urls)):
            start = time.perf_counter()
            async with session.request(case.method, url + case.path.format(number), data=case.body) as reply:
                if not (await reply.read()).startswith(expected):
                    sys.exit(f"{url}: answered {reply.status}, and not with the upstream's body")
            times[url].append(1000 * (time.perf_counter() - start))
    return [statistics.median(times[url][-count:]) for url in urls]


async def compare(urls: list[str], count: int, hung: int) -> float:
    """Print a row for each case, and return the worst ratio."""
    print("| Calls | Direct | Forwarder adds | Proxy adds | Ratio |\n|---|---|---|---|---|")
    ratios = []
    connector = aiohttp.TCPConnector(limit=0)
    async with asyncio.timeout(TIME_LIMIT_S), aiohttp.ClientSession(connector=connector) as session:
        for name, held in (*((name, 0) for name in CASES), ("GET", hung)):
            calls = [asyncio.ensure_future(session.get(f"{urls[-1]}/stuck")) for _ in range(held)]
            direct, bare, proxy = await median_ms(session, urls, CASES[name], count)
            if not all(call.cancel() for call in calls):
                sys.exit("a hung call ended early")
            ratios.append((proxy - direct) / (bare - direct))
            cells = " | ".join(f"{ms:.3f} ms" for ms in (direct, bare - direct, proxy - direct))
            print(f"| {name}{f', while {held} hang' if held else ''} | {cells} | {ratios[-1]:.2f} |")
    return max(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--hung", type=int, default=200)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve is not None:
        asyncio.run(serve(options.serve))
        return
    with tempfile.TemporaryDirectory() as folder, started(__spec__.name, "--serve=") as upstream:
        config = Path(folder, "faults.json")
        config.write_text(json.dumps({"upstream": upstream, "faults": RULES, "read_tools": ["get"]}))
        flags = f"--config={config}", f"--log={folder}/faults.jsonl", "--port=0"
        with (
            started(__spec__.name, f"--serve={upstream}") as bare,
            started("faultstream", "agent", "proxy", *flags) as proxy,
        ):
            worst = asyncio.run(compare([upstream, bare, proxy], options.requests, options.hung))
    sys.exit(worst > MAX_RATIO)


if __name__ == "__main__":
    main()
