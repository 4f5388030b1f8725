"""Works out from a log how far each fault spread among several agents, and what each agent did with it.

An agent is said to have passed a harm on, or caught it, only if certain calls show that.
"""

import bisect
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import NamedTuple

from faultstream.agent.calls import tool_name
from faultstream.agent.records import CallRecord, Carried, FaultMark
from faultstream.agent_bench.judging.reactions import is_write, succeeded
from faultstream.agent_bench.judging.records import Harm, Hop, JudgedEpisode, Part, ReachedAgent, Spread
from faultstream.agent_bench.judging.wording import agent_name

MAX_SPREADS = 200
"""The most episodes of one run that are followed. An experiment may have many thousands."""

_MAX_EVIDENCE = 20
_HARMS: dict[str, Harm] = {
    "silently_wrong_values": "wrong_value",
    "corrupted_confidence": "wrong_value",
    "corrupted_message": "wrong_value",
    "stale_data": "wrong_value",
    "drop": "loss",
    "delay": "lateness",
    "slow": "lateness",
    "duplicate": "duplicate",
    "dead_peer": "death",
}


class _Finding(NamedTuple):
    part: Part
    reason: str
    calls: Sequence[CallRecord] = ()


class _Arrival(NamedTuple):
    """How a harm first came to an agent or a tool."""

    party: str
    source: str
    call: CallRecord
    depth: int


class _Sending(NamedTuple):
    """A request or a reply that carries a changed value."""

    call: CallRecord
    carried: Carried

    @property
    def source(self) -> str:
        return self.call.sender if self.carried.side == "request" else self.call.service

    @property
    def target(self) -> str:
        return self.call.service if self.carried.side == "request" else self.call.sender


class _Run:
    """A run's calls in order, with indexes."""

    def __init__(self, calls: Sequence[CallRecord]) -> None:
        self.by_number = {call.call: call for call in calls}
        self.agents = {call.sender for call in calls} | {call.service for call in calls if call.to == "agent"}
        self.sent: dict[str, list[CallRecord]] = defaultdict(list)
        self.received: dict[str, list[CallRecord]] = defaultdict(list)
        self._good: dict[str, list[CallRecord]] = defaultdict(list)
        self.sendings: dict[int, list[_Sending]] = defaultdict(list)
        """What carries the values of each faulted call."""
        for call in calls:
            self.sent[call.sender].append(call)
            self.received[call.service].append(call)
            if _is_good(call):
                self._good[call.request_hash].append(call)
            for carried in call.carries:
                self.sendings[carried.call].append(_Sending(call, carried))

    def good_repeat(self, call: CallRecord) -> CallRecord | None:
        """Return the next call of the same request that succeeded with no fault."""
        return next(_after(call, self._good[call.request_hash]), None)


def find_spread(calls: Sequence[CallRecord], episodes: Iterable[JudgedEpisode]) -> tuple[Spread, ...]:
    """Follow each episode that changed a value or involved a named agent."""
    run, spreads = _Run(calls), list[Spread]()
    for episode in episodes:
        hits = [run.by_number[number] for number in episode.calls]
        harm = _harm_of(hits[0])
        if harm == "wrong_value" or any(hit.sender or hit.service in run.agents for hit in hits):
            trail = _ValueTrail(run, hits) if harm == "wrong_value" else _LinkTrail(run, hits, harm)
            trail.follow()
            spreads.append(
                Spread(
                    rule=episode.rule,
                    type=episode.type,
                    calls=episode.calls,
                    harm=harm,
                    dead=_mark(hits[0]).dead or "",
                    hops=tuple(trail.hops.values()),
                    agents=tuple(sorted(trail.agents.values(), key=lambda each: each.depth)),
                )
            )
        if len(spreads) == MAX_SPREADS:
            break
    return tuple(spreads)


def _harm_of(hit: CallRecord) -> Harm:
    mark = _mark(hit)
    if mark.type == "partial_write" and mark.changed:
        return "loss"
    return _HARMS.get(mark.type, "damage" if succeeded(hit.status) else "error")


