"""Looks up the calls of a run by sender, receiver and request."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from faultstream.agent.records import CallRecord, Carried, FaultMark, succeeded


class IndexedRun:
    """A run's calls in order, with indexes."""

    def __init__(self, calls: Sequence[CallRecord]) -> None:
        self.by_number = {call.call: call for call in calls}
        self.agents = {call.sender for call in calls} | {call.service for call in calls if call.to == "agent"}
        self.sent: dict[str, list[CallRecord]] = defaultdict(list)
        self.received: dict[str, list[CallRecord]] = defaultdict(list)
        self._good: dict[str, list[CallRecord]] = defaultdict(list)
        self.carriers: dict[int, list[tuple[CallRecord, Carried]]] = defaultdict(list)
        """The later calls that carry the values of each faulted call."""
        for call in calls:
            self.sent[call.sender].append(call)
            self.received[call.service].append(call)
            if is_good(call):
                self._good[call.request_hash].append(call)
            for carried in call.carries:
                self.carriers[carried.call].append((call, carried))

    def good_repeat(self, call: CallRecord) -> CallRecord | None:
        """Return the next call of the same request that succeeded with no fault."""
        return next(after(call, self._good[call.request_hash]), None)


def after(call: CallRecord, calls: Sequence[CallRecord]) -> Iterator[CallRecord]:
    start = bisect.bisect(calls, call.call, key=lambda each: each.call)
    return (calls[index] for index in range(start, len(calls)))


def during(call: CallRecord, calls: Sequence[CallRecord]) -> Iterator[CallRecord]:
    """Return those of the calls that began while `call` was being answered."""
    return itertools.takewhile(lambda each: is_during(each, call), after(call, calls))


def is_during(inner: CallRecord, outer: CallRecord) -> bool:
    return inner.ts <= outer.ts + outer.latency_s


def mark_of(hit: CallRecord) -> FaultMark:
    assert hit.fault
    return hit.fault


def is_faulted(call: CallRecord) -> bool:
    return bool(call.fault and call.fault.applied)


def is_good(call: CallRecord) -> bool:
    return succeeded(call.status) and not is_faulted(call)
