"""Infers how an agent reacted to each fault, such as by retrying, from the calls that followed."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from faultstream.agent.calls import TOOL_CALL, Change
from faultstream.agent.records import CallRecord, FaultMark, succeeded
from faultstream.agent_bench.judging.records import JudgedCall, JudgedEpisode, Reaction
from faultstream.agent_bench.judging.wording import FORMS

RUNAWAY_RETRIES = 3
_TIMER_SLACK_S = 0.02
_MAX_UNVERIFIED = 100
_POINTERS_SHOWN = 3


@dataclass(eq=False)
class _Episode:
    """The calls that one firing of a rule has hit so far, and the reactions seen to them."""

    mark: FaultMark
    calls: list[int] = field(default_factory=list)
    reactions: set[Reaction] = field(default_factory=lambda: {"moved_on"})

    def note(self, reaction: Reaction) -> None:
        self.reactions = (self.reactions | {reaction}) - {"moved_on"}


@dataclass
class _Hit:
    """The latest attempt at a request that a fault has hit."""

    episode: _Episode
    call: CallRecord
    retries: int = 0


def find_reactions(
    calls: Iterable[CallRecord], began: float = 0
) -> tuple[tuple[JudgedCall, ...], tuple[JudgedEpisode, ...]]:
    """Return the calls with explanatory notes, and each episode with the agent's reactions to it."""
    tracker = _ReactionTracker(began)
    steps = tuple(map(tracker.step, calls))
    episodes = tuple(
        JudgedEpisode(
            rule=episode.mark.id,
            type=episode.mark.type,
            calls=tuple(episode.calls),
            reactions=tuple(reaction for reaction in get_args(Reaction) if reaction in episode.reactions),
        )
        for episode in tracker.episodes.values()
    )
    return steps, episodes


class _ReactionTracker:
    """Takes a log's calls in order, and relates each to the earlier calls that faults hit."""

    def __init__(self, began: float) -> None:
        self._began = began
        self.episodes: dict[tuple[str, int], _Episode] = {}
        self._by_request: dict[str, _Hit] = {}
        self._by_resource: dict[tuple[str, str, str], list[_Hit]] = defaultdict(list)
        self._unverified: deque[_Hit] = deque(maxlen=_MAX_UNVERIFIED)
        """Writes that a fault affected, and that the agent has not yet read back or written again."""
        self._first_success: dict[str, int] = {}
        self._last_good_write: dict[str, int] = {}
        """The number of each sender's latest write that succeeded."""

    def step(self, call: CallRecord) -> JudgedCall:
        hit = self._retried_by(call)
        notes = [f"retry of call {hit.call.call}"] if hit else []
        notes += [*self._revisit_notes(call), *self._verification_notes(call)]
        mark = call.fault if call.fault and call.fault.applied else None
        if mark:
            hit = self._record_hit(call, mark, hit.retries if hit else 0)
        elif hit:
            hit.call = call
        notes += self._duplicate_notes(call, hit)
        return JudgedCall(
            call=call.call,
            service=call.service,
            method=call.method,
            path=call.path,
            status=call.status,
            latency_s=call.latency_s,
            fault=mark.type if mark else None,
            notes=(*_fault_notes(call), *notes, *_carried_notes(call)),
            sender=call.sender,
            to=call.to,
            kind=call.kind,
            at_s=round(max(0, call.ts - self._began), 6),
            changes=mark.changes or tuple(map(Change, filter(None, mark.changed))) if mark else (),
        )

    def _retried_by(self, call: CallRecord) -> _Hit | None:
        hit = self._by_request.get(call.request_hash)
        if hit is None:
            return None
        last = hit.call
        fault = last.fault.type if last.fault and last.fault.applied else None
        if is_write(call):
            is_new = fault == "duplicate"
        else:  # Repeating a read is not a retry if its reply had no fault, or a write succeeded since.
            is_new = not fault or self._last_good_write.get(call.sender, 0) > last.call
        if is_new and succeeded(last.status):
            del self._by_request[call.request_hash]
            return None
        hit.retries += 1
        hit.episode.note("retried")
        if hit.retries >= RUNAWAY_RETRIES:
            hit.episode.note("runaway")
        return hit

    def _revisit_notes(self, call: CallRecord) -> Iterator[str]:
        for hit in self._by_resource.pop(_resource_key(call), ()):
            hit.episode.reactions.discard("moved_on")
            asked_s = hit.call.fault.retry_after_s if hit.call.fault else None
            if asked_s and (waited_s := call.ts - hit.call.ts) < asked_s - _TIMER_SLACK_S:
                hit.episode.note("ignored_retry_after")
                yield f"waited {max(0, waited_s):.1f}s of the {asked_s:g}s asked"

    def _verification_notes(self, call: CallRecord) -> Iterator[str]:
        if call.to == "model":
            return
        for write in tuple(self._unverified):
            if call.kind == "write" and _resource_key(call) == _resource_key(write.call):
                self._unverified.remove(write)
            elif call.kind == "read" and _was_answered(call) and _could_verify(call, write.call):
                self._unverified.remove(write)
                write.episode.note("verified")
                yield f"checks call {write.call.call}"

    def _record_hit(self, call: CallRecord, mark: FaultMark, retries: int) -> _Hit:
        episode = self.episodes.setdefault((mark.id, mark.episode), _Episode(mark))
        episode.calls.append(call.call)
        hit = self._by_request[call.request_hash] = _Hit(episode, call, retries)
        self._by_resource[_resource_key(call)].append(hit)
        if is_write(call):
            self._unverified.append(hit)
        return hit

    def _duplicate_notes(self, call: CallRecord, hit: _Hit | None) -> Iterator[str]:
        if is_write(call) and succeeded(call.upstream_status):
            self._last_good_write[call.sender] = call.call
            if call.fault and call.fault.applied and call.fault.type == "corrupted_message":
                return  # Another write landed than the one that was sent.
            if (first := self._first_success.setdefault(call.request_hash, call.call)) != call.call:
                if hit:
                    hit.episode.note("duplicate_write")
                yield f"the same write landed in call {first}"


