"""Learns from baseline runs which tools, models and peers an agent calls, how often, and which only read."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from faultstream.agent.calls import TOOL_CALL, Kind, Receiver, tool_name
from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun

_READING = re.compile(
    "get|list|read|search|fetch|look|lookup|find|query|show|describe|count|retrieve|view|browse|inspect|is|has"
    "|calculate|compute|convert|estimate"
)
_WRITING = re.compile(
    "create|update|delete|remove|add|set|put|post|send|write|insert|save|store|pay|charge|refund|transfer|book"
    "|reserve|cancel|submit|place|mark|close|approve|assign|upload|publish|edit|move|append|notify|record"
)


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
        last_part = self.name.replace("/{id}", "").rpartition("/")[2]
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+", last_part)]
        # After the first word, "refund" or "store" is a noun, unless "and" or "or" joins two verbs.
        verbs = words if {"and", "or"} & set(words) else words[:1]
        if any(map(_WRITING.fullmatch, verbs)):
            return ("write",)
        return ("read",) if any(map(_READING.fullmatch, verbs)) else ("read", "write")

    def read_setting(self) -> tuple[str, str]:
        """Return the key of faults.json and the glob that mark this target as one that reads."""
        if self.is_http:
            return "read_paths", self.name.partition(" ")[2].replace("{id}", "*")
        return "read_tools", self.name

    def filters(self) -> dict[str, Any]:
        """Return the keys of a rule that select this target."""
        return {"service": self.service, "sender": self.sender or None, "tool": self.name}


def usual_calls(baselines: Sequence[JudgedRun]) -> dict[Target, int]:
    """Return how often a run calls each target: the median over the runs that call it at all."""
    counts = [Counter(map(Target.of, run.calls)) for run in baselines]
    targets = dict.fromkeys(target for count in counts for target in count)
    return {
        target: statistics.median_low(count[target] for count in counts if target in count)
        for target in targets
    }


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
