"""Tells from a field's name and its neighbours whether the field is data that a model would act on."""

import enum
import functools
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from faultstream.agent.edits.names import Kind, kind_of_name

BARE_FIELD = "result"
"""The field name by which a rule selects a value that has no key, such as a result that is just a number."""


class Role(enum.IntEnum):
    """What a value is to the model. The lower the role, the more it matters."""

    DATA = enum.auto()
    DOUBTFUL = enum.auto()
    """Data in a reply that has no other, and bookkeeping otherwise: a latency, or a page's number."""
    LABEL = enum.auto()
    """An identifier, a date or the like. It is never made wrong by default, but it can be stale."""
    BOOKKEEPING = enum.auto()
    """It describes the reply and not the answer."""


_PAYLOADS = frozenset(
    {"data", "result", "results", "items", "content", "text", "answer", "output", "body", "payload"}
    | {"response", "records", "rows", "hits", "value", "message", "matches", "documents"}
)
_PASSAGES = frozenset(
    {"text", "content", "page_content", "snippet", "excerpt", "chunk", "document", "documents"}
    | {"_source", "hits", "payload"}
)
_STAMP_NAMES = ("time", "created", "generated", "updated", "modified", "dt", "t")
_CLOCK_FIELDS = ("timezone", "tz", "date", "datetime", "weekday", "utc_offset")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(?!00(?!\.\d*[1-9]))\d\d")
_MIN_EPOCH_S = 10**9


