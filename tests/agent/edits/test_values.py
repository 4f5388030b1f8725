"""Which fields of a document are made wrong, and how."""

import enum
import json
import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.agent.calls import Change
from faultstream.agent.edits import wrong_words
from faultstream.agent.rules.tools import WrongValuesParams
from tests.agent.edits.calls import befores, overconfident, pointers, wrong

FINITE = st.floats(allow_nan=False, allow_infinity=False)
State = enum.Enum("State", "PAID UNPAID DRAFT")


@pytest.mark.parametrize("mode", ["delta", "garble"])
@given(value=st.integers() | FINITE | st.decimals(-1e6, 1e6, places=2) | st.text() | st.booleans())
def test_a_wrong_value_differs_keeps_its_type_and_is_the_same_on_a_second_read(mode, value):
    [first, second] = [wrong({"x": value}, fields=("x",), mode=mode)[0]["x"] for _ in range(2)]
    assert first == second != value
    assert type(first) is type(value)
    assert not isinstance(first, float) or math.isfinite(first)


@given(value=st.integers(10, 10**9) | st.decimals("0.1", 1000, places=2).map(float), seed=st.text("abc"))
def test_a_delta_lies_between_half_the_magnitude_and_all_of_it(value, seed):
    assert 0.099 <= abs(wrong(value, seed, magnitude=0.2)[0] / value - 1) <= 0.201


def test_by_default_only_numbers_that_identify_nothing_change():
    document = {"id": 1, "order_id": 2, "userId": 3, "paid": True, "name": "tea", "lines": [{"qty": 4}]}
    assert pointers(wrong(document)) == ["/lines/0/qty"]
    assert document["lines"] == [{"qty": 4}]


BOOKKEEPING = [
    {"page": 2, "limit": 20, "total": 45, "count": 1, "has_more": True},
    {"pageSize": 20, "offset": 40, "totalCount": 45, "next": "/items?offset=60"},
    {"status_code": 200, "status": 200, "ok": True, "took_ms": 12, "latency_ms": 40, "request_id": 81},
    {"usage": {"prompt_tokens": 9, "total_tokens": 12}, "metadata": {"rows": 3, "cached": True}},
    {"created": 1798761600, "timestamp": 1798761600.5, "updated_at": "2027-01-01T10:00:03Z", "year": 2027},
    {"order_number": 1042, "invoice": 7, "zip": "94103", "version": 1.2, "phone": "5551234567"},
    {"_meta": {"cost": 3}, "links": {"count": 4}, "artifact": [1, 2], "rateLimit": {"remaining": 9}},
]


@pytest.mark.parametrize("aside", BOOKKEEPING)
def test_bookkeeping_and_identifiers_stay_true_even_if_nothing_else_can_change(aside):
    assert pointers(wrong({"items": [{"price": 4.5}]} | aside)) == ["/items/0/price"]
    assert pointers(wrong({"items": ["tea"]} | aside)) == []


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"meter": "A7", "usage": 412.5, "cost": 80}, ["/usage", "/cost"]),
        ({"account": "acme", "usage": {"storage_gb": 12}, "timestamp": 1798761600}, ["/usage/storage_gb"]),
        ({"usage": {"total_tokens": 1200}}, ["/usage/total_tokens"]),
        ({"book": "Dune", "page": 212}, ["/page"]),
        ({"count": 14}, ["/count"]),
        ({"names": ["a", "b"], "count": 2}, ["/count"]),
        ({"lines": [{"price": 60}], "total": 120}, ["/lines/0/price", "/total"]),
        ({"balance": 200, "limit": 5000}, ["/balance", "/limit"]),
        ({"service": "api", "latency_ms": 120}, ["/latency_ms"]),
        ({"wait_time": 12, "price_per_year": 90, "room": 21.5}, ["/wait_time", "/price_per_year", "/room"]),
        ({"order": {"total": "120.50"}, "invoice": "Invoice 7: $30"}, ["/order/total", "/invoice"]),
    ],
)
def test_data_with_a_bookkeepers_name_can_be_made_wrong(document, expected):
    assert pointers(wrong(document)) == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ([{"text": "The fee is $25", "score": 0.8, "rank": 1}], ["/0/text"]),
        ([{"snippet": "There is a fee", "distance": 0.2, "position": 1}], []),
        ({"documents": [["It is 25"]], "metadatas": [[{"n": 3}]], "distances": [[0.3]]}, ["/documents/0/0"]),
        ({"id": "a", "score": 0.9, "metadata": {"text": "The fee is $25"}}, ["/metadata/text"]),
        ({"total": {"value": 1}, "hits": [{"_score": 1.3, "_source": {"qty": 4}}]}, ["/hits/0/_source/qty"]),
        ({"id": "a", "score": 0.9, "metadata": {"rows": 3}}, ["/score"]),
        ({"text": "Fine tea", "label": "praise", "score": 0.9}, ["/score"]),
        ({"content": "A post", "score": 120}, ["/score"]),
        ({"name": "Cafe", "distance": 1.2}, ["/distance"]),
    ],
)
def test_a_search_hit_is_wrong_in_what_it_says_and_not_in_how_well_it_matched(document, expected):
    assert pointers(wrong(document)) == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"columns": ["qty", "id"], "rows": [[3, 7]]}, ["/rows/0/0"]),
        ([["order_id", "year", "total"], ["7", "2026", "120"]], ["/1/2"]),
        ([(7, "Ada", 52000)], ["/0/2"]),
        ([(42, "Rock")], ["/0/0"]),
        ([[1798761600000, 4.5], [1798761660000, 4.6]], ["/0/1", "/1/1"]),
        ([[3, 4]], ["/0/0", "/0/1"]),
    ],
)
def test_a_row_keeps_its_key_and_its_time(document, expected):
    assert pointers(wrong(document)) == expected