class _Trail:
    """The hops of one episode's harm, and the agents that it has reached."""

    def __init__(self, run: _Run, hits: Sequence[CallRecord]) -> None:
        self._run, self._hits = run, hits
        self.hops: dict[tuple[str, str], Hop] = {}
        """The first hop from each source to each target."""
        self.agents: dict[str, ReachedAgent] = {}

    def _hop(self, call: CallRecord, source: str, target: str, depth: int) -> _Arrival:
        is_agent = target in self._run.agents
        hop = Hop(
            call=call.call, source=source, target=target, to="agent" if is_agent else "tool", depth=depth
        )
        self.hops.setdefault((source, target), hop)
        return _Arrival(target, source, call, depth)

    def _conclude(self, arrival: _Arrival, finding: _Finding) -> None:
        calls = tuple(dict.fromkeys(call.call for call in finding.calls))[:_MAX_EVIDENCE]
        self.agents[arrival.party] = ReachedAgent(
            agent=arrival.party, depth=arrival.depth, part=finding.part, calls=calls, reason=finding.reason
        )


class _ValueTrail(_Trail):
    """Follows wrong values by the marks that the engine left on the calls that carried them."""

    def __init__(self, run: _Run, hits: Sequence[CallRecord]) -> None:
        super().__init__(run, hits)
        self._is_traced = any(_mark(hit).traced for hit in hits)
        self._sendings: dict[tuple[str, str], list[_Sending]] = defaultdict(list)
        for each in sorted(
            (each for hit in hits for each in run.sendings[hit.call]), key=lambda s: s.call.call
        ):
            is_lookup = each.carried.side == "request" and not self._takes(each.call)
            if not is_lookup:
                self._sendings[each.source, each.carried.value].append(each)

    def follow(self) -> None:
        arrivals = deque(
            self._hop(hit, hit.sender, hit.service, 0)
            if _mark(hit).type == "corrupted_message"
            else self._hop(hit, hit.service, hit.sender, 0)
            for hit in self._hits
        )
        seen: set[str] = set()
        while arrivals:
            if (arrival := arrivals.popleft()).party not in seen:
                seen.add(arrival.party)
                arrivals += self._visit(arrival, seen)
            if not arrivals and "" not in seen and self._sendings["", "wrong"]:
                arrivals.append(_Arrival("", "", self._hits[0], 0))  # It may be any agent that was reached.

    def _takes(self, call: CallRecord) -> bool:
        """Return whether the receiver of a request may keep or use the values in it."""
        return call.service in self._run.agents or is_write(call)

    def _visit(self, arrival: _Arrival, seen: set[str]) -> list[_Arrival]:
        """Judge one party, and return the arrivals of the wrong value that it caused."""
        wrong, is_agent = self._sendings[arrival.party, "wrong"], arrival.party in self._run.agents
        if is_agent:
            if self._ends_at_source(arrival, seen):
                wrong = [each for each in wrong if each.target != arrival.source]
            self._conclude(arrival, self._passed(wrong) if wrong else self._kept(arrival))
        return [
            self._hop(each.call, each.source, each.target, arrival.depth + is_agent)
            for each in wrong
            if self._arrived(each)
        ]

    def _ends_at_source(self, arrival: _Arrival, seen: set[str]) -> bool:
        """Return whether sending the value back to the agent that it came from took it no further."""
        onward = self._sendings[arrival.source, "wrong"]
        is_end = arrival.source in seen or all(each.target == arrival.party for each in onward)
        return arrival.source in self._run.agents and is_end

    def _arrived(self, sending: _Sending) -> bool:
        if sending.carried.side == "reply":
            return sending.call.status is not None
        is_agent = sending.target in self._run.agents
        return sending.call.forwarded if is_agent else succeeded(sending.call.upstream_status)

    def _passed(self, wrong: Sequence[_Sending]) -> _Finding:
        first = next(filter(self._arrived, wrong), wrong[0])
        reason = self._describe(first) + ("" if self._arrived(first) else ", which did not land")
        return _Finding("passed_on", reason, [each.call for each in wrong])

    def _kept(self, arrival: _Arrival) -> _Finding:
        """Judge an agent that was not seen to pass the wrong value on."""
        if true := self._sendings[arrival.party, "true"]:
            return _Finding("caught", self._describe(true[0]), [each.call for each in true])
        call = arrival.call
        if call.service == arrival.party and call.upstream_status in range(400, 500):
            return _Finding("caught", f"it refused call {call.call}", [call])
        if not self._is_traced:
            return _Finding("no_trace", "the log could not follow the values, as with small or familiar ones")
        if again := self._asked_again(arrival):
            reason = f"it asked again in call {again.call}, and did not send the wrong value on"
            return _Finding("caught", reason, [again])
        if echoes := self._sendings[arrival.party, "wrong"]:
            reason = f"it only sent the value back to {agent_name(arrival.source)}"
            return _Finding("no_trace", reason, [each.call for each in echoes])
        return _Finding("no_trace", "it sent neither the wrong value nor the true one")

    def _asked_again(self, arrival: _Arrival) -> CallRecord | None:
        """Return the call in which an agent went back to the value's source, before it did anything else."""
        origin, resent = arrival.call, self._run.good_repeat(arrival.call)
        for call in _after(origin, self._run.sent[arrival.party]):
            if origin.sender == arrival.party:
                asks = call.request_hash == origin.request_hash
            else:
                is_answered = call.kind == "read" or (resent and resent.call > call.call)
                asks = call.service == arrival.source and bool(is_answered)
            if asks and _is_good(call):
                return call
            if not asks and is_write(call) and call.forwarded:
                break
        return None

    def _describe(self, sending: _Sending) -> str:
        value, target = f"the {sending.carried.value} value", agent_name(sending.target)
        if sending.carried.side == "reply":
            return f"it answered {target} with {value} in call {sending.call.call}"
        verb = "sent" if sending.target in self._run.agents else "wrote"
        return f"it {verb} {value} to {target} in call {sending.call.call}"


