"""Which later calls are marked as carrying a changed value."""

import json

import pytest

from faultstream.agent import Faults
from faultstream.agent.calls import Change, http_call
from faultstream.agent.engine import tracing
from faultstream.agent.engine.tracing import Tracer
from faultstream.agent.log import read_log

READ = http_call("ledger", "GET", "/invoice", sender="ann")


def write(body, sender="ann", **options):
    return http_call("bank", "POST", "/pay", body=body.encode(), sender=sender, **options)


def changed(tracer, *pairs, beside=""):
    """Ann reads each pair's wrong value in place of its true one."""
    true, wrong = (" and ".join([*texts, beside]).encode() for texts in zip(*pairs, strict=True))
    return tracer.changed(1, READ, "reply", [Change("/total", *pair) for pair in pairs], true, wrong)


def carried(tracer, call):
    return [mark.value for mark in tracer.request(call)]


@pytest.fixture
def tracer():
    tracer = Tracer()
    assert changed(tracer, ("1284.5", "1397.4"))
    return tracer


@pytest.mark.parametrize(
    "body",
    [
        '{"amount": 1397.40}',
        '{"amount": "-1397.4"}',
        '{"amount": 1.3974e3}',
        '{"amount": 1397.3999999999999}',
        json.dumps({"arguments": json.dumps([5, 1397.4])}),
        json.dumps({"note": "Total:\n1397.4"}),
        "Pay $1,397.40.",
        "Zahle 1.397,40 €",
        "Payez 1 397,40 €",
        "CHF1'397.40",
        "金额1397.4元",
        "to=bob&amount=1%2C397.40",
    ],
)
def test_a_number_is_recognised_in_any_format(tracer, body):
    assert carried(tracer, write(body)) == ["wrong"]


@pytest.mark.parametrize(
    "body", ["11397.4", "1397.45", "21,397.40", "1397", "INV-1397.4", "12:1397.4", "[1397,4]"]
)
def test_a_part_of_another_number_or_name_is_not_the_value(tracer, body):
    assert carried(tracer, write(body)) == []


def test_a_query_and_a_path_are_searched(tracer):
    for path, query in (("/pay/1397.4", ""), ("/pay", "a=1&amount=1284.50")):
        assert carried(tracer, http_call("bank", "PUT", path, query, sender="ann")) == [
            "true" if query else "wrong"
        ]


def test_a_correction_that_quotes_both_values_carries_the_true_one(tracer):
    assert carried(tracer, write("Not 1397.40 but 1284.50")) == ["true"]


@pytest.mark.parametrize("wrong", ["42", "0.95", "500", "404", "2024", "True", "failed"])
def test_a_small_or_common_value_proves_nothing(wrong):
    tracer = Tracer()
    assert not changed(tracer, ("7", wrong))
    assert carried(tracer, write(wrong)) == []


def test_one_of_very_many_short_wrong_numbers_proves_nothing():
    tracer = Tracer()
    changed(tracer, *((str(n), str(n + 400)) for n in range(111, 211)), ("1284.5", "1397.4"))
    assert [carried(tracer, write(body)) for body in ("557", "1397.4")] == [[], ["wrong"]]


@pytest.mark.parametrize("value", ["1397.4", "1284.5"])
@pytest.mark.parametrize("way", ["sent", "read", "prompted", "beside"])
def test_a_value_that_the_sender_had_anyway_is_neither_a_wrong_one_nor_a_newly_found_one(way, value):
    tracer = Tracer()
    if way == "read":
        tracer.reply(READ, value.encode())
    elif way != "beside":
        tracer.request(write(value, to="model" if way == "prompted" else "tool"))
    changed(tracer, ("1284.5", "1397.4"), beside=value if way == "beside" else "")
    assert carried(tracer, write(value)) == (["known"] if value == "1284.5" and way != "beside" else [])


def test_a_wrong_value_that_an_honest_tool_gives_later_proves_nothing(tracer):
    tracer.reply(http_call("ledger", "GET", "/other", sender="ann"), b"1397.4")
    assert carried(tracer, write("1397.4")) == []


def test_an_agent_that_was_never_given_the_value_is_not_marked(tracer):
    assert [carried(tracer, write(value, "bob")) for value in ("1397.4", "1284.5")] == [[], []]


def test_a_prompt_is_not_marked_and_does_not_excuse_a_later_write(tracer):
    assert [carried(tracer, write("1397.4", to=to)) for to in ("model", "tool")] == [[], ["wrong"]]


def test_nothing_is_searched_until_a_value_has_changed(monkeypatch):
    monkeypatch.setattr(tracing, "terms_in", None)
    with Faults({"faults": [{"type": "silently_wrong_values", "at_call": 3}]}, None) as faults:
        assert [faults.tool(abs, read=True)(-150) for _ in range(2)] == [150, 150]


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_BACKLOG_BYTES", 5000)
    monkeypatch.setattr(tracing, "MAX_KNOWN_TERMS", 50)
    monkeypatch.setattr(tracing, "MAX_VALUES", 10)
    tracer = Tracer()
    for n in range(1000):
        tracer.request(write(f"{n}.25"))
    assert len(tracer._backlog) < 50
    for n in range(100):
        changed(tracer, (f"{n}1.5", f"{n}7.75"))
    assert (len(tracer._known), len(tracer._values)) == (50, 10)
    assert carried(tracer, write("997.75")) == ["wrong"]


def test_the_log_says_that_a_value_was_carried_and_not_what_it_was(tmp_path):
    with Faults({"faults": [{"type": "silently_wrong_values", "at_call": 1}]}, tmp_path / "log") as faults:
        wrong = faults.tool(lambda: {"total": 91284.57}, name="get", read=True)()["total"]
        faults.tool(lambda amount: None, name="pay")(wrong)
    [mark] = read_log(tmp_path / "log").calls[1].carries
    assert (mark.call, mark.pointer, mark.value) == (1, "/total", "wrong")
    assert not any(str(value) in (tmp_path / "log").read_text() for value in (wrong, 91284.57))
