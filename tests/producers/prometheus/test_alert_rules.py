import contextlib
import time

import pytest
import yaml

from faultstream.producers.base import TickGrid
from faultstream.producers.prometheus.alert_rules import NO_RULES, AlertRulesProducer
from tests.producers.servers import store_history, take
from tests.support.services import free_port, prometheus_server


def alert(name, state="firing", **labels):
    more = "".join(f',{key}="{value}"' for key, value in labels.items())
    return f'ALERTS{{alertname="{name}",alertstate="{state}"{more}}}'


@contextlib.contextmanager
def prometheus_with(folder, *rules):
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "ours", "rules": list(rules)}]}))
    with prometheus_server(folder, [], config={"rule_files": ["rules.yml"]}) as url:
        yield url


async def test_the_past_is_read_to_the_evaluation_and_not_to_the_step(tmp_path):
    start = time.time() // 10 * 10 - 600
    history = {
        alert("Watchdog"): -20,
        alert("Slow", "pending", severity="page"): 3,
        alert("Slow", severity="page", pod="carts-0"): 13,
        alert("Slow", severity="page", pod="carts-1"): 13,
        alert("Slow", severity="page", pod="db-0"): 13,
        alert("Beside", namespace="other"): 13,
        alert("FaultstreamImpact"): 13,
    }
    store_history(
        tmp_path, {name: {start + at: 1 for at in range(since, 40, 2)} for name, since in history.items()}
    )
    slow = {"alert": "Slow", "expr": "vector(0) > 1"}
    rules = (
        slow | {"for": "10s", "labels": {"severity": "page"}},
        slow | {"for": "1h", "labels": {"severity": "ticket"}},
    )
    with prometheus_with(tmp_path, *rules) as url:
        producer = AlertRulesProducer(url, other_namespaces=["other"])
        readings = await take(producer.events("run", TickGrid(start, 10)), 4)
    assert [(each.after - start, each.time - start, each.firing, each.unknown) for each in readings] == [
        (-10, 0, ("Watchdog",), ""),
        (0, 10, ("Watchdog",), ""),
        (10, 20, ("Watchdog",), ""),
        (20, 30, ("Slow", "Watchdog"), ""),
    ]
    [fired, other] = [fired for each in readings for fired in each.fired]
    assert (fired.rule, fired.time - start, fired.for_s) == ("Slow", 13, 10)
    assert (fired.labels, other.labels["pod"]) == ({"pod": "carts-0", "severity": "page"}, "db-0")


async def test_our_own_rules_and_recording_rules_are_no_rules(tmp_path):
    rules = {"alert": "FaultstreamImpact", "expr": "vector(1)"}, {"record": "one", "expr": "vector(1)"}
    with prometheus_with(tmp_path, *rules) as url:
        [reading] = await take(AlertRulesProducer(url).events("run", TickGrid(time.time() - 5, 1)), 1)
    assert reading.unknown == NO_RULES


@pytest.mark.slow
async def test_a_server_that_is_down_gives_unknown_readings_without_its_password():
    producer = AlertRulesProducer(f"http://ada:hunter2@127.0.0.1:{free_port()}")
    first, second = await take(producer.events("run", TickGrid(time.time() - 5, 0.5)), 2)
    assert first.unknown == "Prometheus could not be asked: cannot be reached: Connection refused"
    assert first.after < first.time == second.after < second.time