def test_fields_select_a_column_and_a_key_in_any_spelling():
    assert pointers(wrong({"columns": ["qty", "price"], "rows": [[3, 3]]}, fields=("qty",))) == ["/rows/0/0"]
    assert pointers(wrong({"unitPrice": 4, "qty": 3}, fields=("unit_price",))) == ["/unitPrice"]


def test_fields_override_the_default():
    document = {"id": 7, "items": [{"qty": 3}], "page": 2, "meta": {"rows": 9, "id": 4}, "day": "2027-01-03"}
    edit = wrong(document, fields=("page", "meta", "day"))
    assert pointers(edit) == ["/page", "/meta/rows", "/day"]
    assert pointers(wrong(document, fields=("id",))) == ["/id", "/meta/id"]


@pytest.mark.parametrize("fields", [(), ("total",)])
@pytest.mark.parametrize("mode", ["delta", "garble"])
@given(seed=st.text("abc"))
def test_a_fact_stated_several_times_gets_one_wrong_value(fields, mode, seed):
    def reply(total):
        nested = json.dumps({"total": total})
        return {"total": total, "due": {"total": f"{total:.2f}"}, "note": f"Pay ${total:,.2f}", "raw": nested}

    edited, _ = wrong(reply(1204.5), seed, fields=fields, mode=mode)
    edited["raw"] = json.dumps(json.loads(edited["raw"]))
    assert edited == reply(edited["total"]) != reply(1204.5)


@pytest.mark.parametrize("fields", [(), ("total", "due")])
def test_numbers_in_text_can_be_left_true(fields):
    reply = {"total": 120, "due": "120", "note": "Pay 120, total: 120"}
    assert pointers(wrong(reply, fields=fields, in_text=False)) == ["/total", "/due"]


def test_a_fact_that_is_whole_in_one_place_stays_whole_and_cents_move_with_dollars():
    edited, _ = wrong({"qty": 200.0, "note": "200 left", "cents": 12055, "price": "$120.55"})
    assert edited["note"] == f"{edited['qty']:.0f} left" != "200 left"
    assert edited["qty"].is_integer()
    assert edited["price"] == f"${edited['cents'] / 100:.2f}" != "$120.55"


def test_an_identifier_that_prose_repeats_stays_true():
    assert befores(wrong({"id": 4711, "note": "4711 ships in 3 days"})) == ["3"]


