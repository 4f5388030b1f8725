"""Tells from a field's name and its neighbours whether the field is data that a model would act on."""

import enum
import functools
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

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


class Kind(enum.Enum):
    """What a name suggests. `Neighbours.role` settles the kinds that depend on their context."""

    PLAIN = enum.auto()
    IDENTIFIER = enum.auto()
    LABEL = enum.auto()
    ENTITY = enum.auto()
    TIME = enum.auto()
    BOOKKEEPING = enum.auto()
    STAMP = enum.auto()
    SECTION = enum.auto()
    USAGE = enum.auto()
    STATUS = enum.auto()
    STATUS_CODE = enum.auto()
    OUTCOME = enum.auto()
    TIMING = enum.auto()
    RANKING = enum.auto()
    PAGING = enum.auto()
    LIMIT = enum.auto()
    COUNTER = enum.auto()


_ENTITIES = (
    "account|apartment|apt|article|batch|booking|bug|build|cart|case|channel|chapter|contract|customer|"
    "employee|ext|extension|figure|flight|floor|gate|invoice|issue|item|job|line|member|option|order|part|"
    "patient|phase|platform|policy|pr|product|question|receipt|record|request|reservation|"
    "room|route|row|rule|seat|section|shipment|step|store|suite|table|task|terminal|ticket|track|"
    "transaction|user|warehouse|zone|"
    "auftrag|bestellung|rechnung|commande|facture|pedido|factura|fatura|ordine|fattura|заказ"
)
"""Nouns after which a whole number says which one, and not how many."""
STAMP_VERBS = (
    "accessed|cached|checked|computed|fetched|generated|measured|modified|observed|processed|queried|quoted|"
    "read|refreshed|requested|responded|retrieved|served|synced|updated"
)
_TIME_UNIT = "(_in)?(_(ms|s|sec|secs|seconds|millis|milliseconds|us|ns))?"
_PATTERNS = {
    Kind.BOOKKEEPING: (
        r"(x_)?(request|req|trace|span|correlation|response|call|tool_call|query|search)_?id|etag|nonce|traceparent|"
        r"(api|schema|protocol)_version|"
        r"system_fingerprint|(from_|is_)?cached?(_hit)?|cache_(age|ttl)\w*|retry_after\w*|"
        r"(x_)?rate_?limit_\w+|(\w+_)?cursor|(next_|continuation_)(page_)?token|page_token|typename|"
        rf"(took|elapsed|time_taken|(elapsed|query|search|processing|execution|generation)_?(time|ms)){_TIME_UNIT}"
    ),
    Kind.STAMP: (
        r"(\w+_)?(timestamp|ts)(_(ms|utc))?|now|as_of|(server|current|request|response)_(date|time_utc)|"
        rf"(server|current|local)_?time|(last_)?({STAMP_VERBS})(_(at|on))|last_({STAMP_VERBS}|update)"
    ),
    Kind.SECTION: (
        r"((response|search|query)_)?meta(_?datas?)?|pagination|paging|page_info|links|(response_)?headers|"
        r"debug(_info)?|trace|extensions|rate_?limits?|artifact|timings?|telemetry|diagnostics|shards"
    ),
    Kind.USAGE: r"(token_)?usage(_metadata)?|(prompt|completion|input|output|total)_tokens|tokens_used",
    Kind.STATUS: r"status",
    Kind.STATUS_CODE: r"(http|status|response)_?(status_)?code|http(_status)?|cod",
    Kind.OUTCOME: r"ok|success|(is_)?error|truncated|timed_out|incomplete_results|livemode",
    Kind.TIMING: rf"(latency|response_time|ttl){_TIME_UNIT}|(duration|time)_ms|attempts?|retries|number|v",
    Kind.RANKING: r"((max|relevance|similarity|rerank)_)?scores?|similarity|distances?|rank|position",
    Kind.PAGING: (
        r"((current|next|prev|previous|last|first|per)_)?page|page_(size|number|num|no|index|count)|"
        r"(total|num)_pages|(items|results)_per_page|offset|skip|start_(index|at)|max_results|"
        r"more|has_(more|next|prev|previous)(_page)?|is_last(_page)?|next|prev|previous"
    ),
    Kind.LIMIT: r"limit",
    Kind.COUNTER: (
        r"count|total|size|pages|returned|total_(count|results|items|records|hits|elements|entries|size)|"
        r"(results?|items?|rows?|records?)_count|num_(results|found|items)"
    ),
    Kind.IDENTIFIER: r"(\w+_)?(ids?|uuid|guid)",
    Kind.LABEL: (
        r"(\w+_)?(sku|isbn|ean|upc|gtin|iban|vin|ssn|pid|pk|ref|reference|(bar|exit|return|zip|post)?code|zip|phone|"
        r"mobile|tel|telephone|fax|version|revision|port|idx|seq|sequence|serial|hash|sha|checksum|"
        r"key|token|secret|password|pin|otp|cvv|url|uri|href|link|path|file|filename|email|address|street|"
        r"ip|host|name|slug|model|type|kind|role|date|dob|datetime|timezone|tz|epoch|no|nr)|"
        r"\w+_(number|num|at)|last_?4|q|query|jsonrpc|((row|item|chunk|line)_)?index|"
        r"((birth|release|fiscal|tax|model|start|end|publication|exp|expiry)_)?(year|month)|"
        r"day|hour|minute|weekday|quarter"
    ),
    Kind.TIME: (
        r"(\w+_)?(time|start|end|since|until|created|generated|updated|modified|expires|expiry|deadline|dt|mtime|"
        r"exp|iat|sunrise|sunset|on)|t"
    ),
    Kind.ENTITY: _ENTITIES,
}
_KINDS = [(re.compile(pattern), kind) for kind, pattern in _PATTERNS.items()]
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
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(?!00(?!\.\d*[1-9]))\d\d")
_MAX_NAME = 80
_MIN_EPOCH_S = 10**9


def words_of(name: str) -> list[str]:
    """Split a name or a phrase into words in lower case.

    >>> words_of("totalDue"), words_of("X-Request-ID")
    (['total', 'due'], ['x', 'request', 'id'])
    """
    return [word.lower() for word in _WORD.findall(name)]


@functools.lru_cache(maxsize=4096)
def kind_of_name(name: str) -> Kind:
    if name.strip() == "#":
        return Kind.LABEL
    plain = "_".join(words_of(name[-_MAX_NAME:]))
    return next((kind for pattern, kind in _KINDS if pattern.fullmatch(plain)), Kind.PLAIN)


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