class Neighbours:
    """The fields of one object, which decide what an ambiguous name means in it.

    >>> Neighbours({"meter": "A", "usage": 412}).role("usage", 412).name
    'DATA'
    >>> Neighbours({"items": ["a"], "total": 31, "page": 1}).role("total", 31).name
    'BOOKKEEPING'
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def role(self, name: str, value: Any) -> Role:
        match kind := kind_of_name(name):
            case Kind.PLAIN:
                is_run_time = "stdout" in self._fields and name.startswith("duration")
                return Role.BOOKKEEPING if is_run_time else Role.DATA
            case Kind.IDENTIFIER | Kind.LABEL:
                return Role.LABEL
            case Kind.ENTITY:
                return Role.DATA if isinstance(value, float | Decimal | bool) else Role.LABEL
            case Kind.TIME:
                return self._role_of_time(name, value)
            case Kind.STATUS_CODE:
                return Role.BOOKKEEPING if self._has_answer else Role.LABEL
            case Kind.STAMP:
                return Role.BOOKKEEPING if self._has_data else Role.LABEL
            case Kind.SECTION:
                is_amount = isinstance(value, int | float | Decimal) and not self._has_payload
                is_passage = name == "metadata" and self._is_a_vector
                return Role.BOOKKEEPING if self._has_data and not (is_amount or is_passage) else Role.DATA
            case Kind.RANKING:
                is_points = isinstance(value, int) and name not in ("rank", "position")
                return Role.BOOKKEEPING if self._is_a_hit and not is_points else Role.DATA
            case Kind.USAGE:
                return self._role_of_usage(name, value)
            case Kind.STATUS:
                is_code = isinstance(value, int) and value >= 100
                is_fine = isinstance(value, str) and value.lower() in ("ok", "success")
                return Role.LABEL if is_code or is_fine else Role.DATA
            case Kind.OUTCOME:
                return Role.LABEL if isinstance(value, bool) else Role.DATA
            case Kind.TIMING if name == "number" and ("id" in self._fields or "title" in self._fields):
                return Role.LABEL
            case Kind.TIMING:
                return Role.BOOKKEEPING if self._has_payload else Role.DOUBTFUL
            case Kind.PAGING | Kind.LIMIT | Kind.COUNTER:
                return self._role_in_paging(kind, value)
        return Role.BOOKKEEPING

    def _role_of_time(self, name: str, value: Any) -> Role:
        """Tell an instant from a length of time. A bare `time` that is exact to the second is a stamp."""
        is_epoch = isinstance(value, int | float) or (isinstance(value, Decimal) and value.is_finite())
        is_epoch = is_epoch and value >= _MIN_EPOCH_S
        if not (is_epoch or (isinstance(value, str | datetime) and _INSTANT.match(str(value)))):
            return Role.DATA
        is_stamp = name.lower() in _STAMP_NAMES and self._has_data
        return Role.BOOKKEEPING if is_stamp else Role.LABEL

    def _role_of_usage(self, name: str, value: Any) -> Role:
        counts_tokens = "token" in name.lower() or (
            isinstance(value, Mapping) and any("token" in str(key).lower() for key in value)
        )
        if self._has_payload and (counts_tokens or isinstance(value, Mapping)):
            return Role.BOOKKEEPING
        return Role.BOOKKEEPING if counts_tokens and self._has_answer else Role.DATA

    def _role_in_paging(self, kind: Kind, value: Any) -> Role:
        if isinstance(value, Mapping) and "hits" in self._fields:  # Elasticsearch's total.
            return Role.BOOKKEEPING
        if not isinstance(value, int) and not (isinstance(value, str) and kind is Kind.PAGING):
            return Role.DATA if value is not None else Role.BOOKKEEPING
        if kind is Kind.COUNTER:
            if self._pagers >= (1 if self._lengths else 2):
                return Role.BOOKKEEPING
            if value not in self._lengths:
                return Role.DATA
            return Role.DOUBTFUL if value else Role.BOOKKEEPING
        if self._lengths or self._has_payload or self._pagers >= 2:
            return Role.BOOKKEEPING
        return Role.DATA if kind is Kind.LIMIT else Role.DOUBTFUL

    @functools.cached_property
    def _kinds(self) -> list[Kind]:
        return [kind_of_name(name) for name in self._fields]

    @functools.cached_property
    def _pagers(self) -> int:
        return self._kinds.count(Kind.PAGING) + self._kinds.count(Kind.LIMIT)

    @functools.cached_property
    def _has_data(self) -> bool:
        """Whether the object says more than the time. If not, a stamp or a section is the answer itself."""
        aside = (Kind.BOOKKEEPING, Kind.STAMP, Kind.SECTION, Kind.TIME, Kind.OUTCOME)
        return any(kind_of_name(name) not in aside and name not in _CLOCK_FIELDS for name in self._fields)

    @functools.cached_property
    def _has_answer(self) -> bool:
        """Whether the object does more than say what it is about."""
        return "name" in self._fields or not {Kind.PLAIN, Kind.COUNTER, Kind.RANKING}.isdisjoint(self._kinds)

    @functools.cached_property
    def _is_a_hit(self) -> bool:
        """Whether the object is something that a search found, whose score only says how well it matched."""
        is_verdict = "label" in self._fields or "sentiment" in self._fields
        return self._is_a_vector or not (is_verdict or _PASSAGES.isdisjoint(self._fields))

    @functools.cached_property
    def _is_a_vector(self) -> bool:
        """Whether the object is a vector store's match, which says all that it has to say in `metadata`."""
        metadata = self._fields.get("metadata")
        if not isinstance(metadata, Mapping) or not _PASSAGES.isdisjoint(self._fields):
            return False
        return Kind.RANKING in self._kinds and not (_PASSAGES | {"name", "title"}).isdisjoint(metadata)

    @functools.cached_property
    def _has_payload(self) -> bool:
        return not _PAYLOADS.isdisjoint(self._fields)

    @functools.cached_property
    def _lengths(self) -> set[int]:
        """The lengths of the lists among the fields."""
        return {len(value) for value in self._fields.values() if isinstance(value, list | tuple)}


@functools.lru_cache(maxsize=4096, typed=True)
def role_of_name(name: str, value: float) -> Role:
    """Return the role of a value that a text names, whose neighbours are unknown."""
    return Neighbours({"": None}).role(name, value)
