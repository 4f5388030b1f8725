"""Experiments on an agent: the file, the injector behind a real proxy, and the shipped example."""

import asyncio
import contextlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import aiohttp
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent.log import read_log
from faultstream.agent.rules import RULE_TYPES
from faultstream.errors import InputError
from faultstream.experiments.loading import load_plan
from faultstream.experiments.repetitions import dry_run
from faultstream.experiments.safety.journal import remove
from faultstream.experiments.setup import open_setup
from faultstream.offline.readers.search import find_recordings
from tests.producers.servers import replying, serving
from tests.support.command import faultstream, result_files
from tests.support.services import ROOT, free_port, get, listening, running, until, wait_for

EXAMPLE = ROOT / "examples/agent"


@pytest.fixture
def load(tmp_path):
    def load(*faults, agent=(), **changes):
        agent = {"upstreams": {"shop": f"http://127.0.0.1:{free_port()}"}, "port": free_port()} | dict(agent)
        document = {"target": {"agent": agent}, "phases": {"baseline": "1m"}}
        document["faults"] = [{"target": "shop"} | fault for fault in faults]
        (tmp_path / "e.yaml").write_text(yaml.safe_dump(document | changes))
        return load_plan(tmp_path / "e.yaml")

    return load


def test_every_rule_is_a_kind_of_fault_and_its_params_can_be_ramped(load):
    ramp = {"kind": "slow", "percent": 20, "path": "/cart*", "ramp": {"delay_s": [1, 2]}}
    manifests = asyncio.run(dry_run(load(*({"kind": kind} for kind in RULE_TYPES), ramp)))
    *rules, first, second = (yaml.safe_load(manifest)["rule"] for manifest in manifests)
    assert [rule["type"] for rule in rules] == list(RULE_TYPES)
    assert (first["rate"], first["path"], first["service"]) == (0.2, "/cart*", "shop")
    assert (first["params"], second["params"]) == ({"delay_s": 1}, {"delay_s": 2})


@pytest.mark.parametrize(
    ("fault", "changes", "message"),
    [
        ({"kind": "cpu"}, {}, "faults[0].kind: the injector agent cannot take cpu; choose from timeout"),
        ({"kind": "hang"}, {"target": "sandbox"}, "faults[0].kind: hang is a fault of an agent's tools"),
        (
            {"kind": "hang", "target": "shpo"},
            {},
            "faults[0]: hang on shpo: target.agent has no such upstream",
        ),
        ({"kind": "hang", "delay_s": 1}, {}, 'faults[0]: unknown key "delay_s"'),
        ({"kind": "drop", "methods": ["GET"]}, {}, "drop hits only writes"),
        ({"kind": "hang"}, {"injector": "local"}, "an agent takes agent"),
        ({"kind": "hang"}, {"agent": {"upstreams": {"shop": "shop"}}}, "upstreams.shop: needs a URL"),
        ({"kind": "hang"}, {"agent": {"port": 9, "decisions_port": 9}}, "is the proxy's `port` too"),
        ({"kind": "hang"}, {"abort": [{"series": "tool_errors", "above": 1}]}, 'mean "tool_error_ratio"'),
        ({"kind": "hang"}, {"checks": [{"series": "decision_accuracy", "above": 1}]}, "decisions_port"),
    ],
)
def test_a_mistake_is_named_before_anything_is_injected(load, fault, changes, message):
    with pytest.raises(InputError, match=r"e\.yaml: ") as caught:
        asyncio.run(dry_run(load(fault, **changes)))
    assert message in str(caught.value)


@contextlib.asynccontextmanager
async def injecting(load, fault):
    """Yield a way to call the shop and the reports so far. On leaving, the fault is stopped."""

    async def shop(_):
        return web.json_response({"item": "tea"})

    async def call():
        async with session.get(f"http://127.0.0.1:{plan.agent.port}/") as reply:
            return reply.status

    async with RawTestServer(shop) as server, aiohttp.ClientSession() as session:
        plan = load(fault | {"duration": "1h"}, agent={"upstreams": {"shop": str(server.make_url("/"))}})
        async with open_setup(plan, "agent", None) as setup:
            reports, stop, injection = [], asyncio.Event(), await setup.prepare(plan.faults[0][0])
            task = asyncio.create_task(setup.injector.inject(injection, stop, lambda *r: reports.append(r)))
            await until(lambda: setup.injector.run_context.engine.rules, "the rule")
            yield call, reports
            stop.set()
            await task
            assert await call() == 200
            assert (await remove(injection)).problem is None


def test_a_fault_is_active_from_its_first_hit_and_a_stop_lets_its_calls_go(load):
    async def scenario():
        async with injecting(load, {"kind": "slow", "delay_s": 3600}) as (call, reports):
            assert not reports
            held = asyncio.create_task(call())
            await until(lambda: reports, "the first hit")
            assert not held.done()
        return await held, [(state, detail) for state, _, detail in reports]

    assert asyncio.run(scenario()) == (200, [("active", ""), ("cleared", "it hit 1 call")])


