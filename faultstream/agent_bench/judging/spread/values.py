"""Follows a wrong value from agent to agent, and says who passed it on or caught it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from faultstream.agent.records import CallRecord, Carried, succeeded
from faultstream.agent_bench.judging.reactions import is_write
from faultstream.agent_bench.judging.spread.run import IndexedRun, after, is_good, mark_of
from faultstream.agent_bench.judging.spread.trail import Arrival, Finding, Trail
from faultstream.agent_bench.judging.wording import agent_name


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


class ValueTrail(Trail):
    """Follows wrong values by the marks that the engine left on the calls that carried them."""

    def __init__(self, run: IndexedRun, hits: Sequence[CallRecord]) -> None:
        super().__init__(run, hits)
        self._is_traced = any(mark_of(hit).traced for hit in hits)
        self._sendings: dict[tuple[str, str], list[_Sending]] = defaultdict(list)
        sendings = (_Sending(*carrier) for hit in hits for carrier in run.carriers[hit.call])
        for each in sorted(sendings, key=lambda each: each.call.call):
            is_lookup = each.carried.side == "request" and not self._takes(each.call)
            if not is_lookup:
                self._sendings[each.source, each.carried.value].append(each)

    def follow(self) -> None:
        arrivals = deque(
            self._hop(hit, hit.sender, hit.service, 0)
            if mark_of(hit).type == "corrupted_message"
            else self._hop(hit, hit.service, hit.sender, 0)
            for hit in self._hits
        )
        seen: set[str] = set()
        while arrivals:
            if (arrival := arrivals.popleft()).party not in seen:
                seen.add(arrival.party)
                arrivals += self._visit(arrival, seen)
            if not arrivals and "" not in seen and self._sendings["", "wrong"]:
                arrivals.append(Arrival("", "", self._hits[0], 0))  # It may be any agent that was reached.

    def _takes(self, call: CallRecord) -> bool:
        """Return whether the receiver of a request may keep or use the values in it."""
        return call.service in self._run.agents or is_write(call)

    def _visit(self, arrival: Arrival, seen: set[str]) -> list[Arrival]:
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

    def _ends_at_source(self, arrival: Arrival, seen: set[str]) -> bool:
        """Return whether sending the value back to the agent that it came from took it no further."""
        onward = self._sendings[arrival.source, "wrong"]
        is_end = arrival.source in seen or all(each.target == arrival.party for each in onward)
        return arrival.source in self._run.agents and is_end

    def _arrived(self, sending: _Sending) -> bool:
        if sending.carried.side == "reply":
            return sending.call.status is not None
        is_agent = sending.target in self._run.agents
        return sending.call.forwarded if is_agent else succeeded(sending.call.upstream_status)

    def _passed(self, wrong: Sequence[_Sending]) -> Finding:
        first = next(filter(self._arrived, wrong), wrong[0])
        reason = self._describe(first) + ("" if self._arrived(first) else ", which did not land")
        return Finding("passed_on", reason, [each.call for each in wrong])

    def _kept(self, arrival: Arrival) -> Finding:
        """Judge an agent that was not seen to pass the wrong value on."""
        if true := self._sendings[arrival.party, "true"]:
            return Finding("caught", self._describe(true[0]), [each.call for each in true])
        call = arrival.call
        if call.service == arrival.party and call.upstream_status in range(400, 500):
            return Finding("caught", f"it refused call {call.call}", [call])
        if not self._is_traced:
            return Finding("no_trace", "the log could not follow the values, as with small or familiar ones")
        if again := self._asked_again(arrival):
            reason = f"it asked again in call {again.call}, and did not send the wrong value on"
            return Finding("caught", reason, [again])
        if echoes := self._sendings[arrival.party, "wrong"]:
            reason = f"it only sent the value back to {agent_name(arrival.source)}"
            return Finding("no_trace", reason, [each.call for each in echoes])
        return Finding("no_trace", "it sent neither the wrong value nor the true one")

    def _asked_again(self, arrival: Arrival) -> CallRecord | None:
        """Return the call in which an agent went back to the value's source, before it did anything else."""
        origin, resent = arrival.call, self._run.good_repeat(arrival.call)
        for call in after(origin, self._run.sent[arrival.party]):
            if origin.sender == arrival.party:
                asks = call.request_hash == origin.request_hash
            else:
                is_answered = call.kind == "read" or (resent and resent.call > call.call)
                asks = call.service == arrival.source and bool(is_answered)
            if asks and is_good(call):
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