@pytest.mark.parametrize(
    ("true", "expected"),
    [
        ({"in_stock": True, "ok": True, "took_ms": 3}, {"in_stock": False, "ok": True, "took_ms": 3}),
        (False, True),
        ("Yes", "No"),
        ({"id": 7, "status": "paid"}, {"id": 7, "status": "unpaid"}),
        ("Item 7 is in stock.", "Item 7 is out of stock."),
        ("It's always sunny in Paris", "It's always rainy in Paris"),
        ({"state": State.PAID, "other": State.DRAFT}, {"state": State.UNPAID, "other": State.DRAFT}),
        (
            {"number": 12, "title": "Crash", "livemode": True},
            {"number": 12, "title": "Crash", "livemode": True},
        ),
        ("Paris", "Paris"),
        ("There is no open order", "There is no open order"),
        ({"items": [], "more": False}, {"items": [], "more": False}),
    ],
)
def test_a_reply_without_numbers_has_its_truths_reversed_or_is_left(true, expected):
    edited, changes = wrong(true)
    assert (edited, bool(changes)) == (expected, expected != true)


def test_json_in_text_keeps_every_other_character():
    text = '{\n\t"note" : "caf\\u00e9 \\/",\n\t"rate":1e3, "id": 1.50,\n\t"price":  120.50 }\n'
    edited, [change] = wrong(text, fields=("price",))
    assert edited == text.replace("120.50", change.after) != text
    assert len(change.after.partition(".")[2]) == 2


def test_json_is_found_in_lines_fences_strings_and_bytes():
    line = '{"id": 7, "page": 1, "items": [0]}'
    changed = line.replace("[0]", "[1]")
    for form in ("{0}\n{0}\n", "Found:\n```json\n{0}\n```"):
        assert wrong(form.format(line))[0] == form.format(changed)
    assert wrong(json.dumps(json.dumps({"body": line})))[0] == json.dumps(json.dumps({"body": changed}))
    assert wrong(line.encode())[0] == changed.encode()
    assert wrong(b"\x89PNG\x00 12 ")[1] == wrong(b"\xff 12")[1] == []


def test_a_change_names_the_number_as_written_and_no_secret():
    assert befores(wrong({"note": "The total is $1,204.50."})) == ["1,204.50"]
    secrets = {"api_key": "hunter22", "credentials": {"user": "ada"}, "note": "password: 123456"}
    _, changes = wrong(secrets, fields=("api_key", "user", "password"))
    assert changes == [
        Change(pointer, "***", "***") for pointer in ("/api_key", "/credentials/user", "/note")
    ]


def test_a_message_of_words_loses_its_most_telling_one():
    message = {"role": "user", "content": "Book the afternoon flight to Porto, as Porto is near"}
    edited, changes = wrong_words(message, WrongValuesParams(), "seed")
    assert edited == message | {"content": message["content"].replace("Porto", changes[0].after)} != message


@pytest.mark.parametrize(("mode", "expected"), [("inflate", 0.9), ("deflate", 0.4), ("invert", 0.5)])
def test_a_confidence_moves_towards_its_modes_goal(mode, expected):
    assert overconfident({"confidence": 0.8}, mode=mode, magnitude=0.5)[0] == {"confidence": expected}


@pytest.mark.parametrize("mode", ["inflate", "deflate", "invert", "random"])
@given(score=st.floats(0, 1), seed=st.text("abc"))
def test_a_confidence_stays_a_probability(mode, score, seed):
    assert 0 <= overconfident({"confidence": score}, seed, mode=mode)[0]["confidence"] <= 1


@pytest.mark.parametrize(
    ("true", "expected"),
    [
        ({"confidence": "0.60", "note": "60% sure of 3"}, {"confidence": "0.80", "note": "80% sure of 3"}),
        ({"Confidence": 60, "scores": [0.6]}, {"Confidence": 80, "scores": [0.8]}),
        ("I am 60% confident", "I am 80% confident"),
        ("Cat (confidence: 0.6), 3 seen", "Cat (confidence: 0.8), 3 seen"),
        ("Spam, with 1% probability. 4 links", "Spam, with 50% probability. 4 links"),
        ("| label | Score |\n|---|---|\n| 2 cats | 0.6 |", "| label | Score |\n|---|---|\n| 2 cats | 0.8 |"),
    ],
)
def test_a_confidence_is_found_in_text(true, expected):
    assert overconfident(true, magnitude=0.5)[0] == expected


def test_cycles_shared_objects_and_deep_nesting_end():
    loop = {"qty": 0}
    loop["self"] = loop
    shared, deep = [Decimal(0)], []
    for _ in range(5000):
        deep = [deep]
    assert wrong(loop)[0]["qty"] == wrong({"qty": 0, "deep": deep})[0]["qty"] == 1
    assert wrong([shared, shared])[0] == [[1], [1]]
    assert wrong("[" * 5000 + "]" * 5000)[1] == []
