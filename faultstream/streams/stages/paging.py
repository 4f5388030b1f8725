"""Whether the user's own alerting rules fired for each fault. No window or detector takes part."""

import math
from collections.abc import Iterator
from typing import Self

from msgspec import Struct, structs

from faultstream.events import ALERT_RULES, Expectations, FaultEvent, Page, Paging, RuleReading, RunStarted
from faultstream.streams.stages.relevance import Relevance

LINGER_S = 300.0
"""How long after a fault an alert is still put down to it, since a rule's `for` can outlast the fault."""
MAX_RULES = 200
_MAX_NOT_COUNTED = 20
_REMEMBERED_FAULTS = 200


class WatchedFault(Struct):
    """The time for which a fault was in effect."""

    start: float
    end: float = math.inf
    settled: bool = False
    target: str = ""


class Pager(Struct):
    run: str
    step_s: float
    within_s: float | None = None
    """How soon a page is expected, if one is."""
    spells: dict[str, WatchedFault] = {}
    readings: list[RuleReading] = []
    """Those that a fault may still need, with each quiet stretch joined into one."""
    pagings: dict[str, Paging] = {}
    """By fault, kept only for the expectation."""
    relevance: Relevance = Relevance()

    @classmethod
    def of(cls, started: RunStarted) -> Self | None:
        """A run that does not read the user's rules has none."""
        if ALERT_RULES not in started.sources:
            return None
        settings, expect = started.settings, started.settings.expect or Expectations()
        relevance = Relevance(
            settings.calls,
            settings.service_label,
            expect.paged_by,
            expect.paging_severities,
            started.labels.get("namespace", ""),
        )
        return cls(started.run, started.step_s, expect.paged_within_s, relevance=relevance)

    def add_event(self, event: FaultEvent) -> None:
        if event.state == "active":
            self.spells.setdefault(event.fault, WatchedFault(event.time, target=event.target))
        elif event.state != "requested" and (spell := self.spells.get(event.fault)):
            spell.end = min(spell.end, event.time)

    def add_reading(self, reading: RuleReading) -> None:
        if self.readings and _continues(self.readings[-1], reading):
            self.readings[-1] = structs.replace(self.readings[-1], time=reading.time)
        else:
            self.readings.append(reading)

    def advance(self, horizon: float, read_until: float) -> list[Paging]:
        """Settle the faults whose time is up. The injectors and the readings have all passed `horizon`."""
        due = sorted(
            (deadline, fault)
            for fault, spell in self.spells.items()
            if not spell.settled and ((deadline := self._deadline(spell)) < horizon or horizon == math.inf)
        )
        settled = [self._settle(fault, min(deadline, read_until)) for deadline, fault in due]
        needed_from = min([horizon, *(spell.start for spell in self.spells.values() if not spell.settled)])
        while self.readings and self.readings[0].time < needed_from:
            del self.readings[0]
        # The latest are remembered, so that a repeated event does not open a fault again.
        for fault in [fault for fault, spell in self.spells.items() if spell.settled][:-_REMEMBERED_FAULTS]:
            if self.spells[fault].start < needed_from:
                del self.spells[fault]
        return settled

    def _deadline(self, spell: WatchedFault) -> float:
        """What fires once the next fault has begun is that one's doing."""
        later = (
            other.start for other in self.spells.values() if other is not spell and other.start >= spell.end
        )
        return min([max(spell.end + LINGER_S, spell.start + (self.within_s or 0)), *later])

    def _settle(self, fault: str, until: float) -> Paging:
        spell = self.spells[fault]
        spell.settled = True
        readings = [each for each in self.readings if each.time > spell.start and each.after < until]
        pages: dict[str, Page] = {}
        others: dict[str, Page] = {}
        earlier = set(readings[0].firing if readings and readings[0].after <= spell.start else ())
        for firing in (firing for reading in readings for firing in reading.fired):
            if firing.time <= spell.start:
                earlier.add(firing.rule)
            elif firing.time <= until:
                page = Page(
                    rule=firing.rule,
                    labels=firing.labels,
                    delay_s=round(firing.time - spell.start, 3),
                    during="fault" if firing.time <= spell.end else "recovery",
                    for_s=firing.for_s,
                    objection=self.relevance.objection(firing, spell.target),
                )
                (others if page.objection else pages).setdefault(page.rule, page)
        unknown = next(self._blind_spots(spell, readings, until), "")
        paging = Paging(
            run=self.run,
            id=f"{self.run}/paging/{fault}",
            fault=fault,
            outcome="paged" if pages else "unknown" if unknown else "nobody",
            pages=tuple(pages.values())[:MAX_RULES],
            not_counted=tuple(page for page in others.values() if page.rule not in pages)[:_MAX_NOT_COUNTED],
            already_firing=tuple(sorted(earlier - pages.keys()))[:MAX_RULES],
            watched_s=round(max(0.0, until - spell.start), 3),
            unknown=unknown,
        )
        if self.within_s is not None:
            self.pagings[fault] = paging
        return paging

    def _blind_spots(self, spell: WatchedFault, readings: list[RuleReading], until: float) -> Iterator[str]:
        """Why a page could have been missed."""
        yield from (reading.unknown for reading in readings if reading.unknown)
        if until <= spell.start or until + self.step_s < spell.end < math.inf:
            yield "Prometheus was not asked before the run ended"
        ends = [spell.start, *(reading.time for reading in readings)]
        starts = [*(reading.after for reading in readings), until]
        if any(end < start for end, start in zip(ends, starts, strict=True)):
            yield "Prometheus did not answer for part of the time"


def _continues(last: RuleReading, reading: RuleReading) -> bool:
    same = (last.time, last.firing, last.unknown) == (reading.after, reading.firing, reading.unknown)
    return same and not last.fired and not reading.fired
