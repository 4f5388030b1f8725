"""A client for Prometheus' HTTP API: range queries, the list of rules and the server's clock."""

import time
from collections.abc import Mapping, Sequence
from typing import Generic, Literal, TypeVar

import aiohttp
import msgspec
from msgspec import Struct, field

from faultstream.clients.http import Endpoint, ReplyTooLarge, Unavailable
from faultstream.producers.base import MAX_NAME, MAX_SERIES, NAME_TOO_LONG
from faultstream.producers.prometheus.queries import Query
from faultstream.series import format_series
from faultstream.versioned import MALFORMED

T = TypeVar("T")

MAX_POINTS = 11_000
"""Prometheus refuses a range query with more steps than this."""
MAX_REPLY_BYTES = 128 * 2**20
"""This fits 100,000 series with a kilobyte of labels each, which cAdvisor's series can have."""

Row = dict[str, float]
"""The value of each series, by name, at one tick (a time at which the run samples its sources)."""

# Warnings with these prefixes are about a query's style. Any other warning means that data are missing.
_STYLE_WARNINGS = ("PromQL info:", "PromQL warning:")


class QueryError(Exception):
    """The server is healthy, but this query cannot be answered for these ticks."""


class PartialAnswer(QueryError):
    """Some of the stores behind the server did not answer, so a sum over the rest would be too low."""


class _Point(Struct, array_like=True, gc=False):
    time: float
    value: str


class _Series(Struct, gc=False):
    metric: msgspec.Raw
    values: tuple[_Point, ...] = ()


class _Matrix(Struct):
    result: list[_Series] | None


class _Scalar(Struct):
    result: tuple[float, str]


class Rule(Struct):
    """An alerting or recording rule, as /api/v1/rules lists it."""

    name: str
    type: str = "alerting"
    query: str = ""
    duration: float = 0.0
    """The rule's `for`, in seconds."""
    labels: dict[str, str] = {}
    health: str = "unknown"


class _RuleGroup(Struct):
    rules: list[Rule] | None = None


class _RuleGroups(Struct):
    groups: list[_RuleGroup] | None = None


class _Envelope(Struct, Generic[T]):
    status: Literal["success", "error"]
    data: T | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = field(default=False, name="isPartial")
    """VictoriaMetrics marks a partial answer with this flag, and not with a warning."""

    @property
    def omissions(self) -> list[str]:
        warnings = [warning for warning in self.warnings or () if not warning.startswith(_STYLE_WARNINGS)]
        return warnings or ["a storage node did not answer"] * self.is_partial


class PrometheusApi:
    """A client for one server. It raises `Unavailable` for an outage, and `QueryError` for a bad query."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession, timeout_s: float) -> None:
        self._endpoint = endpoint
        self._session = session
        self._timeout_s = timeout_s
        self._names: dict[Query, dict[bytes, str]] = {}

    async def skew_s(self) -> float:
        """How far the server's clock is ahead of ours, beyond what the round trip can explain."""
        sent = time.time()
        scalar, _ = await self._call("query", {"query": "time()"}, _Envelope[_Scalar])
        theirs, _ = scalar.result
        return theirs - min(max(theirs, sent), time.time())

    async def rules(self, kind: Literal["alert", "record"]) -> list[Rule]:
        found, _ = await self._call("rules", {"type": kind, "exclude_alerts": "true"}, _Envelope[_RuleGroups])
        rules = (rule for group in found.groups or () for rule in group.rules or ())
        return [rule for rule in rules if rule.type.startswith(kind)]

    async def rows(self, query: Query, ticks: Sequence[float], step_s: float) -> list[Row]:
        """Evaluate a query at consecutive ticks."""
        params = {
            "query": query.promql,
            "start": f"{ticks[0]:.3f}",
            "end": f"{ticks[-1]:.3f}",
            # In seconds, a step like 1.001 would lose its last millisecond to floating point.
            "step": f"{round(step_s * 1000)}ms",
        }
        try:
            matrix, omissions = await self._call("query_range", params, _Envelope[_Matrix])
        except ReplyTooLarge as error:
            raise QueryError(f"{error}; aggregate it or narrow its selector") from error
        if omissions:
            raise PartialAnswer(f"the answer is partial: {' '.join(omissions[0].split())[:200]}")

        result = matrix.result or []
        if len(result) > MAX_SERIES:
            raise QueryError(
                f"it has {len(result):,} series, over the limit of {MAX_SERIES:,}; "
                "aggregate it or narrow its selector"
            )

        rows: list[Row] = [{} for _ in ticks]
        for name, series in zip(self._name_all(query, result), result, strict=True):
            for point in series.values:
                index = round((point.time - ticks[0]) / step_s)
                if not 0 <= index < len(rows):
                    continue  # A caching front end may widen the range.
                if name in rows[index]:
                    raise QueryError(f"several metrics would be named {name}; give each a query of its own")
                rows[index][name] = _number(point.value)
        return rows

    def _name_all(self, query: Query, result: Sequence[_Series]) -> list[str]:
        """Name each series. Names from the last reply are reused, since formatting is a step's main cost."""
        known, current, names = self._names.get(query, {}), {}, []
        for series in result:
            labels = bytes(series.metric)
            name = current[labels] = known.pop(labels, "") or _name(query, labels)
            names.append(name)
        self._names[query] = current
        return names

    async def _call(
        self, method: str, params: Mapping[str, str], schema: type[_Envelope[T]]
    ) -> tuple[T, list[str]]:
        """Return the data, and what the server says that it left out."""
        reply = await self._endpoint.request(
            self._session,
            path=f"/api/v1/{method}",
            params=params,
            accept="application/json",
            timeout_s=self._timeout_s,
            max_bytes=MAX_REPLY_BYTES,
        )
        try:
            envelope = msgspec.json.decode(reply.body, type=schema)
        except MALFORMED:
            if reply.status == 429 or reply.status >= 500:
                raise Unavailable(f"is not serving queries (HTTP {reply.status})") from None
            raise Unavailable(
                f"is not a Prometheus API: /api/v1/{method} gave HTTP {reply.status}, {reply.content_type}; "
                "give the server's base URL"
            ) from None
        if envelope.status == "success" and envelope.data is not None:
            return envelope.data, envelope.omissions
        reason = " ".join(envelope.error.split()) or f"no data in its reply (HTTP {reply.status})"
        raise QueryError(reason) if reply.status in (400, 422) else Unavailable(reason)


def _name(query: Query, written: bytes) -> str:
    try:
        labels = msgspec.json.decode(written, type=dict[str, str])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise QueryError(f"the labels of one of its series cannot be read: {error}") from None
    labels.pop("__name__", None)
    if len(name := format_series(query.name, labels)) > MAX_NAME:
        raise QueryError(f"{NAME_TOO_LONG}; drop the long label")
    return name


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise QueryError(f"its value {text[:40]!r} is not a number") from None
