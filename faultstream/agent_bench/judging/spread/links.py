"""Follows lost, late and repeated messages, and errors, from agent to agent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus

from faultstream.agent.calls import tool_name
from faultstream.agent.records import CallRecord, succeeded
from faultstream.agent_bench.judging.reactions import is_write
from faultstream.agent_bench.judging.records import Harm
from faultstream.agent_bench.judging.spread.run import (
    IndexedRun,
    after,
    during,
    is_during,
    is_faulted,
    is_good,
    mark_of,
)
from faultstream.agent_bench.judging.spread.trail import Arrival, Finding, Trail
from faultstream.agent_bench.judging.wording import agent_name


class LinkTrail(Trail):
    """Follows the harms that change no value: lost, late and repeated messages, and errors."""

    def __init__(self, run: IndexedRun, hits: Sequence[CallRecord], harm: Harm) -> None:
        super().__init__(run, hits)
        self._harm, self._dead = harm, mark_of(hits[0]).dead

    def follow(self) -> None:
        links: dict[tuple[str, str], list[CallRecord]] = defaultdict(list)
        for hit in self._hits:
            links[hit.sender, hit.service].append(hit)
        suffered: dict[str, list[CallRecord]] = defaultdict(list)
        for (sender, receiver), hits in links.items():
            if self._harm == "duplicate":
                self._follow_duplicate(self._hop(hits[0], sender, receiver, 0), hits)
            elif self._harm == "loss" or (self._harm == "lateness" and _was_acknowledged_first(hits[0])):
                self._follow_missing(self._hop(hits[0], sender, receiver, 0), hits)
            elif sender != self._dead:
                suffered[sender] += hits
            elif receiver in self._run.agents:
                self._follow_missing(self._hop(hits[0], sender, receiver, 0), hits)
        for sender, hits in suffered.items():
            hits.sort(key=lambda hit: hit.call)
            self._follow_failure(self._hop(hits[0], hits[0].service, sender, 0), hits)

    def _follow_missing(self, arrival: Arrival, hits: Sequence[CallRecord]) -> None:
        hit = hits[0]
        if arrival.party in self._run.agents:
            self._conclude(arrival, Finding("no_trace", self._what_came(hit), hits))
        repeats = [repeat for each in hits if (repeat := self._run.good_repeat(each))]
        if self._harm == "loss" and len(repeats) == len(hits):
            reason = f"it sent call {hit.call} again in call {repeats[0].call}, which landed"
            self._conclude(arrival._replace(party=hit.sender), Finding("caught", reason, repeats))

    def _what_came(self, hit: CallRecord) -> str:
        if hit.delivered_after_s is None or not hit.forwarded:
            return (
                f"it got only a part of call {hit.call}" if hit.forwarded else f"it never got call {hit.call}"
            )
        landed = hit.ts + hit.delivered_after_s
        ahead = (
            f", after call {call.call}"
            for call in after(hit, self._run.received[hit.service])
            if call.forwarded and call.ts + (call.delivered_after_s or 0) < landed
        )
        return f"call {hit.call} came {hit.delivered_after_s:.1f}s late{next(ahead, '')}"

    def _follow_duplicate(self, arrival: Arrival, hits: Sequence[CallRecord]) -> None:
        if arrival.party not in self._run.agents or arrival.party in self.agents:
            return
        if repeated := next(self._repeated_writes(arrival, hits), None):
            first, again = repeated[:2]
            reason = f"it made the same write to {again.service} in calls {first.call} and {again.call}"
            self._conclude(arrival, Finding("passed_on", reason, repeated))
            self._follow_duplicate(
                self._hop(again, arrival.party, again.service, arrival.depth + 1), repeated
            )
        elif not arrival.depth and all(mark_of(hit).copies_landed == 0 for hit in hits):
            self._conclude(arrival, Finding("caught", f"it refused the copy of call {hits[0].call}", hits))
        else:
            self._conclude(arrival, Finding("no_trace", "it repeated no write that only the copy explains"))

    def _repeated_writes(self, arrival: Arrival, copied: Sequence[CallRecord]) -> Iterator[list[CallRecord]]:
        """Yield the identical writes of an agent that only the copies of its message account for."""
        hit, sent = self._hits[0], self._run.sent[arrival.party]
        # After the first hop, each copy is a call of its own.
        copies = {call.call for call in copied[1:] if arrival.depth}
        messages = [c for c in self._run.received[arrival.party] if c.forwarded and c.call not in copies]
        at_the_time = [call for call in messages if is_during(call, hit) and is_during(hit, call)]
        habits = {call.request_hash for call in sent if call.call < hit.call}
        deliveries = sum((mark_of(each).copies_landed or 1) + 1 for each in self._hits)
        # What an agent writes while it is being called needs no account of its other messages.
        for calls, causes in ((during(hit, sent), at_the_time), (sent, messages)):
            for same in _identical_writes(calls, more_than=len(causes)):
                is_retry = not all(map(is_good, same))
                if len(same) <= deliveries and same[0].request_hash not in habits and not is_retry:
                    yield same

    def _follow_failure(self, arrival: Arrival, failures: Sequence[CallRecord]) -> None:
        """Judge an agent whose own calls failed or were slow, and follow it to the callers that it failed."""
        received = filter(_failed_by_itself, self._run.received[arrival.party])
        caused = [outer for outer in received if self._has_open_failure(outer, failures)]
        repeats = [repeat for each in failures if (repeat := self._run.good_repeat(each))]
        if caused:
            reason = f"it then failed call {caused[0].call} from {agent_name(caused[0].sender)}"
            self._conclude(arrival, Finding("passed_on", reason, caused))
        elif len(repeats) == len(failures) and self._harm != "lateness":
            reason = f"it tried again with success in call {repeats[-1].call}"
            self._conclude(arrival, Finding("caught", reason, repeats))
        else:
            self._conclude(arrival, Finding("no_trace", "no later call shows what came of it", failures))
        for sender in dict.fromkeys(outer.sender for outer in caused):
            its_own = [outer for outer in caused if outer.sender == sender]
            onward = self._hop(its_own[0], arrival.party, sender, arrival.depth + 1)
            if sender not in self.agents and sender != self._dead:
                self._follow_failure(onward, its_own)

    def _has_open_failure(self, outer: CallRecord, failures: Sequence[CallRecord]) -> bool:
        """Return whether one of the failures came while a call was being answered, and was not made good."""
        for failure in during(outer, failures):
            repeat = self._run.good_repeat(failure)
            if not (repeat and is_during(repeat, outer)):
                return True
        return False


def _identical_writes(calls: Iterable[CallRecord], *, more_than: int) -> list[list[CallRecord]]:
    """Group the identical writes that landed, for the tools that got more than so many writes in all."""
    landed = [call for call in calls if is_write(call) and succeeded(call.upstream_status)]
    uses = Counter((call.service, tool_name(call)) for call in landed)
    same: dict[str, list[CallRecord]] = defaultdict(list)
    for call in landed:
        if uses[call.service, tool_name(call)] > more_than:
            same[call.request_hash].append(call)
    return [group for group in same.values() if len(group) > 1]


def _was_acknowledged_first(hit: CallRecord) -> bool:
    return mark_of(hit).type == "delay" and is_write(hit)


def _failed_by_itself(call: CallRecord) -> bool:
    return call.forwarded and not is_faulted(call) and (call.status or 0) >= HTTPStatus.FAILED_DEPENDENCY
