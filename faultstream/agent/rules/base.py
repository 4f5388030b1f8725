"""Defines the keys that every rule has: when it fires, how long it lasts, and what it selects."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from faultstream.agent.calls import TOOL_CALL, Addressed, Call, Kind, kind_of, matches, tool_name

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(ge=0, le=86400)]
Name = Annotated[str, Meta(min_length=1)]
Persistence = Literal["transient", "permanent"]
Scope = Literal["resource", "route", "service"]
Position = Literal["early", "middle", "late"]

ANY_SEGMENT = "{any}"
"""In a rule's `tool`, this stands for any one segment of a path."""
_POSITION_PERCENT = {"early": 10, "middle": 50, "late": 90}


def call_at(position: Position, calls: int) -> int:
    """Return the number of the call at a position among so many calls.

    >>> [call_at(position, 25) for position in ("early", "middle", "late")]
    [3, 13, 23]
    """
    return -(-_POSITION_PERCENT[position] * calls // 100)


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
    sender: Name | None = None
    tool: Name | None = None
    """A tool's exact name, as `calls.tool_name` gives it."""
    path: Name = "*"
    methods: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    params: Params = Params()

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def selects(self, call: Call) -> bool:
        """Return whether a call matches the rule's filters."""
        target = f"{call.path}?{call.query}" if call.query else call.path
        return (
            self.service in (None, call.service)
            and self.sender in (None, call.sender)
            and self._selects_method(call)
            and matches(target, [self.path])
            and (self.tool is None or is_named(call, self.tool))
        )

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


def is_named(call: Addressed, tool: str) -> bool:
    wanted, found = tool.split("/"), tool_name(call).split("/")
    return len(wanted) == len(found) and all(
        a in (b, ANY_SEGMENT) for a, b in zip(wanted, found, strict=True)
    )
