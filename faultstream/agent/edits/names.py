"""Says what the name of a field, a column or a number in a text suggests by itself."""

import enum
import functools
import re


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
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_MAX_NAME = 80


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
