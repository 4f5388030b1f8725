"""Renaming keys and halving batches."""

import pytest

from faultstream.agent.calls import Change
from faultstream.agent.edits import halve_batch, rename_keys


def test_a_rename_reaches_any_depth_and_overwrites_no_key():
    document = {"qty": 1, "quantity": 2, "lines": [{"qty": 3}]}
    assert rename_keys(document, {"qty": "quantity"}) == (
        {"qty": 1, "quantity": 2, "lines": [{"quantity": 3}]},
        [Change("/lines/0/qty", "qty", "quantity")],
    )


@pytest.mark.parametrize(
    ("true", "drifted"),
    [
        ('{"status":"ok","page":1,"meta":{"a":1},"data":[{"id":7,"qty":1.50}]}', '"qty_v2":1.50'),
        ('{"result": "{\\"qty\\": 3}"}', '\\"qty_v2\\"'),
        ("{'id': 7, 'qty': 3}", "'qty_v2'"),
        ('{"query": "tea", "timed_out": false, "url": "/items", "hits": 3}', '"hits_v2"'),
        ('{"url": "/items"}', '"url_v2"'),
        ("id,qty\n7,3", "id,qty_v2\n"),
        ("| id | qty |\n|---|---|\n| 7 | 3 |", "| qty_v2 |"),
    ],
)
def test_by_default_the_first_key_of_the_answer_is_renamed(true, drifted):
    edited, _ = rename_keys(true, {})
    assert drifted in edited
    assert edited.replace("_v2", "") == true


@pytest.mark.parametrize("true", ["3 left, and more soon", 12, {"id": 7, "request_id": "a"}, [1, 2]])
def test_a_reply_without_such_a_key_is_left(true):
    assert rename_keys(true, {}) == (true, [])


@pytest.mark.parametrize(
    ("true", "halved"),
    [
        ({"meta": {"tags": [1, 2]}, "ids": (1, 2, 3)}, {"meta": {"tags": [1, 2]}, "ids": (1,)}),
        ({"rows": '[ {"n": 1.50}, {"n": 2} ]'}, {"rows": '[ {"n": 1.50} ]'}),
        ({"rows": [[1, 2], [3, 4]]}, {"rows": [[1, 2]]}),
        ({"rows": [1]}, {"rows": [1]}),
    ],
)
def test_the_batch_is_halved(true, halved):
    edited, changes = halve_batch(true, ())
    assert (edited, bool(changes)) == (halved, halved != true)
