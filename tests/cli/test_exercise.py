"""Real runs in which the fault meets no request, or the service never comes back."""

import json
import sys

import pytest
import yaml

from tests.support.command import faultstream
from tests.support.services import ROOT, free_port, listening, running, wait_for

pytestmark = pytest.mark.realtime

# It serves whether or not the shop answers in time, and has no metrics.
FRONT = """
import http.server, socket, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with socket.socket() as shop:
            shop.setblocking(False)
            shop.connect_ex(("127.0.0.1", int(sys.argv[2])))
        self.send_response(200)
        self.end_headers()
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
SERVED = [{"series": "load_error_ratio", "below": "5%"}]


def run(folder, shop, kind, exits, scrape=False, **sections):
    document = {
        "target": {"processes": {"shop": {"pid": shop.pid}}},
        "telemetry": {"step": "500ms", "scrape": {"shop": shop.address} if scrape else {}},
        # On a busy machine the load generator needs this warmup to start before the baseline does.
        "phases": {"warmup": "4s", "baseline": "6s", "fault": "3s", "recovery": "3s"},
        "faults": [{"kind": kind, "target": "shop"}],
    }
    (folder / "e.yaml").write_text(yaml.safe_dump(document | sections))
    faultstream("run", folder / "e.yaml", "--out", folder / "out", exits=exits)
    return json.loads((folder / "out/verdict.json").read_text())


@pytest.fixture
def serve(tmp_path, request):
    """Start a server on a free port, which is its first argument, and return the load to put on it."""

    def start(*command, more=()):
        port = free_port()
        server = running([sys.executable, *command, port, *more], tmp_path / "other.log")
        server.__enter__()
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        wait_for(lambda: listening(port), "the server")
        return {"url": f"http://127.0.0.1:{port}/", "rate": 20, "timeout": "5s"}

    return start


def test_with_no_checks_a_service_that_stays_dead_fails_although_it_was_noticed(shop, tmp_path):
    verdict = run(tmp_path, shop, "kill", exits=1, load={"url": f"http://{shop.address}/"})
    assert verdict["faults"][0]["detected"]
    assert verdict["reasons"][0].startswith("what was up is not up again")


def test_a_fault_beside_the_load_proves_nothing(shop, serve, tmp_path):
    elsewhere = serve(ROOT / "tests/support/shop.py")

    verdict = run(tmp_path, shop, "pause", exits=3, scrape=True, load=elsewhere, checks=SERVED)

    [reason] = verdict["reasons"]
    assert 'met a request: shop_requests:rate{service="shop"} stayed at 0' in reason
    assert "stayed at 0" in (tmp_path / "out/report.html").read_text()


def test_a_fault_that_its_callers_shrug_off_passes_by_their_connections(shop, serve, tmp_path):
    front = serve("-c", FRONT, more=[shop.address.partition(":")[2]])
    [fault] = run(tmp_path, shop, "pause", exits=0, load=front, checks=SERVED)["faults"]
    assert fault["exercised"]
