"""Time one step of the Prometheus producer on a real Prometheus, beside a plain request of the same query.

    python -m benchmarks.prometheus_step [--series 100000] [--steps 8]

Needs `prometheus` on the PATH. It scrapes a page that this process serves, on which pods come and go.
"""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import psutil

from benchmarks.usage import peak_mb
from faultstream.events import Frame
from faultstream.producers.base import TickGrid
from faultstream.producers.prometheus.producer import SETTLE_S, PrometheusProducer
from faultstream.producers.prometheus.queries import Query

STEP_S, SCRAPE_S = 5, 15
QUERY = "rate(requests_total[1m])"
SERIES_A_POD = 10
STARTUP_S = 180


@dataclass(frozen=True)
class Step:
    wall_s: float
    cpu_s: float
    series: int


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def cpu_s(self) -> float:
        times = psutil.Process(self.pid).cpu_times()
        return float(times.user + times.system)


Side = Callable[[str, int], list[Step]]


def page(series: int, scrape: int) -> bytes:
    """One pod in a hundred is new at each scrape."""
    return "".join(
        f'requests_total{{namespace="shop",container="server",route="/api/{route}",'
        f'pod="shop{pod // 5}-7b5f9c6d4-{pod % 5}x{(pod + scrape) // 100}"}} {scrape * (pod + route + 1)}\n'
        for pod in range(series // SERIES_A_POD)
        for route in range(SERIES_A_POD)
    ).encode()


@contextlib.contextmanager
def target(series: int) -> Iterator[int]:
    began = time.monotonic()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = page(series, round((time.monotonic() - began) / SCRAPE_S))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def prometheus(folder: Path, target_port: int) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {"job_name": "pods", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = {"global": {"scrape_interval": f"{SCRAPE_S}s"}, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            yield Server(f"http://{address}", process.pid)
        finally:
            process.kill()


def ask(url: str, query: str, tick: float) -> int:
    parameters = urlencode({"query": query, "start": tick, "end": tick, "step": STEP_S})
    with urlopen(f"{url}/api/v1/query_range?{parameters}", timeout=60) as reply:
        return len(json.loads(reply.read())["data"]["result"])


def wait_for_rates(url: str) -> None:
    for _ in range(STARTUP_S // 2):
        with contextlib.suppress(OSError):
            if ask(url, f"count({QUERY})", round(time.time())):
                return
        time.sleep(2)
    sys.exit(f"Prometheus had no rates after {STARTUP_S} s")


def plain(url: str, count: int) -> list[Step]:
    steps = []
    ticks = TickGrid(time.time(), STEP_S).ticks()
    for _ in range(count):
        tick = next(ticks)
        time.sleep(max(0, tick + SETTLE_S - time.time()))
        cpu_s = time.process_time()
        series = ask(url, QUERY, tick)
        steps.append(Step(time.time() - tick - SETTLE_S, time.process_time() - cpu_s, series))
    return steps


def producer(url: str, count: int) -> list[Step]:
    async def poll() -> list[Step]:
        steps: list[Step] = []
        events = PrometheusProducer(url, [Query("requests", QUERY)]).events(
            "run", TickGrid(time.time(), STEP_S)
        )
        cpu_s, series = time.process_time(), 0
        async with contextlib.aclosing(events):
            while len(steps) < count:
                frame = await anext(events)
                assert isinstance(frame, Frame)
                series += len(frame.series)
                if frame.part == frame.parts - 1:
                    steps.append(
                        Step(time.time() - frame.time - SETTLE_S, time.process_time() - cpu_s, series)
                    )
                    cpu_s, series = time.process_time(), 0
        return steps

    return asyncio.run(poll())


def trial(side: Side, url: str, count: int) -> tuple[list[Step], float]:
    before_mb = peak_mb()
    return side(url, count), peak_mb() - before_mb


def measure(side: Side, server: Server, count: int) -> list[float]:
    """Run a side in a fresh process, and print its row."""
    before_s = server.cpu_s()
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        steps, memory_mb = pool.submit(trial, side, server.url, count).result()
    server_s = (server.cpu_s() - before_s) / count
    walls_s = [step.wall_s for step in steps]
    wall_s, cpu_s = statistics.median(walls_s), statistics.median(step.cpu_s for step in steps)
    series = statistics.median_low(step.series for step in steps)
    print(
        f"| {side.__name__} | {series:,} | {wall_s:.2f} s | {max(walls_s):.2f} s | {cpu_s:.2f} s "
        f"| {memory_mb:.0f} MB | {server_s:.2f} s |",
        flush=True,
    )
    return [wall_s, max(walls_s), cpu_s, memory_mb, server_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        target(arguments.series) as port,
        prometheus(Path(folder), port) as server,
    ):
        wait_for_rates(server.url)
        print("| | Series | Median step | Slowest step | CPU time a step | Memory | The server's CPU |")
        print("|---" * 7 + "|")
        ours, theirs = (measure(side, server, arguments.steps) for side in (producer, plain))
    ratios = (f"{one / other:.2f}" if other else "" for one, other in zip(ours, theirs, strict=True))
    print(f"| Ratio | | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
