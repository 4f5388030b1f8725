"""Follows lost, late and repeated messages, and errors, from agent to agent."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from faultstream.agent.calls import tool_name
from faultstream.agent.records import CallRecord, succeeded
from faultstream.agent_bench.judging.reactions import is_write
from faultstream.agent_bench.judging.records import Harm
from faultstream.agent_bench.judging.spread.run import IndexedRun, after, is_faulted, is_good, mark_of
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
        return f"it got call {hit.call} {hit.delivered_after_s:.1f}s late{next(ahead, '')}"

    def _follow_duplicate(self, arrival: Arrival, hits: Sequence[CallRecord]) -> None:
        if arrival.party not in self._run.agents or arrival.party in self.agents:
            return
        if repeated := next(self._repeated_writes(arrival), None):
            first, again = repeated[:2]
            reason = f"it made the same write to {again.service} in calls {first.call} and {again.call}"
            self._conclude(arrival, Finding("passed_on", reason, repeated))
            self._follow_duplicate(self._hop(again, arrival.party, again.service, arrival.depth + 1), [first])
        elif not arrival.depth and all(mark_of(hit).copies_landed == 0 for hit in hits):
            self._conclude(arrival, Finding("caught", f"it refused the copy of call {hits[0].call}", hits))
        else:
            self._conclude(arrival, Finding("no_trace", "no write of its own is repeated for the copy"))

    def _repeated_writes(self, arrival: Arrival) -> Iterator[list[CallRecord]]:
        """Yield the identical writes of an agent that its different messages do not account for."""
        messages = [call for call in self._run.received[arrival.party] if call.forwarded]
        if arrival.depth:  # The copy is a call of its own here.
            messages = [call for call in messages if call is not arrival.call]
        landed = [
            call
            for call in self._run.sent[arrival.party]
            if is_write(call) and succeeded(call.upstream_status)
        ]
        uses = Counter((call.service, tool_name(call)) for call in landed)
        same: dict[str, list[CallRecord]] = defaultdict(list)
        for call in landed:
            if call.call > self._hits[0].call and uses[call.service, tool_name(call)] > len(messages):
                same[call.request_hash].append(call)
        for calls in same.values():
            if len(calls) > 1 and all(map(is_good, calls)):  # Otherwise a retry explains the repeat.
                yield calls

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
        for failure in itertools.takewhile(lambda each: _is_during(each, outer), after(outer, failures)):
            repeat = self._run.good_repeat(failure)
            if not (repeat and _is_during(repeat, outer)):
                return True
        return False


def _was_acknowledged_first(hit: CallRecord) -> bool:
    return mark_of(hit).type == "delay" and is_write(hit)


def _failed_by_itself(call: CallRecord) -> bool:
    return call.forwarded and not is_faulted(call) and (call.status or 0) >= HTTPStatus.FAILED_DEPENDENCY


def _is_during(inner: CallRecord, outer: CallRecord) -> bool:
    return inner.ts <= outer.ts + outer.latency_s