def test_a_delayed_message_is_answered_at_once_and_has_landed_when_its_fault_is_cleared(load):
    async def scenario():
        async def inbox(request):
            got.append(await request.text())
            return web.Response()

        async with RawTestServer(inbox) as server, aiohttp.ClientSession() as session:
            agent = {"upstreams": {"shop": str(server.make_url("/"))}, "agents": ["ann", "bob", "shop"]}
            plan = load({"kind": "delay", "sender": "ann", "delay_s": 3600, "duration": "1h"}, agent=agent)
            async with open_setup(plan, "agent", None) as setup:
                stop, injection = asyncio.Event(), await setup.prepare(plan.faults[0][0])
                task = asyncio.create_task(setup.injector.inject(injection, stop, lambda *_: None))
                await until(lambda: setup.injector.run_context.engine.rules, "the rule")
                with setup.injector.run_context.engine.observed(on_answer=answered.append):
                    for name in ("ann", "bob"):
                        await session.post(f"http://127.0.0.1:{plan.agent.port}/@{name}/", data=name)
                stop.set()
                await task
                assert got == ["bob", "ann"]

    got, answered = [], []
    asyncio.run(scenario())
    assert [(call.sender, call.to, call.status) for call in answered] == [
        ("ann", "agent", 202),
        ("bob", "agent", 200),
    ]


def test_a_fault_that_changes_nothing_never_lands(load):
    async def scenario():
        async with injecting(load, {"kind": "corrupted_confidence"}) as (call, reports):
            assert await call() == 200
        return [state for state, *_ in reports]

    assert asyncio.run(scenario()) == ["failed"]


@pytest.mark.realtime
async def test_calls_that_hang_break_a_check_on_latency(load, tmp_path):
    async with serving(replying("ok")) as url:
        agent = {"upstreams": {"shop": url}, "port": free_port()}
        plan = load(
            {"kind": "hang", "percent": 30},
            agent=agent,
            telemetry={"step": "250ms"},
            load={"url": f"http://127.0.0.1:{agent['port']}/", "rate": 40},
            phases={"warmup": 1, "baseline": 3, "fault": 1.75, "recovery": 0},
            checks=[{"series": "tool_latency_ms", "below": 500, "statistic": "worst", "during": "fault"}],
        )
        env = os.environ | {"FAULTSTREAM_JOURNAL": str(tmp_path / "journal")}
        await asyncio.to_thread(faultstream, "run", plan.path, "--out", tmp_path / "out", exits=1, env=env)
    [check] = json.loads((tmp_path / "out/verdict.json").read_text())["checks"]
    assert check["value"] > 500


@pytest.mark.realtime
def test_the_example_alerts_live_aborts_and_replays_to_the_same_result(tmp_path):
    """A busy machine's latency is not flat, so tests/offline/readers/test_agent_log.py holds that part."""
    pipeline, proxy, decisions = free_port(), free_port(), free_port()
    document = yaml.safe_load((EXAMPLE / "confidence.yaml").read_text().replace(":8100", f":{pipeline}"))
    document["target"]["agent"] |= {"port": proxy, "decisions_port": decisions}
    document["faults"][0]["ramp"] = {"percent": [50, 100]}
    document |= {
        "telemetry": {"step": "500ms"},
        "phases": {"warmup": "1s", "baseline": "9s", "fault": "4s", "recovery": "1s"},
        "faults": [*document["faults"], {"kind": "rate_limit", "target": "bottom", "duration": "10m"}],
        "load": None,
        "checks": None,
        "abort": [{"series": "tool_error_ratio", "above": 0.5}],
        "expect": None,
    }
    (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
    urls = "--tools", f"http://127.0.0.1:{proxy}", "--decisions", f"http://127.0.0.1:{decisions}/decisions"
    out, env = tmp_path / "out", os.environ | {"FAULTSTREAM_JOURNAL": str(tmp_path / "journal")}
    with running([sys.executable, EXAMPLE / "pipeline.py", "--port", pipeline, *urls], tmp_path / "log"):
        wait_for(lambda: listening(pipeline), "the pipeline")
        with ThreadPoolExecutor() as pool:
            run = pool.submit(faultstream, "run", tmp_path / "e.yaml", "--out", out, exits=1, env=env)
            while not wait([run], timeout=0.02).done:
                with contextlib.suppress(OSError):
                    get(f"http://127.0.0.1:{pipeline}/sort")
        run.result()

    verdict = json.loads((out / "verdict.json").read_text())
    _, full, limited = verdict["faults"]
    alerts = [json.loads(line) for line in (out / "alerts.jsonl").read_text().splitlines()]
    assert any(a["opened"] <= full["end"] < (a["closed"] or limited["end"]) for a in alerts)
    assert 'aborted: tool_error_ratio{service="bottom"} was above 0.5' in verdict["reasons"]

    log = read_log(out / "faults.jsonl")
    assert {c.status for c in log.calls if full["start"] < c.ts < full["end"]} == {200}
    assert len(log.calls) >= log.end.calls
    assert [found.kind for found in find_recordings([out])] == ["live"]
    faultstream("replay", out, "--out", tmp_path / "again")
    assert result_files(tmp_path / "again/out")["alerts.jsonl"] == result_files(out)["alerts.jsonl"]
