"""Whole runs against a server with workers, whose answers are slow or never come."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.support.command import faultstream
from tests.support.services import free_port, listening, program, running, wait_for

pytestmark = pytest.mark.soak

# A master and one worker, which ends when standard input closes.
SERVER = """
import http.server, itertools, os, sys, threading, time
port, delay_s, hanging_of_five = map(float, sys.argv[1:])
turns, hangs_from = itertools.cycle(range(5)), time.time() + 25  # In the fault, and for good.
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        time.sleep(100 if next(turns) < hanging_of_five and time.time() > hangs_from else delay_s)
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024
if not os.fork():
    threading.Thread(target=Server(("127.0.0.1", int(port)), Handler).serve_forever, daemon=True).start()
os.read(0, 1)
"""
FEW_ERRORS = {"name": "few errors", "series": "load_error_ratio", "below": 0.05}
QUICK = {"name": "quick", "series": 'load_latency_ms{quantile="0.99"}', "below": 2500}
WRK2S = filter(None, os.environ.get("FAULTSTREAM_TEST_WRK2", "").split(os.pathsep))
LOADS = [{}, {"generator": "wrk"}, *({"generator": "wrk", "program": path, "rate": 30} for path in WRK2S)]


@pytest.fixture(params=LOADS, ids=lambda load: load.get("program", load.get("generator", "builtin")))
def run(request, tmp_path):
    """Run an experiment, and return the names of the checks that failed."""
    program("wrk")

    def run(fault, *, exits, delay_s=0.02, hanging_of_five=0):
        port, proxy = free_port(), free_port()
        command = [sys.executable, "-c", SERVER, port, delay_s, hanging_of_five]
        with running(command, tmp_path / "log", stdin=subprocess.PIPE) as server, server.stdin:
            wait_for(lambda: listening(port), "the server")
            shop = {"pid": server.pid, "proxy": {"listen": proxy, "upstream": port}}
            document = {
                "target": {"processes": {"shop": shop}},
                "telemetry": {"step": "1s"},
                "load": {"url": f"http://127.0.0.1:{proxy}/"} | request.param,
                "phases": {"warmup": "4s", "baseline": "12s", "fault": "8s", "recovery": "8s"},
                "faults": [fault | {"target": "shop"}],
                "checks": [FEW_ERRORS, QUICK],
            }
            (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
            faultstream("run", tmp_path / "e.yaml", "--out", tmp_path / "out", exits=exits)
        checks = json.loads((tmp_path / "out/verdict.json").read_text())["checks"]
        return {check["name"] for check in checks if check["outcome"] == "fail"}

    return run


def test_requests_of_four_seconds_fail_a_latency_check_and_are_no_errors(run):
    assert run({"kind": "latency", "delay": "4s"}, exits=1) & {"quick", "few errors"} == {"quick"}


def test_a_healthy_service_that_takes_over_two_seconds_passes(run):
    assert not run({"kind": "latency", "delay": "50ms"}, delay_s=2.2, exits=0)


def test_a_pause_of_the_master_stops_the_serving(run):
    assert "quick" in run({"kind": "pause"}, exits=1)


def test_a_service_of_which_two_requests_in_five_hang_fails_both_checks(run):
    assert run({"kind": "latency", "delay": "50ms"}, hanging_of_five=2, exits=1) >= {"quick", "few errors"}