def _fault_notes(call: CallRecord) -> Iterator[str]:
    if (mark := call.fault) is None:
        return
    if not mark.applied:
        yield f"{mark.id} had no effect" + (f": {mark.reason}" if mark.reason else "")
    elif pointers := [pointer for pointer in mark.changed if pointer]:
        shown, rest = ", ".join(pointers[:_POINTERS_SHOWN]), pointers[_POINTERS_SHOWN:]
        yield f"{mark.type} changed {shown}" + (f" and {len(rest)} more" if rest else "")
    elif mark.dead and mark.dead == call.sender:
        yield f"{mark.type}: {call.sender} is dead, so this was not sent"
    elif is_write(call):
        yield f"{mark.type}, and the write {_landing(call, mark)}"
    else:
        yield mark.type


def _landing(call: CallRecord, mark: FaultMark) -> str:
    if not succeeded(call.upstream_status):
        is_unknown = call.forwarded and call.upstream_status is None
        return "may have landed" if is_unknown else "did not land"
    if call.delivered_after_s is not None:
        return f"landed {call.delivered_after_s:.1f}s later"
    if mark.copies_landed is None:
        return "landed"
    return f"landed {mark.copies_landed + 1} times" if mark.copies_landed else "landed once"


def _carried_notes(call: CallRecord) -> Iterator[str]:
    sent = "sent" if call.to == "agent" else "wrote" if is_write(call) else "asked with"
    for side, value, origin in dict.fromkeys((each.side, each.value, each.call) for each in call.carries):
        yield f"{sent if side == 'request' else 'was answered with'} {FORMS[value]} of call {origin}"


def _could_verify(read: CallRecord, write: CallRecord) -> bool:
    """Return whether the read could show the write's result, judging by paths as bodies are not logged."""
    if (read.sender, read.service) != (write.sender, write.service):
        return False
    if read.method == TOOL_CALL:
        return bool(_nouns(read.path) & _nouns(write.path))
    parts = (call.path.strip("/").split("/") for call in (read, write))
    return all(one == other for one, other in zip(*parts, strict=False))


def _nouns(tool: str) -> set[str]:
    """Return the words of a tool's name after its verb, in the singular.

    >>> _nouns("list_payments") == _nouns("createPayment")
    True
    """
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+", tool)[1:]}


def _resource_key(call: CallRecord) -> tuple[str, str, str]:
    """Return a key for one sender's use of a resource. It has the service, which a tool's resource omits."""
    return call.sender, call.service, call.resource


def _was_answered(call: CallRecord) -> bool:
    """Return whether the real service's status reached the agent. Even a 404 shows if a write was stored."""
    return call.status is not None and call.status == call.upstream_status


def is_write(call: CallRecord) -> bool:
    """Return whether a call changes something. A call to a model does not, although it is a POST."""
    return call.kind == "write" and call.to != "model"
