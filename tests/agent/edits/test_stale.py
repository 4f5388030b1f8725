"""What counts as an older reply."""

import pytest

from faultstream.agent.edits import differences
from faultstream.agent.history import Snapshot, SnapshotHistory


@pytest.mark.parametrize(
    ("current", "older"),
    [
        ({"qty": 3, "requestId": "a", "_meta": {"n": 1}}, {"requestId": "b", "qty": 3.0}),
        ({"qty": 3, "timestamp": 1, "latency_ms": 4}, {"qty": 3, "timestamp": 2, "latency_ms": 9}),
        ({"city": "Rome", "fetched_at": "10:00"}, {"city": "Rome", "fetched_at": "10:01"}),
        ({"qty": 3, "time": "2027-01-01T10:00:03"}, {"qty": 3, "time": "2027-01-01T10:00:04"}),
        ('{"qty": 3, "trace_id": "a"}', b'{"qty":3,"trace_id":"b"}'),
        ("3 left as of 2027-01-01T10:00:03Z", "3 left as of 2027-01-01T10:00:09Z"),
        ("[10:00:03] 3 left (request id: a1, took 4 ms)", "[10:00:09] 3 left (request id: b2, took 12 ms)"),
        ("qty,request_id\n3,a", "qty,request_id\n3,b"),
        ("3 left at 2027-01-01T10:00:03Z", "3 left at 2027-01-01T10:00:09Z"),
        ({"qty": 3, "created": 1798761600}, {"qty": 3, "created": 1798761601}),
        (
            {"c": 4.5, "t": 1798761600, "localtime": "10:00"},
            {"c": 4.5, "t": 1798761605, "localtime": "10:01"},
        ),
        ({"rows": [1], "query_id": "a", "search_metadata": {"id": "a"}}, {"rows": [1], "query_id": "b"}),
        ({"stdout": "5 passed in 0.52s", "duration": 0.6}, {"stdout": "5 passed in 0.61s", "duration": 0.7}),
        ([{"text": "No fee", "score": 0.81}], [{"text": "No fee", "score": 0.82}]),
        (object(), object()),
    ],
)
def test_a_reply_that_differs_only_in_bookkeeping_is_not_stale(current, older):
    assert differences(current, older) == []


@pytest.mark.parametrize(
    ("current", "older", "expected"),
    [
        ({"owner_id": 3}, {"owner_id": 4}, ("/owner_id", "3", "4")),
        ({"due_date": "2027-01-03"}, {"due_date": "2027-01-05"}, ("/due_date", "2027-01-03", "2027-01-05")),
        (
            {"now": "10:00", "timezone": "UTC"},
            {"now": "09:59", "timezone": "UTC"},
            ("/now", "10:00", "09:59"),
        ),
        ({"host": "a", "latency_ms": 9}, {"host": "a", "latency_ms": 4}, ("/latency_ms", "9", "4")),
        ({"status_code": 503}, {"status_code": 200}, ("/status_code", "503", "200")),
        ({"items": []}, {"items": [{"token": "abcd"}]}, ("/items/0", "", "1 field")),
        ({"paid": True}, {"paid": 1}, ("/paid", "True", "1")),
        ("The total is $1,204.50.", "The total is $980.", ("", "1,204.50", "980")),
        ("It leaves at 10:30 today", "It leaves at 11:00 today", ("", "10:30", "11:00")),
        ("Tea is sold out now", "Tea is here now", ("", "sold out", "here")),
        ("Your token: abcd1234", "Your token: efgh5678", ("", "***", "***")),
    ],
)
def test_a_real_difference_is_named(current, older, expected):
    [change] = differences(current, older)
    assert (change.pointer, change.before, change.after) == expected


def snapshots(*quantities):
    return [Snapshot(b'{"qty": %d, "request_id": %d}' % (qty, n)) for n, qty in enumerate(quantities)]


def test_the_history_keeps_the_last_reply_that_really_differs():
    history = SnapshotHistory()
    replies = snapshots(1, 1, 2, 2, 2, 3)
    older = [history.store("shop", "a", reply) for reply in replies]
    assert older == [None, None, replies[1], replies[1], replies[1], replies[4]]


def test_replies_that_were_not_compared_serve_a_later_rule(monkeypatch):
    history = SnapshotHistory()
    *earlier, current = replies = snapshots(1, 1, 2, 2, 2)
    with monkeypatch.context() as patch:
        patch.delattr(Snapshot, "differences")
        for reply in earlier:
            history.append("shop", "a", reply, is_wanted=False)
    assert history.store("shop", "a", current) == replies[1]


def test_a_waiting_rule_keeps_the_last_real_difference_through_any_number_of_reads():
    history = SnapshotHistory()
    *earlier, current = replies = snapshots(1, 2, 3, *[2] * 50)
    for reply in earlier:
        history.append("shop", "a", reply, is_wanted=True)
    assert history.store("shop", "a", current) == replies[2]
