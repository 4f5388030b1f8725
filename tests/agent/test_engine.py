"""Triggers, persistence and scope, with no traffic."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultstream.agent import history
from faultstream.agent.calls import http_call, tool_call
from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot, SnapshotHistory


def engine_of(*rules, **settings):
    return FaultEngine(
        parse_config({"faults": [{"type": "hang"} | rule for rule in rules], **settings}, "test")
    )


def begin(engine, request):
    """A request is written `GET /a?x=1`, or `GET /a other` for another service than the shop."""
    method, target, service = [*request.split(), "shop"][:3]
    path, _, query = target.partition("?")
    return engine.begin(http_call(service, method, path, query), ts=0)


def marks(engine, requests):
    """Make each call in turn, and let every fault take effect."""
    found = []
    with engine.observed(on_finish=lambda call: found.append(call.fault)):
        for request in requests:
            exchange = begin(engine, request)
            engine.hit(exchange)
            engine.finish(exchange, 0)
    return found


def hits(engine, requests):
    return [number for number, mark in enumerate(marks(engine, requests), start=1) if mark]


def test_a_rate_selects_the_calls_that_its_seed_and_id_name():
    flaky = {"id": "flaky", "rate": 0.25}
    assert hits(engine_of(flaky, seed=7), ["GET /a"] * 20) == [2, 3, 10, 18]
    assert hits(engine_of(flaky, seed=8), ["GET /a"] * 20) != [2, 3, 10, 18]


def test_a_rule_that_loses_a_call_to_an_earlier_one_keeps_its_other_draws():
    engine = engine_of({"id": "first", "at_call": 3}, {"id": "flaky", "rate": 0.25}, seed=7)
    found = {number: mark.id for number, mark in enumerate(marks(engine, ["GET /a"] * 20), start=1) if mark}
    assert found == {2: "flaky", 3: "first", 10: "flaky", 18: "flaky"}


@pytest.mark.parametrize(("rate", "fewest", "most"), [(0, 0, 0), (0.2, 350, 450), (1, 2000, 2000)])
def test_a_rate_is_a_share_of_calls(rate, fewest, most):
    assert fewest <= len(hits(engine_of({"rate": rate}), ["GET /a"] * 2000)) <= most


@pytest.mark.parametrize(
    ("position", "expected_calls", "call"),
    [
        ("early", 20, 2),
        ("middle", 20, 10),
        ("late", 20, 18),
        ("early", 5, 1),
        ("middle", 5, 3),
        ("late", 1, 1),
    ],
)
def test_a_position_is_a_share_of_the_expected_calls(position, expected_calls, call):
    rule = {"position": position}
    assert hits(engine_of(rule, expected_calls=expected_calls), ["GET /a"] * 20) == [call]
    overriding = engine_of(rule | {"expected_calls": expected_calls}, expected_calls=1000)
    assert hits(overriding, ["GET /a"] * 20) == [call]


@pytest.mark.parametrize(
    ("run", "position", "call"),
    [
        ("ab" * 10, "early", 2),
        ("ab" * 10, "middle", 10),
        ("ab" * 10, "late", 16),
        ("ba" * 10, "late", 17),
        ("ab" * 5, "late", 8),
        ("ab" * 50, "late", 90),
        ("a" * 10 + "b" * 10, "late", 17),
        ("baaa" * 5, "late", 17),
        ("bbaaa" * 4, "late", 16),
        ("a" * 16 + "baaa", "late", 17),
        ("bbba", "late", 3),
        ("b" * 17 + "aaa", "late", 17),
        ("ab" * 4 + "cd", "late", 8),
        ("b" + "a" * 19, "late", None),
    ],
)
def test_the_files_expected_calls_place_a_position_among_all_calls(run, position, call):
    engine = engine_of({"position": position, "path": "/b"}, expected_calls=len(run))
    assert hits(engine, [f"GET /{path}" for path in run]) == ([call] if call else [])


@pytest.mark.parametrize("loop", ["b", "ab", "ba", "abc", "bac", "bba"])
def test_a_late_fault_fires_in_a_loop_whatever_opens_and_closes_the_run(loop):
    for opening, rounds, closing in itertools.product(range(3), (10, 13, 30), range(4)):
        run = "x" * opening + loop * rounds + "y" * closing
        engine = engine_of({"position": "late", "path": "/b"}, expected_calls=len(run))
        [call] = hits(engine, [f"GET /{path}" for path in run])
        assert call >= 0.7 * len(run)


def test_a_late_fault_without_filters_keeps_its_mark_in_a_run_of_reads():
    assert hits(
        engine_of({"type": "schema_drift", "position": "late"}, expected_calls=5), ["GET /a"] * 5
    ) == [5]


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ({"position": "late"}, 7),
        ({"position": "middle"}, 4),
        ({"position": "late", "expected_calls": 20}, 7),
        ({"at_call": 9}, 7),
    ],
)
def test_a_rule_whose_calls_end_too_soon_says_what_makes_it_fire(rule, call):
    rule, run = rule | {"path": "/b"}, ["GET /b"] * 7 + ["GET /a"] * 13
    engine = engine_of(rule, expected_calls=20)
    assert hits(engine, run) == []
    [reason] = engine.why_idle().values()
    advice = json.loads("{" + reason.partition("; write ")[2].removesuffix(" on the rule") + "}")
    assert hits(engine_of(rule | advice, expected_calls=20), run) == [call]


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"at_call": 1, "path": "/b"}, "no call passed its filters"),
        (
            {"at_call": 1, "type": "drop"},
            "drop needs a write of a tool or an agent, and none passed its filters",
        ),
        ({"rate": 0}, "it got none of its 2 calls at a rate of 0"),
        ({"at_call": 1}, "another rule had each call at which it was due"),
    ],
)
def test_a_rule_that_never_fired_says_why(rule, reason):
    engine = engine_of({"rate": 1}, rule | {"id": "idle"})
    hits(engine, ["GET /a"] * 2)
    assert engine.why_idle() == {"idle": reason}


def test_a_late_fault_of_reads_fires_in_a_run_that_ends_with_a_write():
    engine = engine_of({"type": "schema_drift", "position": "late"}, expected_calls=6)
    assert hits(engine, ["GET /a", "POST /b"] * 3) == [5]


def test_a_rules_own_expected_calls_count_the_calls_that_pass_its_filters():
    engine = engine_of({"position": "middle", "path": "/b", "expected_calls": 4}, expected_calls=12)
    assert hits(engine, ["GET /b"] * 4 + ["GET /a"] * 8) == [2]


def test_a_rule_for_one_sender_leaves_the_others_alone_even_over_a_whole_service():
    engine = engine_of({"at_call": 1, "sender": "ann", "scope": "service", "persistence": "permanent"})
    calls = [http_call("shop", "POST", "/a", sender=sender) for sender in ("bob", "ann", "bob", "ann")]
    assert [bool(engine.begin(call, 0).injection) for call in calls] == [False, True, False, True]


def test_at_call_waits_for_a_call_of_the_kind_that_the_fault_suits():
    requests = ["POST /a", "GET /a", "HEAD /a", "PUT /a", "PUT /a"]
    assert hits(engine_of({"type": "partial_write", "at_call": 2}), requests) == [4]
    assert hits(engine_of({"type": "stale_data", "at_call": 1}), requests) == [2]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"path": "/items"}, [1, 5, 6]),
        ({"path": "/items*"}, [1, 2, 3, 5, 6]),
        ({"path": "/items?page=2"}, [2]),
        ({"path": "/[i]tems"}, []),
        ({"methods": ["post"]}, [5]),
        ({"service": "stock"}, [6]),
    ],
)
def test_filters(filters, expected):
    requests = ["GET /items", "GET /items?page=2", "GET /items/1/a", "GET /Items", "POST /items"]
    assert hits(engine_of({"rate": 1} | filters), [*requests, "GET /items stock"]) == expected


def test_a_rule_counts_only_the_calls_that_pass_its_filters():
    assert hits(engine_of({"at_call": 2, "path": "/b"}), ["GET /a", "GET /b", "GET /a", "GET /b"]) == [4]


def test_methods_select_tools_by_whether_they_read():
    engine = engine_of({"rate": 1, "methods": ["GET"]})
    calls = [tool_call("tools", "look", b"{}", read=read) for read in (True, False)]
    assert [bool(engine.begin(call, 0).injection) for call in calls] == [True, False]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [1]),
        ({"duration": 2}, [1, 3]),
        ({"duration": 2, "scope": "route"}, [1, 2]),
        ({"persistence": "permanent"}, [1, 3, 6]),
        ({"persistence": "permanent", "scope": "route"}, [1, 2, 3, 5, 6]),
        ({"persistence": "permanent", "scope": "service"}, [1, 2, 3, 4, 6]),
        ({"type": "dead_peer"}, [1, 2, 3, 4, 6]),
    ],
)
def test_persistence_and_scope(rule, expected):
    first = "GET /a?x=1&y=2"
    requests = [first, "GET /a?x=2", "PUT /a?y=2&x=1", "GET /b", f"{first} stock", first]
    assert hits(engine_of({"at_call": 1, "path": "/a*"} | rule), requests) == expected


def test_calls_within_an_episode_do_not_draw_again():
    found = marks(engine_of({"rate": 1, "duration": 2}), ["GET /a"] * 3)
    assert [(mark.episode, mark.attempt, mark.ends_episode) for mark in found] == [
        (1, 1, False),
        (1, 2, True),
        (2, 1, False),
    ]


def test_an_open_episode_comes_before_an_earlier_rule_which_then_fires_late():
    engine = engine_of({"id": "a", "at_call": 2}, {"id": "b", "at_call": 1, "duration": 2})
    assert [mark and mark.id for mark in marks(engine, ["GET /a"] * 4)] == ["b", "b", "a", None]


def test_a_fault_with_no_effect_uses_up_neither_its_trigger_nor_an_attempt():
    engine = engine_of({"id": "a", "at_call": 1, "duration": 2})
    engine.miss(begin(engine, "GET /a"), "nothing to change")
    assert engine.never_applied() == ("a",)
    assert hits(engine, ["GET /b"]) == [1]
    engine.miss(begin(engine, "GET /b"), "nothing to change")
    assert hits(engine, ["GET /a", "GET /b", "GET /b"]) == [2]
    assert engine.never_applied() == ()


def test_calls_in_progress_together_get_no_more_attempts_than_there_are():
    engine = engine_of({"at_call": 1, "duration": 3})
    with ThreadPoolExecutor(8) as pool:
        exchanges = list(pool.map(lambda _: begin(engine, "GET /a"), range(400)))
    assert sorted(exchange.number for exchange in exchanges) == list(range(1, 401))
    assert sorted(exchange.number for exchange in exchanges if exchange.injection) == [1, 2, 3]


def test_removing_a_rule_lifts_its_faults_and_no_others():
    engine = engine_of({"id": "a", "rate": 1, "path": "/a"}, {"id": "b", "rate": 1, "path": "/b"})
    held = [begin(engine, request) for request in ("GET /a", "GET /b")]
    engine.remove("a")
    assert [exchange.injection.lifted.done() for exchange in held] == [True, False]
    assert hits(engine, ["GET /a", "GET /b"]) == [2]


@pytest.mark.parametrize("limit", ["MAX_RESOURCES", "MAX_BYTES"])
def test_history_forgets_the_resource_read_longest_ago(monkeypatch, limit):
    monkeypatch.setattr(history, limit, 2)
    known = SnapshotHistory()
    for resource in "abac":
        known.store("shop", resource, Snapshot(b"1"))
    assert known.store("shop", "a", Snapshot(b"2")) == Snapshot(b"1")
    assert known.store("shop", "b", Snapshot(b"2")) is None


def test_close_finishes_a_call_whose_sender_can_still_be_waited_for():
    engine = engine_of()
    exchange = engine.begin(http_call("shop", "GET", "/a"), 0)
    engine.close(1)
    assert not engine.wait_for_callers(0)
    threading.Timer(0.01, engine.finish, (exchange, 2)).start()
    assert engine.wait_for_callers(10)
