"""What the faults that edit do to a document."""

import functools
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.agent.edits import alter_values, rename_keys, wrong_confidence, wrong_value
from faultstream.agent.rules.tools import ConfidenceParams, WrongValuesParams

FINITE = st.floats(allow_nan=False, allow_infinity=False)


def wrong(document, seed="seed", **params):
    return alter_values(document, functools.partial(wrong_value, WrongValuesParams(**params), seed))


@pytest.mark.parametrize("mode", ["delta", "garble"])
@given(value=st.integers() | FINITE | st.decimals(-1e6, 1e6, places=2) | st.text() | st.booleans())
def test_a_wrong_value_differs_keeps_its_type_and_is_the_same_on_a_second_read(mode, value):
    [first, second] = [wrong({"x": value}, fields=("x",), mode=mode)[0]["x"] for _ in range(2)]
    assert first == second != value
    assert type(first) is type(value)
    assert not isinstance(first, float) or math.isfinite(first)


@given(value=st.integers(1000, 10**9), seed=st.text("abc"))
def test_a_delta_lies_between_half_the_magnitude_and_all_of_it(value, seed):
    assert 0.099 <= abs(wrong(value, seed, magnitude=0.2)[0] / value - 1) <= 0.201


def test_by_default_only_numbers_that_identify_nothing_change():
    document = {"id": 1, "order_id": 2, "userId": 3, "paid": True, "name": "tea", "lines": [{"qty": 4}]}
    assert wrong(document)[1] == ["/lines/0/qty"]
    assert document["lines"] == [{"qty": 4}]


@dataclass(frozen=True)
class Frozen:
    price: Decimal


class Pair(NamedTuple):
    price: Decimal


class Model(pydantic.BaseModel):
    price: Decimal


@pytest.mark.parametrize("record", [Frozen, Pair, Model])
def test_a_python_record_is_copied_with_its_type(record):
    true = record(price=Decimal("4.50"))
    changed, pointers = wrong(true)
    assert (type(changed), pointers) == (record, ["/price"])
    assert changed.price != true.price == Decimal("4.50")


def test_a_rename_reaches_any_depth_and_overwrites_no_key():
    document = {"qty": 1, "quantity": 2, "lines": [{"qty": 3}]}
    assert rename_keys(document, {"qty": "quantity"}) == (
        {"qty": 1, "quantity": 2, "lines": [{"quantity": 3}]},
        ["/lines/0/qty"],
    )


@pytest.mark.parametrize(("mode", "expected"), [("inflate", 0.9), ("deflate", 0.4), ("invert", 0.5)])
def test_a_confidence_moves_towards_its_modes_goal(mode, expected):
    assert wrong_confidence(ConfidenceParams(mode=mode, magnitude=0.5), "seed", "confidence", 0.8) == expected


@pytest.mark.parametrize("mode", ["inflate", "deflate", "invert", "random"])
@given(score=st.floats(0, 1), seed=st.text("abc"))
def test_a_confidence_stays_a_probability(mode, score, seed):
    assert 0 <= wrong_confidence(ConfidenceParams(mode=mode), seed, "confidence", score) <= 1
