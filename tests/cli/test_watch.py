import csv
import json
import re
import signal
import time

import pytest

from faultstream.events import Gap, Rebaseline
from faultstream.runs.recording import Recording
from faultstream.streams.kafka.broker import Broker
from tests.support import slow_detector
from tests.support.command import FAULTSTREAM, faultstream, fresh_prefix, refusal, result_files
from tests.support.runs import only
from tests.support.services import (
    free_port,
    get,
    program,
    prometheus_server,
    running,
    wait_for,
)
from tests.support.workers import records, standing_worker

QUERIES = """
up: up
requests_per_s: irate(shop_requests_total[3s])
"""


def scraping(shop):
    return [{"job_name": "shop", "static_configs": [{"targets": [shop.address]}]}]


def await_target(prometheus):
    wait_for(lambda: '"job":"shop"' in get(f"{prometheus}/api/v1/query?query=irate(up[3s])"), "two scrapes")


def rows(out):
    with (out / "scores.csv").open() as file:
        return list(csv.reader(file))[1:]


@pytest.mark.realtime
async def test_harm_to_a_process_under_load_becomes_an_alert_through_kafka(shop, kafka, tmp_path):
    broker, out = Broker(address=kafka, prefix=fresh_prefix()), tmp_path / "live"
    (tmp_path / "queries.yaml").write_text(QUERIES)
    with (
        prometheus_server(tmp_path, scraping(shop)) as prometheus,
        standing_worker(broker, tmp_path) as worker,
    ):
        await_target(prometheus)
        command = [
            *(*FAULTSTREAM, "watch", "--prometheus", prometheus, "--queries", tmp_path / "queries.yaml"),
            *("--load", f"http://{shop.address}/", "--load-program", program("wrk"), "--load-connections", 4),
            *("--step", "1s", "--baseline", "30s", "--duration", "150s", "--out", out),
            *("--kafka", kafka, "--topic-prefix", broker.prefix, "--standing-workers"),
        ]
        with running(command, tmp_path / "watch.log") as watch:
            quiet = r'state="ready"} 1.0.*faultstream_alert_open{[^}]*} 0.0'
            wait_for(lambda: re.search(quiet, get(worker.url), re.DOTALL), "a quiet, ready detector", 90)
            harmed = time.time()
            shop.send_signal(signal.SIGSTOP)
            wait_for(lambda: 'suspect="shop"} 1.0' in get(worker.url), "the alert on /metrics")
            time.sleep(3)
            shop.send_signal(signal.SIGCONT)
            wait_for(lambda: re.search(quiet, get(worker.url), re.DOTALL), "the alert to close")
            watch.send_signal(signal.SIGINT)
            assert watch.wait(60) == 0

    closed = [
        alert for alert in await records(broker, "alerts") if alert.closed and alert.closed > harmed + 3
    ]
    assert closed[0].suspects[0] == "shop"
    assert abs(closed[0].opened - harmed) < 10
    lost = [moved for moved in closed[0].evidence if moved.series.startswith("load_")]
    assert lost, "the load generator saw it too"

    faultstream("replay", out, "--out", tmp_path / "replayed")
    assert result_files(tmp_path / "replayed/live") == result_files(out)
    printed = faultstream("tail", "alerts", "--kafka", kafka, "--topic-prefix", broker.prefix).stdout
    assert closed[0].id in [json.loads(line)["id"] for line in printed.splitlines()]


def test_a_long_outage_is_given_up_and_a_replay_gives_up_the_same_range(shop, tmp_path):
    out, port = tmp_path / "live", free_port()
    (tmp_path / "queries.yaml").write_text("up: up")
    command = [*FAULTSTREAM, "watch", "--prometheus", f"http://127.0.0.1:{port}", "--out", out]
    command += [
        "--queries",
        tmp_path / "queries.yaml",
        "--step",
        "250ms",
        "--baseline",
        "3s",
        "--grace",
        "2s",
    ]
    server = prometheus_server(tmp_path, scraping(shop), port=port)
    await_target(server.__enter__())
    with running(command, tmp_path / "watch.log") as watch:
        try:
            wait_for(lambda: any(score for _, score in rows(out)), "a score")
        finally:
            server.__exit__(None, None, None)
        wait_for(lambda: not rows(out)[-1][1], "a window without data")
        watch.send_signal(signal.SIGUSR1)
        wait_for(lambda: only(Rebaseline, Recording(out / "recording").events()), "a new normal")
        watch.send_signal(signal.SIGTERM)
        assert watch.wait(60) == 0

    assert only(Gap, Recording(out / "recording").events())
    assert json.loads((out / "verdict.json").read_text())["gaps"][0]["source"] == "prometheus"
    faultstream("replay", out, "--out", tmp_path / "replayed")
    assert result_files(tmp_path / "replayed/live") == result_files(out)


def test_a_folder_used_twice_keeps_both_runs(shop, tmp_path):
    watch = (
        "watch",
        "--scrape",
        f"shop=http://{shop.address}/metrics",
        "--step",
        "500ms",
        "--duration",
        "1s",
    )
    faultstream(*watch, "--out", tmp_path / "out")
    first = result_files(tmp_path / "out")
    assert "report.html" in faultstream(*watch, "--out", tmp_path / "out").stdout
    [earlier] = (tmp_path / "out/earlier").iterdir()
    assert result_files(earlier) == first


@pytest.mark.realtime
@pytest.mark.parametrize("others", [["--detector=default"], []])
def test_a_detector_that_raises_is_logged_once_and_is_no_success(shop, tmp_path, others):
    flags = ["--scrape", f"shop={shop.address}", "--step=100ms", "--baseline=1500ms", "--duration=4s"]
    flags += [*others, "--detector=brittle", "--out", tmp_path / "out"]
    done = faultstream("watch", *flags, exits=3, env=slow_detector.install(tmp_path))
    assert done.stderr.count("the detector brittle failed, and scores no more") == 1
    assert "the detector brittle failed: RuntimeError: out of cheese" in done.stdout
    if others:
        _, default, brittle = (tmp_path / "out/scores.csv").read_text().splitlines()[-1].split(",")
        assert (bool(default), brittle) == (True, "")


def test_bad_sources_get_one_line_and_leave_nothing_behind(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    assert url in refusal("watch", "--prometheus", url, cwd=tmp_path)
    assert "nothing to watch" in refusal("watch", cwd=tmp_path)
    assert not list(tmp_path.iterdir())
