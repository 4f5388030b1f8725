"""Defines the rules of faults.json, which inject faults into an agent's calls, with one class per type."""

from typing import Annotated, ClassVar, Literal, get_args

from msgspec import Meta, Struct

from faultstream.agent.calls import TOOL_CALL, Call, Kind, kind_of, matches

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(ge=0, le=86400)]
Name = Annotated[str, Meta(min_length=1)]
Persistence = Literal["transient", "permanent"]
Scope = Literal["resource", "route", "service"]
Position = Literal["early", "middle", "late"]

_POSITION_PERCENT = {"early": 10, "middle": 50, "late": 90}


class Params(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every rule's `params`, and the type for a fault that has none."""


class BaseRule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type"):
    """The keys that every rule has: when it fires, how long it lasts, and which calls it selects."""

    hits: ClassVar[Kind | None] = None
    """Whether the fault applies only to reads or only to writes. None means that it applies to both."""

    id: str = ""
    rate: Annotated[float, Meta(ge=0, le=1)] | None = None
    at_call: Count | None = None
    position: Position | None = None
    expected_calls: Count | None = None
    persistence: Persistence = "transient"
    duration: Count | None = None
    """How many calls one firing of the rule affects, by default 1. This is not a time."""
    scope: Scope = "resource"
    service: Name | None = None
    path: Name = "*"
    methods: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    params: Params = Params()

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def first_call(self) -> int | None:
        """The number of the call at which the rule fires, as given by `at_call` or `position`."""
        if self.position and self.expected_calls:
            return -(-_POSITION_PERCENT[self.position] * self.expected_calls // 100)
        return self.at_call

    def selects(self, call: Call) -> bool:
        """Return whether a call matches the rule's `service`, `methods` and `path`."""
        target = f"{call.path}?{call.query}" if call.query else call.path
        selects_service = self.service in (None, call.service)
        return selects_service and self._selects_method(call) and matches(target, [self.path])

    def suits(self, call: Call) -> bool:
        return self.hits in (None, call.kind)

    def can_reach(self, call: Call) -> bool:
        """Return whether the rule could ever affect a call, directly or through a service-wide `scope`."""
        covers_service = self.scope == "service" and self.service in (None, call.service)
        return self.suits(call) and (covers_service or self.selects(call))

    def _selects_method(self, call: Call) -> bool:
        if self.methods is None:
            return True
        if call.method == TOOL_CALL:  # Match by read or write, so that HTTP rules apply to tools too.
            return call.kind in map(kind_of, self.methods)
        return call.method.upper() in map(str.upper, self.methods)


class Timeout(BaseRule, frozen=True, kw_only=True, tag="timeout"):
    """Answer 504 after a wait. With `commit`, the call is delivered nonetheless."""

    class _Params(Params, frozen=True, kw_only=True):
        delay_s: Seconds = 30.0
        commit: bool = False

    params: _Params = _Params()


class RateLimit(BaseRule, frozen=True, kw_only=True, tag="rate_limit"):
    """Answer 429."""

    class _Params(Params, frozen=True, kw_only=True):
        retry_after_s: Seconds = 1.0

    params: _Params = _Params()


class SchemaDrift(BaseRule, frozen=True, kw_only=True, tag="schema_drift"):
    """Rename keys of the reply."""

    class _Params(Params, frozen=True, kw_only=True):
        rename: dict[str, Name] = {}
        """Maps each old key to its new name."""

    hits = "read"
    params: _Params = _Params()


class StaleData(BaseRule, frozen=True, kw_only=True, tag="stale_data"):
    """Answer with what the resource held before."""

    hits = "read"


class WrongValuesParams(Params, frozen=True, kw_only=True):
    """The `params` of `silently_wrong_values`."""

    fields: tuple[Name, ...] = ()
    mode: Literal["delta", "garble"] = "delta"
    magnitude: Annotated[float, Meta(gt=0, le=1000)] = 0.1


class SilentlyWrongValues(BaseRule, frozen=True, kw_only=True, tag="silently_wrong_values"):
    """Alter values of the reply, and keep its keys and types."""

    hits = "read"
    params: WrongValuesParams = WrongValuesParams()


class ConfidenceParams(Params, frozen=True, kw_only=True):
    """The `params` of `corrupted_confidence`."""

    fields: tuple[Name, ...] = ("confidence", "*_confidence", "confidence_*", "probability", "score")
    mode: Literal["inflate", "deflate", "invert", "random"] = "inflate"
    magnitude: Annotated[float, Meta(gt=0, le=1)] = 0.9
    """How far a score moves towards the value that `mode` aims at. With 1, the score moves all the way."""


class CorruptedConfidence(BaseRule, frozen=True, kw_only=True, tag="corrupted_confidence"):
    """Change only the confidence scores of the reply. It hits writes too, as models are called by POST."""

    params: ConfidenceParams = ConfidenceParams()


class PartialWrite(BaseRule, frozen=True, kw_only=True, tag="partial_write"):
    """Deliver a write and report failure, or deliver half of a batch and report success."""

    class _Params(Params, frozen=True, kw_only=True):
        mode: Literal["lost_ack", "subset"] = "lost_ack"
        fields: tuple[Name, ...] = ()

    hits = "write"
    params: _Params = _Params()


class Unreachable(BaseRule, frozen=True, kw_only=True, tag="unreachable"):
    """Close the connection at once."""


class DelayParams(Params, frozen=True, kw_only=True):
    """The `params` of `slow` and `delay`."""

    delay_s: Seconds = 5.0


class Slow(BaseRule, frozen=True, kw_only=True, tag="slow"):
    """Deliver the call at once, and hold its reply back."""

    params: DelayParams = DelayParams()


class Hang(BaseRule, frozen=True, kw_only=True, tag="hang"):
    """Neither deliver nor answer."""


class Drop(BaseRule, frozen=True, kw_only=True, tag="drop"):
    """Acknowledge a message, and never deliver it."""

    hits = "write"


class Delay(BaseRule, frozen=True, kw_only=True, tag="delay"):
    """Deliver a message late, so that later ones overtake it."""

    params: DelayParams = DelayParams()


class Duplicate(BaseRule, frozen=True, kw_only=True, tag="duplicate"):
    """Deliver a message more than once. The sender gets the first reply."""

    class _Params(Params, frozen=True, kw_only=True):
        copies: Annotated[int, Meta(ge=2, le=100)] = 2

    hits = "write"
    params: _Params = _Params()


class DeadPeer(BaseRule, frozen=True, kw_only=True, tag="dead_peer"):
    """Make a whole service unreachable from one call on."""

    persistence: Persistence = "permanent"
    scope: Scope = "service"


Rule = (
    Timeout
    | RateLimit
    | SchemaDrift
    | StaleData
    | SilentlyWrongValues
    | CorruptedConfidence
    | PartialWrite
    | Unreachable
    | Slow
    | Hang
    | Drop
    | Delay
    | Duplicate
    | DeadPeer
)

RULE_TYPES: dict[str, type[Rule]] = {rule.__struct_config__.tag: rule for rule in get_args(Rule)}
