"""A reply that would take too long to edit is passed on, and the log says why."""

import pytest

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from tests.agent.edits.calls import pointers, wrong

SHARED: list[object] = [1]
for _ in range(8):
    SHARED = [SHARED, SHARED]


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr("faultstream.agent.edits.parts.MAX_VALUES", 100)


def faults_logged(folder, fault, replies):
    log = folder / "faults.jsonl"
    with Faults({"faults": [{"type": fault, "rate": 1}]}, log) as faults:
        get = faults.tool(iter(replies).__next__, read=True)
        read = [get() for _ in replies]
    return read, [call.fault for call in read_log(log).calls]


@pytest.mark.parametrize("fault", ["silently_wrong_values", "schema_drift", "corrupted_confidence"])
@pytest.mark.parametrize("large", [[5] * 101, "5 " * 101, b"[" + b"5," * 100 + b"5]", [["5 5"]] * 30, SHARED])
def test_too_many_values_are_refused_with_the_reason(tmp_path, fault, large):
    reply = {"score": 0.5, "rows": large}
    [read], [logged] = faults_logged(tmp_path, fault, [reply])
    assert (read is reply, logged.applied) == (True, False)
    assert "over 100 values" in logged.reason


def test_the_length_of_an_attachment_does_not_count():
    assert pointers(wrong({"qty": 5, "file": "a1+2/3" * 1000})) == ["/qty"]


def test_a_large_reply_does_not_keep_later_ones_from_being_stale(tmp_path):
    read, logged = faults_logged(tmp_path, "stale_data", [[5] * 101, [6], [7]])
    assert "over 100 values" in logged[1].reason
    assert read[1:] == [[6], [6]]
