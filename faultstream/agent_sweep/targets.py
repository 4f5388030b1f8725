"""Learns from baseline runs which tools, models and peers an agent calls, how often, and which only read."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faultstream.agent.calls import TOOL_CALL, Kind, Receiver, tool_name
from faultstream.agent.rules.base import ANY_SEGMENT, is_named
from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun

_PLACEHOLDER = re.compile(r"\{(id|any)\}")
_READING = re.compile(
    "get|list|read|search|fetch|look|lookup|find|query|show|describe|count|retrieve|view|browse|inspect|is|has"
    "|calculate|compute|convert|estimate"
)
_WRITING = re.compile(
    "create|update|delete|remove|add|set|put|send|write|insert|save|pay|reserve|cancel|submit|approve|assign"
    "|upload|publish|edit|move|append|notify"
)
"""Verbs that are also nouns are left out, since `refund_amount` and `store_hours` may only read."""


@dataclass(frozen=True)
class Target:
    """One thing that an agent calls: a tool, its model, or another agent."""

    sender: str
    service: str
    name: str
    to: Receiver
    is_http: bool
    is_marked_read: bool = field(compare=False)

    @classmethod
    def of(cls, call: JudgedCall) -> "Target":
        is_http = call.method != TOOL_CALL
        return cls(call.sender, call.service, tool_name(call), call.to, is_http, call.kind == "read")

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Whether the target reads or writes. If neither a mark nor its name's verb tells, it may do both."""
        if self.is_marked_read:
            return ("read",)
        if self.to == "agent" or (self.is_http and not self.name.startswith("POST ")):
            return ("write",)
        last_part = _PLACEHOLDER.sub("", self.name).rstrip("/").rpartition("/")[2]
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+", last_part)]
        # After the first word, "update" or "set" is a noun, unless "and" or "or" joins two verbs.
        verbs = words if {"and", "or"} & set(words) else words[:1]
        if any(map(_WRITING.fullmatch, verbs)):
            return ("write",)
        return ("read",) if any(map(_READING.fullmatch, verbs)) else ("read", "write")

    def read_setting(self) -> tuple[str, str]:
        """Return the key of faults.json and the glob that mark this target as one that reads."""
        if self.is_http:
            return "read_paths", _PLACEHOLDER.sub("*", self.name.partition(" ")[2])
        return "read_tools", self.name

    def filters(self) -> dict[str, Any]:
        """Return the keys of a rule that select this target."""
        return {"service": self.service, "sender": self.sender or None, "tool": self.name}


def usual_calls(baselines: Sequence[JudgedRun]) -> dict[Target, int]:
    """Return how often a run calls each target: the median over the runs that call it at all."""
    called = [[Target.of(call) for call in run.calls] for run in baselines]
    merged = _merged_paths(called)
    counts = [Counter(merged.get(target, target) for target in targets) for targets in called]
    targets = dict.fromkeys(target for count in counts for target in count)
    return {
        target: statistics.median_low(count[target] for count in counts if target in count)
        for target in targets
    }


def _merged_paths(called: Sequence[Sequence[Target]]) -> dict[Target, Target]:
    """Map paths that differ in one segment, and that only one run called, to a path with any such segment."""
    runs = Counter(target for targets in called for target in dict.fromkeys(targets) if target.is_http)
    alike: dict[Target, list[Target]] = defaultdict(list)
    for target in (target for target, count in runs.items() if count == 1 < len(called)):
        segments = target.name.split("/")
        for index in range(2, len(segments)):  # The first segment names a kind of thing, and not one thing.
            name = "/".join([*segments[:index], ANY_SEGMENT, *segments[index + 1 :]])
            alike[replace(target, name=name)].append(target)
    return {target: general for general, targets in alike.items() if len(targets) > 1 for target in targets}


def called_only_after_faults(runs: Sequence[JudgedRun]) -> list[str]:
    """Name the tools, such as a fallback, that no baseline called, and so the sweep did not break."""
    usual = usual_calls([run for run in runs if run.baseline])
    calls = (call for run in runs for call in run.calls)
    unusual = (
        call
        for call in calls
        if not any(each.service == call.service and is_named(call, each.name) for each in usual)
    )
    return sorted({tool_name(call) for call in unusual})


def labels_of(targets: Sequence[Target]) -> dict[Target, str]:
    """Give each target the shortest of its names that tells it from the others."""
    names = {target: _names(target) for target in targets}
    uses = Counter(name for choices in names.values() for name in set(choices))
    return {
        target: next((name for name in choices if uses[name] == 1), choices[-1])
        for target, choices in names.items()
    }


def _names(target: Target) -> list[str]:
    sender = f"{target.sender} -> " if target.sender else ""
    shortest = {"tool": sender + target.name, "model": f"{sender}model", "agent": sender + target.service}
    return [shortest[target.to], f"{sender}{target.service}: {target.name}"]
