"""Python objects are edited as copies, and only in what a framework would show of them."""

import collections
import copy
import dataclasses
import enum
import functools
import types
from decimal import Decimal
from typing import NamedTuple

import attrs
import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest

from faultstream.agent.edits import differences, rename_keys
from tests.agent.edits.calls import pointers, wrong


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    price: Decimal


class Pair(NamedTuple):
    price: Decimal


class Model(pydantic.BaseModel, frozen=True):
    price: Decimal


class Open(pydantic.BaseModel, extra="allow"):
    pass


@attrs.frozen
class Attrs:
    price: Decimal


class Struct(msgspec.Struct, frozen=True):
    price: Decimal


RECORDS = [Frozen, Pair, Model, Open, Attrs, Struct, types.SimpleNamespace]


@pytest.mark.parametrize("record", RECORDS)
def test_a_record_is_copied_with_its_type(record):
    true = record(price=Decimal("4.50"))
    changed, [change] = wrong(true)
    assert (type(changed), change.pointer) == (record, "/price")
    assert changed.price != true.price == Decimal("4.50")
    assert differences(true, changed) == [change]
    assert rename_keys(true, {})[0] == {"price_v2": Decimal("4.50")}


@pytest.mark.parametrize(
    "true",
    [
        collections.defaultdict(int, qty=50),
        collections.Counter(qty=50),
        collections.UserDict(qty=50),
        types.MappingProxyType({"qty": 50}),
        collections.deque([50]),
        frozenset({50}),
        bytearray(b"50 left"),
        np.int64(50),
        np.float32(50.5),
        np.bool_(True),
        np.array([[50, 60]]),
        pd.Series({"qty": 50}),
        pd.DataFrame({"id": [7], "qty": [50], "day": [pd.Timestamp("2027-01-03")]}),
        pydantic.RootModel[list[int]]([50]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values_are_copied_with_their_type(true):
    text = str(true)
    changed, changes = wrong(true)
    assert (type(changed), str(true)) == (type(true), text)
    assert str(changed) != text
    assert differences(true, changed) == changes != []


def test_a_frame_keeps_its_identifiers_and_types_and_can_drift():
    true = pd.DataFrame({"id": [7, 8], "qty": [50, 60]}, index=[3, 3])
    changed, _ = wrong(true)
    assert (changed["id"].equals(true["id"]), changed.dtypes.equals(true.dtypes)) == (True, True)
    assert list(rename_keys(true, {})[0]) == ["id", "qty_v2"]
    assert differences(true, true[:1]) != []


class Printed:
    def __init__(self):
        self.qty, self.cost = 50, 40

    def __repr__(self):
        return f"{self.qty} left"


class Connection(Printed):
    def close(self):
        """Closing a copy would close the original too."""


def test_an_object_of_any_class_is_edited_in_what_its_own_text_shows():
    changed, _ = edit = wrong(true := Printed())
    assert (pointers(edit), true.qty, changed.cost) == (["/qty"], 50, 40)
    assert rename_keys(true, {})[1] == wrong(Connection())[1] == []


class Opaque:
    qty = 50


class Level(enum.IntEnum):
    HIGH = 50


@dataclasses.dataclass
class Unprintable:
    qty: int

    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize("make", [Opaque, lambda: Level.HIGH, lambda: Unprintable(5), lambda: iter([50])])
def test_what_cannot_be_edited_is_returned_as_it_is(make):
    true = make()
    for edited, changes in (wrong(true), rename_keys(true, {})):
        assert (edited is true, changes) == (True, [])


class Account(pydantic.BaseModel):
    margin: int = pydantic.Field(70, exclude=True)
    risk: int = pydantic.Field(80, repr=False)
    card: str = "4111-1111"
    amount_due: int = pydantic.Field(50, serialization_alias="amountDue")

    @pydantic.field_serializer("card")
    def mask(self, card):
        return "****"

    @pydantic.computed_field
    @functools.cached_property
    def doubled(self) -> int:
        return 2 * self.amount_due


class Statement(pydantic.BaseModel):
    id: int = 1
    account: Account


def test_hidden_fields_are_not_edited_and_computed_ones_follow():
    true = Account()
    assert true.doubled == 100
    changed, _ = edit = wrong(true, fields=("*",))
    assert pointers(edit) == ["/amountDue"]
    assert (changed.margin, changed.risk, changed.doubled) == (70, 80, 2 * changed.amount_due)
    assert pointers(wrong(true, fields=("amount_due",))) == ["/amountDue"]
    assert differences(true, Account(margin=1, risk=2, card="5")) == []


def test_drift_keeps_aliases_and_exposes_nothing():
    drifted, _ = rename_keys(Statement(account=Account()), {"amountDue": "due", "margin": "leak"})
    assert drifted == {"id": 1, "account": {"card": "****", "due": 50, "doubled": 100}}
    assert list(rename_keys(Account(), {"card": "pan"})[0]) == ["pan", "amountDue", "doubled"]


class Internal(Model):
    margin: int = 70


class Offer(pydantic.BaseModel):
    qty: int
    item: Model


def test_drift_does_not_expose_the_fields_of_a_subclass_that_the_declared_type_hides():
    drifted, _ = rename_keys(Offer(qty=1, item=Internal(price=4)), {})
    assert drifted == {"qty_v2": 1, "item": {"price": 4}}


@dataclasses.dataclass
class Quote:
    price: int
    cost: int
    floor: int = dataclasses.field(default=30, repr=False)

    def __str__(self):
        return f"It costs {self.price}"


def test_a_field_that_a_custom_text_leaves_out_is_not_edited_counted_or_exposed():
    true = Quote(price=50, cost=40)
    assert pointers(wrong(true)) == ["/price"]
    assert pointers(wrong([true])) == ["/0/price", "/0/cost"]  # A list shows the repr of its items.
    assert wrong(true, fields=("cost", "floor"))[1] == rename_keys(true, {})[1] == []
    assert differences(true, Quote(price=50, cost=1, floor=2)) == differences(true, copy.copy(true)) == []
