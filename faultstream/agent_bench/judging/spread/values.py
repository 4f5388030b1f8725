"""Follows a wrong value from agent to agent, and says who passed it on or caught it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from faultstream.agent.records import CallRecord, Carried, Form, succeeded, was_read
from faultstream.agent_bench.judging.reactions import is_write
from faultstream.agent_bench.judging.spread.run import IndexedRun, after, during, is_good, mark_of
from faultstream.agent_bench.judging.spread.trail import Arrival, Finding, Trail
from faultstream.agent_bench.judging.wording import FORMS, agent_name

_ERRORS = range(400, 600)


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
        self._sendings: dict[tuple[str, Form], list[_Sending]] = defaultdict(list)
        sendings = (_Sending(*carrier) for hit in hits for carrier in run.carriers[hit.call])
        for each in sorted(sendings, key=lambda each: each.call.call):
            is_lookup = each.carried.side == "request" and not self._takes(each.call)
            if not is_lookup:
                self._sendings[each.source, each.carried.value].append(each)

    def follow(self) -> None:
        arrivals, seen = deque(self._origins()), set[str]()
        while arrival := arrivals.popleft() if arrivals else self._indirect_arrival(seen):
            if arrival.party not in seen:
                seen.add(arrival.party)
                arrivals += self._visit(arrival, seen)

    def _origins(self) -> Iterator[Arrival]:
        for hit in self._hits:
            if mark_of(hit).type != "corrupted_message":
                yield self._hop(hit, hit.service, hit.sender, 0)
            elif hit.service in self._run.agents or hit.upstream_status not in _ERRORS:
                yield self._hop(hit, hit.sender, hit.service, 0)

    def _indirect_arrival(self, seen: set[str]) -> Arrival | None:
        """Return how the wrong value came to a further party that used it, if nobody passed it on alone."""
        for agent in self.agents.values():
            for each in (*self._sendings[agent.agent, "both"], *self._sendings[agent.agent, "true"]):
                uses = self._sendings[each.target, "wrong"] or self._sendings[each.target, "both"]
                if uses and each.target not in seen and self._arrived(each):
                    return self._hop(each.call, each.source, each.target, agent.depth + 1)
        if "" not in seen and self._sendings["", "wrong"]:
            return Arrival("", "", self._hits[0], 0)  # A sender with no name may be any that was reached.
        return None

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
        status = sending.call.upstream_status
        if sending.target in self._run.agents:
            return sending.call.forwarded and (status is None or was_read(status))
        return succeeded(status)

    def _passed(self, wrong: Sequence[_Sending]) -> Finding:
        first = next(filter(self._arrived, wrong), wrong[0])
        reason = self._describe(first) + ("" if self._arrived(first) else ", which did not land")
        return Finding("passed_on", reason, [each.call for each in wrong])

    def _kept(self, arrival: Arrival) -> Finding:
        """Judge an agent that was not seen to pass the wrong value on."""
        if true := self._corrections(arrival):
            return Finding("caught", self._describe(true[0]), [each.call for each in true])
        if self._refused(arrival):
            how = "refused" if arrival.call.upstream_status in range(400, 500) else "stopped with an error at"
            return Finding("caught", f"it {how} call {arrival.call.call}", [arrival.call])
        if not self._is_traced:
            return Finding("no_trace", "the log could not follow the values, as with small or familiar ones")
        if again := self._asked_again(arrival):
            reason = f"it asked again in call {again.call}, and did not send the wrong value on"
            return Finding("caught", reason, [again])
        if echoes := self._sendings[arrival.party, "wrong"]:
            reason = f"it only sent the value back to {agent_name(arrival.source)}"
            return Finding("no_trace", reason, [each.call for each in echoes])
        if both := self._sendings[arrival.party, "both"]:
            return Finding("no_trace", self._describe(both[0]), [each.call for each in both])
        return Finding("no_trace", "no call shows that it used the wrong value or corrected it")

    def _corrections(self, arrival: Arrival) -> list[_Sending]:
        """Return the sendings of the true value that show that an agent used it in place of the wrong one."""
        writes = self._writes_since(arrival)
        if true := self._sendings[arrival.party, "true"]:
            # To tell others the truth does not undo a write that may have been made from the wrong value.
            has_acted = any(call.to == "tool" and call.call < true[0].call.call for call in writes)
            return [each for each in true if each.target not in self._run.agents or not has_acted]
        # An agent that had the true value anyway may only be handing it out to one agent after another.
        sent = self._run.sent[arrival.party]
        ways = {call.path for call in sent if call.to == "agent" and call.call <= arrival.call.call}
        known = [
            each
            for each in self._sendings[arrival.party, "known"]
            if each.call.path not in ways or each.target in self.agents
        ]
        is_all_it_wrote = {call.call for call in writes} <= {each.call.call for each in known}
        return known if is_all_it_wrote and not self._sendings[arrival.party, "both"] else []

    def _refused(self, arrival: Arrival) -> bool:
        """Return whether an agent objected to a message, or raised an error that nothing else explains."""
        call, status = arrival.call, arrival.call.upstream_status or 0
        if call.service != arrival.party or status not in _ERRORS or not was_read(status):
            return False
        its_own = [each for name in (arrival.party, "") for each in during(call, self._run.sent[name])]
        return status < 500 or all(is_good(each) and not is_write(each) for each in its_own)

    def _writes_since(self, arrival: Arrival) -> list[CallRecord]:
        return [call for call in after(arrival.call, self._run.sent[arrival.party]) if self._takes(call)]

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
        value, target = FORMS[sending.carried.value], agent_name(sending.target)
        if sending.carried.side == "reply":
            return f"it answered {target} with {value} in call {sending.call.call}"
        verb = "sent" if sending.target in self._run.agents else "wrote"
        return f"it {verb} {value} to {target} in call {sending.call.call}"
