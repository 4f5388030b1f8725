import gzip
import json

import numpy as np
import pytest

from faultstream.agent.calls import http_call
from faultstream.agent.rules.tools import Hang
from faultstream.errors import InputError
from faultstream.events import Alert, FaultEvent, Frame
from faultstream.offline.readers.agent_log import read_agent_log
from faultstream.offline.readers.search import find_recordings
from tests.support.agents import call, logged_engine, write_ramp
from tests.support.command import faultstream
from tests.support.runs import START, only, outputs_of, verdict_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "faults.jsonl"


def series(log, name):
    frames = [frame for frame in only(Frame, log.events()) if name in frame.series]
    return {frame.time - START: frame.values[frame.series.index(name)] for frame in frames}


def faults(log):
    return [(e.fault, e.state, e.target, round(e.time - START, 2)) for e in only(FaultEvent, log.events())]


@pytest.mark.slow
def test_a_ramp_of_corrupted_confidences_raises_an_alert_while_latency_and_errors_stay_flat(path):
    log = read_agent_log(write_ramp(path, (5, 20, 50)), "ramp")
    outputs = outputs_of(log.started, log.events(), restore_at=(300,))

    _, alert = only(Alert, outputs)
    assert 140 < alert.opened - START < 165
    assert 180 < alert.closed - START < 190
    assert alert.suspects[0] == "model"
    cause, *others = sorted(alert.evidence, key=lambda each: -each.strength)
    assert cause.series == 'stage_confidence{service="model"}'
    assert all(each.strength < cause.strength / 50 for each in others if each.series.startswith("tool_"))
    assert [fault.landed for fault in verdict_of(outputs).faults] == [True] * 3

    def rise(name):
        values = series(log, name)
        return np.mean([values[t] for t in range(162, 180)]) - np.mean([values[t] for t in range(2, 120)])

    assert set(series(log, 'tool_error_ratio{service="model"}').values()) == {0}
    assert abs(rise('tool_latency_ms{quantile="0.99",service="model"}')) < 1
    assert rise("confidence_laundering") > 0.05
    assert rise("calibration_error") > 0.02


def test_the_same_pipeline_left_alone_passes(path):
    log = read_agent_log(write_ramp(path, ()), "control")
    outputs = outputs_of(log.started, log.events())
    assert (only(Alert, outputs), verdict_of(outputs).outcome) == ([], "pass")


def test_a_call_counts_in_the_step_where_it_ends_and_a_part_of_a_step_has_no_rate(path):
    with logged_engine(path) as engine:
        call(engine, 0.5)
        call(engine, 0.6, latency_s=2, status=None)
        call(engine, 2.1)
        call(engine, 3.1, status=404)
    log = read_agent_log(path, "calls", step_s=1)
    assert series(log, 'tool_calls_per_s{service="model"}') == {1: None, 2: 0, 3: 2, 4: None}
    assert series(log, 'tool_error_ratio{service="model"}') == {1: 0, 2: None, 3: 0.5, 4: 1}


def test_episodes_become_faults_and_a_rule_that_hit_nothing_never_landed(path):
    rules = (
        {"type": "rate_limit", "service": "a", "rate": 1},
        {"type": "hang", "service": "b", "at_call": 1, "persistence": "permanent"},
        {"type": "hang", "service": "c", "at_call": 1},
    )
    with logged_engine(path, *rules) as engine:
        for at_s, service in ((1, "a"), (2, "a"), (10, "a"), (11, "b"), (30, "b")):
            call(engine, at_s, service)
    assert faults(read_agent_log(path, "calls", step_s=1)) == [
        ("1", "active", "a", 1),
        ("1", "cleared", "a", 2.05),
        ("2", "active", "a", 10),
        ("2", "cleared", "a", 10.05),
        ("3", "active", "b", 11),
        ("4", "failed", "c", 30.05),
    ]


def test_an_experiments_rule_that_hit_nothing_never_landed(path):
    with logged_engine(path) as engine:
        engine.add(Hang(id="hang-1", rate=0))
        call(engine, 1)
    [event] = only(FaultEvent, read_agent_log(path, "calls").events())
    assert (event.state, event.kind) == ("failed", "hang")


def test_replay_finds_a_log_in_a_folder_and_blames_the_tool_that_failed(path, tmp_path):
    rule = {"type": "rate_limit", "service": "stock", "at_call": 600, "duration": 100, "scope": "route"}
    with logged_engine(path, rule) as engine:
        for tenth in range(900):
            for service in ("billing", "stock"):
                call(engine, tenth / 10, service, status_if_hit=429)
    (tmp_path / "other.jsonl").write_text('{"event": "click"}\n')
    assert [(found.name, found.kind) for found in find_recordings([tmp_path])] == [("faults", "agent")]

    faultstream("replay", path, "--out", tmp_path / "out")
    [fault] = json.loads((tmp_path / "out/faults/verdict.json").read_text())["faults"]
    assert (fault["target"], fault["detected"], fault["suspects"][0]) == ("stock", True, "stock")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ((), "holds no call and no decision"),
        ((-START, 0), "over the limit"),
        ((1e300,), "not in Unix seconds"),
    ],
)
def test_a_log_that_cannot_be_a_run_is_refused(path, times, message):
    with logged_engine(path) as engine:
        for at_s in times:
            call(engine, at_s)
    with pytest.raises(InputError, match=message):
        read_agent_log(path, "calls", step_s=1)


def test_a_log_reads_the_same_when_gzipped_or_rewritten_by_another_program(path):
    with logged_engine(path) as engine:
        call(engine, 0)
        call(engine, 10)
    lines = [json.dumps(json.loads(line) | {"v": 1.0}) for line in path.read_text().splitlines()]
    (packed := path.with_suffix(".jsonl.gz")).write_bytes(gzip.compress("\n".join(lines).encode()))
    [plain], [other] = find_recordings([path]), find_recordings([packed])
    name = 'tool_error_ratio{service="model"}'
    assert series(other.open(), name) == series(plain.open(), name) != {}


def test_a_dead_agents_own_calls_count_as_its_fault_and_not_as_their_receivers(path):
    with logged_engine(path, {"type": "dead_peer", "service": "bob", "at_call": 30}) as engine:
        for at_s in range(60):
            for sender, service in (("ann", "bob"), ("bob", "cat")):
                exchange = engine.begin(http_call(service, "POST", "/", sender=sender), START + at_s)
                engine.hit(exchange)
                engine.finish(exchange, 0.01)
    assert faults(read_agent_log(path, "team")) == [("1", "active", "bob", 29)]