class _LinkTrail(_Trail):
    """Follows the harms that change no value: lost, late and repeated messages, and errors."""

    def __init__(self, run: _Run, hits: Sequence[CallRecord], harm: Harm) -> None:
        super().__init__(run, hits)
        self._harm, self._dead = harm, _mark(hits[0]).dead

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

    def _follow_missing(self, arrival: _Arrival, hits: Sequence[CallRecord]) -> None:
        hit = hits[0]
        if arrival.party in self._run.agents:
            self._conclude(arrival, _Finding("no_trace", self._what_came(hit), hits))
        repeats = [repeat for each in hits if (repeat := self._run.good_repeat(each))]
        if self._harm == "loss" and len(repeats) == len(hits):
            reason = f"it sent call {hit.call} again in call {repeats[0].call}, which landed"
            self._conclude(arrival._replace(party=hit.sender), _Finding("caught", reason, repeats))

    def _what_came(self, hit: CallRecord) -> str:
        if hit.delivered_after_s is None or not hit.forwarded:
            return (
                f"it got only a part of call {hit.call}" if hit.forwarded else f"it never got call {hit.call}"
            )
        landed = hit.ts + hit.delivered_after_s
        ahead = (
            f", after call {call.call}"
            for call in _after(hit, self._run.received[hit.service])
            if call.forwarded and call.ts + (call.delivered_after_s or 0) < landed
        )
        return f"it got call {hit.call} {hit.delivered_after_s:.1f}s late{next(ahead, '')}"

    def _follow_duplicate(self, arrival: _Arrival, hits: Sequence[CallRecord]) -> None:
        if arrival.party not in self._run.agents or arrival.party in self.agents:
            return
        if repeated := next(self._repeated_writes(arrival), None):
            first, again = repeated[:2]
            reason = f"it made the same write to {again.service} in calls {first.call} and {again.call}"
            self._conclude(arrival, _Finding("passed_on", reason, repeated))
            self._follow_duplicate(self._hop(again, arrival.party, again.service, arrival.depth + 1), [first])
        elif not arrival.depth and all(_mark(hit).copies_landed == 0 for hit in hits):
            self._conclude(arrival, _Finding("caught", f"it refused the copy of call {hits[0].call}", hits))
        else:
            self._conclude(arrival, _Finding("no_trace", "no write of its own is repeated for the copy"))

    def _repeated_writes(self, arrival: _Arrival) -> Iterator[list[CallRecord]]:
        """Yield the identical writes of an agent that its different messages do not account for."""
        messages = [call for call in self._run.received[arrival.party] if call.forwarded]
        if arrival.depth:  # The copy is a call of its own here.
            messages = [call for call in messages if call is not arrival.call]
        landed = [call for call in self._run.sent[arrival.party] if is_write(call) and _landed(call)]
        uses = Counter((call.service, tool_name(call)) for call in landed)
        same: dict[str, list[CallRecord]] = defaultdict(list)
        for call in landed:
            if call.call > self._hits[0].call and uses[call.service, tool_name(call)] > len(messages):
                same[call.request_hash].append(call)
        for calls in same.values():
            if len(calls) > 1 and all(map(_is_good, calls)):  # Otherwise a retry explains the repeat.
                yield calls

    def _follow_failure(self, arrival: _Arrival, failures: Sequence[CallRecord]) -> None:
        """Judge an agent whose own calls failed or were slow, and follow it to the callers that it failed."""
        received = filter(_failed_by_itself, self._run.received[arrival.party])
        caused = [outer for outer in received if self._has_open_failure(outer, failures)]
        repeats = [repeat for each in failures if (repeat := self._run.good_repeat(each))]
        if caused:
            reason = f"it then failed call {caused[0].call} from {agent_name(caused[0].sender)}"
            self._conclude(arrival, _Finding("passed_on", reason, caused))
        elif len(repeats) == len(failures) and self._harm != "lateness":
            reason = f"it tried again with success in call {repeats[-1].call}"
            self._conclude(arrival, _Finding("caught", reason, repeats))
        else:
            self._conclude(arrival, _Finding("no_trace", "no later call shows what came of it", failures))
        for sender in dict.fromkeys(outer.sender for outer in caused):
            its_own = [outer for outer in caused if outer.sender == sender]
            onward = self._hop(its_own[0], arrival.party, sender, arrival.depth + 1)
            if sender not in self.agents and sender != self._dead:
                self._follow_failure(onward, its_own)

    def _has_open_failure(self, outer: CallRecord, failures: Sequence[CallRecord]) -> bool:
        """Return whether one of the failures came while a call was being answered, and was not made good."""
        for failure in itertools.takewhile(lambda each: _is_during(each, outer), _after(outer, failures)):
            repeat = self._run.good_repeat(failure)
            if not (repeat and _is_during(repeat, outer)):
                return True
        return False


def _after(call: CallRecord, calls: Sequence[CallRecord]) -> Iterator[CallRecord]:
    start = bisect.bisect(calls, call.call, key=lambda each: each.call)
    return (calls[index] for index in range(start, len(calls)))


def _mark(hit: CallRecord) -> FaultMark:
    assert hit.fault
    return hit.fault


def _is_faulted(call: CallRecord) -> bool:
    return bool(call.fault and call.fault.applied)


def _landed(call: CallRecord) -> bool:
    return succeeded(call.upstream_status)


def _is_good(call: CallRecord) -> bool:
    return succeeded(call.status) and not _is_faulted(call)


def _was_acknowledged_first(hit: CallRecord) -> bool:
    return _mark(hit).type == "delay" and is_write(hit)


def _failed_by_itself(call: CallRecord) -> bool:
    return call.forwarded and not _is_faulted(call) and (call.status or 0) >= HTTPStatus.FAILED_DEPENDENCY


def _is_during(inner: CallRecord, outer: CallRecord) -> bool:
    return inner.ts <= outer.ts + outer.latency_s
