"""The tutorials' files and commands work, on free ports and with shorter phases."""

import json
import re
import sys
from urllib.parse import quote

import pytest
import yaml

from faultstream.producers.prometheus.queries import load_queries
from faultstream.sandbox import open_sandbox
from tests.docs.manual import DOCS, command_lines, save_files
from tests.support.command import faultstream
from tests.support.services import free_port, get, listening, prometheus_server, running, until, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.realtime]


def test_the_first_experiment_fails_on_the_slow_shop(tmp_path):
    page = DOCS / "tutorials/first-experiment.md"
    ports = [free_port() for _ in range(4)]

    def adapt(text):
        text = re.sub(r"phases: .*", "phases: {baseline: 11s, fault: 3s, recovery: 3s}", text)
        return re.sub(r"\b870(\d)\b", lambda match: str(ports[int(match[1])]), text)

    save_files(page, tmp_path, adapt)
    (tmp_path / "price.txt").write_text("9.99\n")
    dry_run, first_run, _ = command_lines(page)
    prices = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", ports[3]]
    with (
        running(prices, tmp_path / "prices.log", cwd=tmp_path),
        running([sys.executable, "shop.py", "5"], tmp_path / "shop.log", cwd=tmp_path),
    ):
        wait_for(lambda: listening(ports[0]) and listening(ports[3]), "the tutorial's services")
        faultstream(*dry_run, cwd=tmp_path)
        faultstream(*first_run, cwd=tmp_path, exits=1)

    verdict = json.loads((tmp_path / "before/verdict.json").read_text())
    broken = {(check["name"], check["during"]) for check in verdict["checks"] if check["outcome"] == "fail"}
    assert ("the shop is fast", "latency on prices") in broken


async def test_every_query_of_the_watch_matches_the_sandbox(tmp_path):
    save_files(DOCS / "tutorials/watch-prometheus.md", tmp_path)
    async with open_sandbox() as sandbox:
        ports = [service.port for service in sandbox.services.values()]
        config = (tmp_path / "prometheus.yml").read_text()
        config = yaml.safe_load(re.sub(r"\b1808(\d)\b", lambda match: str(ports[int(match[1])]), config))
        with prometheus_server(tmp_path, config["scrape_configs"]) as url:
            for query in load_queries(tmp_path / "queries.yaml"):
                address = f"{url}/api/v1/query?query={quote(query.promql)}"
                await until(
                    lambda at=address: json.loads(get(at))["data"]["result"], query.name, timeout_s=30
                )
