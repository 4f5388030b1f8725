"""One real run against real alerting rules, which is also annotated and uploaded."""

import json

import psutil
import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from faultstream.errors import InputError
from faultstream.experiments.loading import plan_of
from tests.support.command import faultstream, result_files
from tests.support.grafana import TOKEN, grafana_server
from tests.support.s3 import on_disk, s3_bucket, uploaded
from tests.support.services import get, prometheus_server, wait_for

pytestmark = pytest.mark.realtime

DOWN = "max_over_time(shop_paused[10m]) == 1"
RULES = [
    {"alert": "ShopDown", "expr": DOWN, "labels": {"team": "<b>web</b>"}},
    {"alert": "BillingDown", "expr": DOWN, "labels": {"service": "billing", "severity": "page"}},
    {"alert": "ShopNote", "expr": DOWN, "labels": {"severity": "info"}},
    # The pause stays in the range, so this one is pending when the fault ends, and fires afterwards.
    {"alert": "ShopWasDown", "expr": DOWN, "for": "6s"},
    {"alert": "OnlyPending", "expr": DOWN, "for": "1h"},
    {"alert": "Watchdog", "expr": "vector(1)"},
    {"alert": "FaultstreamImpact", "expr": DOWN},
]


@pytest.fixture
def exporter(shop):
    """Tells whether the shop is paused. Its `up` would not do: a busy machine also fails scrapes."""
    registry, process = CollectorRegistry(), psutil.Process(shop.pid)
    Gauge("shop_paused", "", registry=registry).set_function(
        lambda: process.status() == psutil.STATUS_STOPPED
    )
    server, _ = start_http_server(0, "127.0.0.1", registry)
    with server:
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_run_tells_which_rules_fired_and_replays_to_the_same(shop, exporter, tmp_path, monkeypatch):
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "shop", "rules": RULES}]}))
    target = {"job_name": "shop", "static_configs": [{"targets": [exporter]}]}
    monkeypatch.setenv("FAULTSTREAM_GRAFANA_TOKEN", TOKEN)
    out = tmp_path / "out"
    with (
        prometheus_server(tmp_path, [target], config={"rule_files": ["rules.yml"]}) as url,
        grafana_server() as grafana,
        s3_bucket(monkeypatch, tmp_path) as bucket,
    ):
        wait_for(lambda: "shop" in get(f"{url}/api/v1/query?query=shop_paused"), "a scrape")
        document = {
            "target": {"processes": {"shop": {"pid": shop.pid}}},
            "telemetry": {"step": "500ms", "prometheus": url, "queries": {"up": "up"}},
            "phases": {"baseline": "6s", "fault": "3s", "recovery": "10s"},
            "faults": [{"kind": "pause", "target": "shop"}],
            "expect": {"paged_within": "15s"},
        }
        (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
        flags = "--grafana", grafana.url, "--upload", f"s3://{bucket.name}/runs"
        done = faultstream("run", tmp_path / "e.yaml", "--out", out, *flags)
        assert uploaded(bucket, "runs") == on_disk(out)

    [fault] = json.loads((out / "verdict.json").read_text())["faults"]
    pages = {page["rule"]: page for page in fault["paging"]["pages"]}
    assert (list(pages), fault["paging"]["already_firing"]) == (["ShopDown", "ShopWasDown"], ["Watchdog"])
    assert (pages["ShopWasDown"]["during"], pages["ShopWasDown"]["for_s"]) == ("recovery", 6)
    assert {page["rule"]: page["objection"] for page in fault["paging"]["not_counted"]} == {
        "BillingDown": "it is about billing",
        "ShopNote": "its severity is info",
    }
    report = (out / "report.html").read_text()
    for shown in (done.stdout, report):
        assert "in recovery (for: 6s)" in shown
        assert "Not counted, since its severity is info: ShopNote" in shown
        assert "Already firing, so not counted: Watchdog." in shown
    assert "&lt;b&gt;web" in report

    [region] = [each for each in grafana.annotations if "fault" in each["tags"]]
    assert (region["time"], region["timeEnd"]) == (round(fault["start"] * 1000), round(fault["end"] * 1000))
    assert TOKEN not in done.stdout + done.stderr + report

    again = faultstream("replay", out, "--out", tmp_path / "again")
    assert "(ShopDown, ShopWasDown)" in again.stdout
    assert result_files(tmp_path / "again/out") == result_files(out)


def test_a_page_cannot_be_expected_without_a_prometheus(tmp_path):
    document = {
        "target": "sandbox",
        "phases": {"baseline": "20s"},
        "faults": [{"kind": "kill", "target": "storage"}],
        "expect": {"paged_within": "2m"},
    }
    with pytest.raises(InputError, match=r"expect\.paged_within: needs `telemetry\.prometheus`"):
        plan_of(document, tmp_path / "e.yaml")
