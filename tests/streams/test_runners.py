"""One suite for both runners."""

import asyncio
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from faultstream.errors import InputError
from faultstream.streams import engine
from faultstream.streams.exporter.server import Exporter, serve
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.command import fresh_prefix
from tests.support.runs import by_kind, outputs_of
from tests.support.services import get


@pytest.fixture(params=["embedded", "kafka"])
def broker(request):
    return (
        Broker(address=request.getfixturevalue("kafka"), prefix=fresh_prefix())
        if request.param == "kafka"
        else None
    )


async def through(runner, start, stream):
    outputs = []
    verdict = runner.start(start, outputs.append)
    for event in stream:
        runner.publish(event)
        await runner.wait_for_capacity()
    await verdict
    return outputs


async def test_runs_side_by_side_give_what_the_bare_pipeline_gives(broker):
    plans = [
        (runs.started(f"run-{n}", detectors=("default", "ewma")), runs.events(f"run-{n}", seed=n))
        for n in range(8)
    ]
    broken = (runs.started("broken", detectors=("no_such",)), runs.events("broken"))
    async with open_runner(broker) as runner:
        abandoned, *results = await asyncio.gather(*(through(runner, *plan) for plan in (broken, *plans)))
    for plan, outputs in zip(plans, results, strict=True):
        assert by_kind(outputs) == by_kind(outputs_of(*plan))
    assert abandoned[-1].outcome == "inconclusive"
    assert "no_such" in abandoned[-1].reasons[0]


async def test_events_may_overtake_their_runs_start(monkeypatch):
    outputs, exporter = [], Exporter()
    machine = engine.Engine(engine.Runs(), outputs.append, exporter)
    for event in (*runs.events(steps=20), runs.started(), runs.started(), runs.frame(0, [1.0] * 6)):
        machine.push(event)
    assert outputs == outputs_of(runs.started(), runs.events(steps=20))

    monkeypatch.setattr(engine, "MAX_EARLY_BYTES", 20_000)
    for event in runs.events("never-started"):
        machine.push(event)
    assert len(machine.runs.early) <= 10
    assert exporter.registry.get_sample_value("faultstream_unrouted_records_total", {"reason": "unknown_run"})


async def test_metrics_show_a_run_and_let_go_of_it_when_it_is_long_over():
    now = [runs.START + 70]
    exporter, stream = Exporter(clock=lambda: now[0]), runs.events()

    async def scraped(url):
        families = text_string_to_metric_families(await asyncio.to_thread(get, url))
        return {s.name.removeprefix("faultstream_"): s for family in families for s in family.samples}

    async with open_runner(None, exporter) as runner, serve(exporter, "127.0.0.1", 0, lambda: None) as url:
        outputs = []
        verdict = runner.start(runs.started(), outputs.append)
        for event in (*stream[:190], stream[0]):
            runner.publish(event)
        async with asyncio.timeout(30):
            while len(outputs) < 60:
                await asyncio.sleep(0.01)
        during = await scraped(url)
        assert during["score"].value > during["threshold"].value
        assert [during[name].value for name in ("alert_open", "alerts_total", "fault_active")] == [1, 1, 1]
        assert during["alert_suspect"].labels["suspect"] == "carts"
        assert during["fault_start_timestamp_seconds"].value == runs.START + 55
        assert during["lag_seconds"].value == 8
        assert (during["dropped_records_total"].labels["reason"], during["dropped_records_total"].value) == (
            "repeated",
            1,
        )

        for event in stream[190:]:
            runner.publish(event)
        await verdict
        after = await scraped(url)
        assert [after[name].value for name in ("alert_open", "fault_active", "fault_detected")] == [0, 0, 1]
        assert after["verdict"].labels["outcome"] == "pass"
        now[0] += 3600
        assert "run_info" not in await scraped(url)


async def test_a_port_in_use_is_refused_with_a_way_out():
    async with serve(Exporter(), "127.0.0.1", 0, lambda: None) as url:
        with pytest.raises(InputError, match=r"cannot serve /metrics: .*in use; choose another --listen"):
            async with serve(Exporter(), "127.0.0.1", urlsplit(url).port, lambda: None):
                pass
