"""Follows the values that faults have changed through later calls, so that the log needs no bodies.

A party is an agent or a tool's service. Once it has been given a wrong value, it is one of that value's
holders. What a holder sends is evidence only if the holder had no other way to know it.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus

from faultstream.agent.calls import TOOL_CALL, Call, Change, Side
from faultstream.agent.engine.terms import digits_of, is_telling, terms_in
from faultstream.agent.records import Carried, Form
from faultstream.agent.rules import messages, tools

VALUE_RULES = (
    tools.SilentlyWrongValues,
    tools.CorruptedConfidence,
    tools.StaleData,
    messages.CorruptedMessage,
)
"""The rules whose wrong values are traced."""
MAX_BODY_BYTES = 2**18
"""How much of a request or a reply is searched."""
MAX_BACKLOG_BYTES = 2**21
"""How much of the latest traffic is kept, unsearched, until a value is first changed."""
MAX_KNOWN_TERMS = 100_000
MAX_VALUES = 1000
MAX_CARRIED = 20

_ENTRY_BYTES = 200
_CROWDED = 0.02
"""If one fault makes up this share of all numbers of a length, a later number may match one by chance."""


@dataclass
class _Evidence:
    """The terms that would show that a holder sends the wrong value, or the true one."""

    wrong: set[str]
    true: set[str]
    known: set[str]
    """The terms of the true value that the holder had before, which show less."""

    def form_in(self, terms: set[str]) -> Form | None:
        if self.true & terms:
            return "true"
        if self.wrong & terms:
            return "both" if self.known & terms else "wrong"
        return "known" if self.known & terms else None


@dataclass
class _Value:
    """One value that a fault changed, as the terms that only its wrong or its true form has."""

    call: int
    pointer: str
    wrong: set[str]
    true: set[str]
    holders: dict[str, _Evidence] = field(default_factory=dict)
    reached_an_agent: bool = False


class Tracer:
    """Sees each request and reply, and says which changed values they carry. It is not thread-safe."""

    def __init__(self) -> None:
        self._values: deque[_Value] = deque(maxlen=MAX_VALUES)
        self._known: OrderedDict[tuple[str, str], None] = OrderedDict()
        """The telling terms that each party has sent or been given."""
        self._backlog: deque[tuple[tuple[str, ...], bytes]] = deque()
        self._backlog_bytes = 0
        self._prompts: dict[str, bytes] = {}

    def request(self, call: Call, *, arrives: bool = True) -> list[Carried]:
        """See a request. With `arrives` false, the receiver gets another version, which `changed` sees."""
        if call.to == "model":  # A prompt repeats what the agent has read, and shows nothing that it did.
            self._prompts[call.sender] = call.body[:MAX_BODY_BYTES]
            return []
        parties = (call.sender, call.service) if arrives else (call.sender,)
        parts = [call.body]
        if call.method != TOOL_CALL:
            parts.append(f"{unquote(call.path)} {unquote_plus(call.query)}".encode(errors="replace"))
        return self._see(call, "request", parts, parties)

    def reply(self, call: Call, content: bytes) -> list[Carried]:
        return self._see(call, "reply", [content], (call.sender, call.service))

    def changed(
        self, number: int, call: Call, side: Side, changes: Sequence[Change], true: bytes, wrong: bytes
    ) -> bool:
        """Follow a fault's changes, given both versions. Return whether a wrong value can be recognised."""
        self._catch_up()
        holder = call.service if side == "request" else call.sender
        true_terms, wrong_terms = _terms_of([true]), _terms_of([wrong])
        values = []
        for change in changes[:MAX_VALUES]:
            before, after = terms_in(change.before), terms_in(change.after)
            telling = set(filter(is_telling, after - before - true_terms))
            values.append(_Value(number, change.pointer, telling, before - after - wrong_terms))
        _drop_crowded(values)
        for value in values:
            evidence = self._hold(value, holder, wrong_terms)
            value.reached_an_agent = side == "request" and call.to == "agent"
            if evidence.wrong or evidence.true:
                self._values.append(value)
        self._learn([holder], wrong_terms)
        return any(value.holders[holder].wrong for value in values)

    def _see(self, call: Call, side: Side, parts: list[bytes], parties: tuple[str, ...]) -> list[Carried]:
        if not self._values:
            for part in parts:
                self._keep(parties, part[:MAX_BODY_BYTES])
            return []
        terms = _terms_of(parts)
        carried = [
            mark
            for value in self._values
            if not (value.wrong.isdisjoint(terms) and value.true.isdisjoint(terms))
            and (mark := self._follow(value, call, side, terms))
        ]
        self._learn(parties, terms)
        # One mark for each fault and form comes first, so that the limit loses no fault.
        firsts = {(mark.call, mark.value): mark for mark in reversed(carried)}
        return list(dict.fromkeys([*reversed(firsts.values()), *carried]))[:MAX_CARRIED]

    def _follow(self, value: _Value, call: Call, side: Side, terms: set[str]) -> Carried | None:
        source, target = (call.sender, call.service) if side == "request" else (call.service, call.sender)
        from_tool = side == "reply" and call.to == "tool"
        if not source and source not in value.holders and value.reached_an_agent:
            self._hold(value, source, set())  # A sender with no name may be the agent that was reached.
        evidence = value.holders.get(source, _Evidence(set(), set(), set()))
        form, has_wrong = evidence.form_in(terms), not evidence.wrong.isdisjoint(terms)
        if not has_wrong and target in value.holders:
            value.holders[target].wrong -= terms  # The target now has it from a source that no fault touched.
        if from_tool:  # A tool judges nothing. It can only bring a stored wrong value to a further agent.
            form = "wrong" if has_wrong and target not in value.holders else None
        elif form == "both" and call.to == "tool" and side == "request":
            form = "wrong"
        if form == "wrong" and any(len(term) > 1 and not is_telling(term) for term in value.true & terms):
            return None  # This may be a correction that quotes both values.
        if form == "known" and value.wrong & terms:
            return None
        if has_wrong and target not in value.holders:
            self._hold(value, target, terms)
        value.reached_an_agent |= has_wrong and call.to == "agent"
        return Carried(value.call, value.pointer, form, side) if form else None

    def _hold(self, value: _Value, party: str, given: set[str]) -> _Evidence:
        """Make a party a holder, as it is given these terms."""
        wrong, true = (set(filter(is_telling, terms)) for terms in (value.wrong, value.true))
        had = {term for term in wrong | true if (party, term) in self._known}
        evidence = value.holders[party] = _Evidence(wrong - had, true - had - given, true & (had | given))
        return evidence

    def _keep(self, parties: tuple[str, ...], body: bytes) -> None:
        self._backlog.append((parties, body))
        self._backlog_bytes += len(body) + _ENTRY_BYTES
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._backlog_bytes -= len(self._backlog.popleft()[1]) + _ENTRY_BYTES

    def _catch_up(self) -> None:
        for parties, body in (*self._backlog, *(((sender,), body) for sender, body in self._prompts.items())):
            self._learn(parties, _terms_of([body]))
        self._backlog, self._backlog_bytes, self._prompts = deque(), 0, {}

    def _learn(self, parties: Sequence[str], terms: set[str]) -> None:
        for term in filter(is_telling, terms):
            for party in parties:
                self._known[party, term] = None
                self._known.move_to_end((party, term))
        while len(self._known) > MAX_KNOWN_TERMS:
            self._known.popitem(last=False)


def _terms_of(parts: Iterable[bytes]) -> set[str]:
    return {term for part in parts for term in terms_in(part[:MAX_BODY_BYTES].decode(errors="replace"))}


def _drop_crowded(values: Sequence[_Value]) -> None:
    lengths = Counter(len(digits_of(term)) for term in {term for value in values for term in value.wrong})
    crowded = {length for length, count in lengths.items() if length and count > _CROWDED * 10**length}
    for value in values:
        value.wrong = {term for term in value.wrong if len(digits_of(term)) not in crowded}
