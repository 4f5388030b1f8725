"""Decides whether the user's own Prometheus alerting rules would have paged someone for each fault."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Self

from msgspec import Struct, structs

from faultstream.events import (
    ALERT_RULES,
    Expectations,
    FaultEvent,
    Firing,
    Page,
    Paging,
    RuleReading,
    RunStarted,
)
from faultstream.series import NAMING_LABELS, WORKLOAD_LABELS, fold_series, format_series, parse_series
from faultstream.series.labels import underscored

PAGING_SEVERITIES = (
    *("page", "paging", "pager", "critical", "crit", "error", "high", "major", "emergency", "fatal"),
    *("p0", "p1", "sev0", "sev1"),
)
# These labels often name the exporter or the machine, so they only hint at an alert's service.
_AMBIGUOUS_LABELS = ("job", "instance", "node")
LINGER_S = 300.0
"""How long after a fault an alert is still attributed to it, since a rule's `for` can outlast the fault."""
MAX_RULES = 200
_LONGEST_FAULT_S = 7 * 86_400.0  # A fault that is never cleared must not keep every reading since.
_MAX_NOT_COUNTED = 20
_REMEMBERED_FAULTS = 200


class Relevance(Struct, frozen=True):
    """Counts an alert as a page if it has a paging severity and is about the target or one of its callers."""

    calls: tuple[tuple[str, str], ...] = ()
    service_label: str | None = None
    rules: tuple[str, ...] = ()
    """The rules that count whichever service they are about."""
    severities: tuple[str, ...] = ()
    namespace: str = ""

    def why_not_counted(self, firing: Firing, target: str) -> str:
        """Say why an alert does not count as a page for a fault on the target, or return an empty string.

        >>> alert = Firing(rule="Slow", labels={"pod": "web-0"}, time=0)
        >>> [Relevance(calls=(("web", "db"),)).why_not_counted(alert, target) for target in ("db", "cache")]
        ['', 'it is about web']
        """
        severity = firing.labels.get("severity", "")
        if severity and severity.lower() not in map(str.lower, self.severities or PAGING_SEVERITIES):
            return f"its severity is {severity}"
        if firing.rule in self.rules or not target:
            return ""
        labels = firing.labels
        namespaces = {labels[key] for key in ("namespace", "exported_namespace") if key in labels}
        named, weakly_named = self._services(labels)
        if self.namespace and namespaces and self.namespace not in namespaces and target in named:
            return f"it is about the namespace {min(namespaces)}"
        affected = set(map(_normalised, self._with_callers(target)))
        known = {*affected, *map(_normalised, (*weakly_named, *chain.from_iterable(self.calls)))}
        if affected & set(map(_normalised, named or weakly_named)):
            return ""
        # Use the longest service name that starts the rule's name: UserTimelineDown is not about user.
        prefixes = [service for service in known if f"{_normalised(firing.rule)}-".startswith(f"{service}-")]
        if not named and max(prefixes, key=len, default="") in affected:
            return ""
        about = named or weakly_named
        return f"it is about {about[0]}" if about else "it names no service, and is not in `expect.paged_by`"

    def _with_callers(self, target: str) -> set[str]:
        found = {target}
        while callers := {caller for caller, callee in self.calls if callee in found} - found:
            found |= callers
        return found

    def _services(self, labels: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Return the services that the labels name for certain, and those that they may name."""
        weak = {key: labels[key] for key in _AMBIGUOUS_LABELS if key in labels and key != self.service_label}
        # The `job` label is kept, since it tells whether `service` names an exporter.
        kept = {key: value for key, value in labels.items() if key not in weak or key == "job"}
        folded, service = fold_series(format_series("alert", kept), self.service_label)
        named = [*map(labels.get, WORKLOAD_LABELS), service, parse_series(folded)[1].get("caller")]
        hosts = [re.sub(r"^\w+://|[:/].*|\.[A-Za-z].*", "", value) for value in weak.values()]
        naming = {*NAMING_LABELS, underscored(self.service_label or "")}
        is_labelled = not naming.isdisjoint(map(underscored, labels.keys() - weak))
        return [name for name in named if name and is_labelled], hosts


def _normalised(name: str) -> str:
    """
    >>> [_normalised(name) for name in ("UserTimelineDown", "user_timeline-svc", "carts:8080")]
    ['user-timeline-down', 'user-timeline', 'carts']
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", re.sub(r"([-_](svc|service))?(:\d+)?$", "", name))
    return "-".join(words).lower()


class WatchedFault(Struct):
    """A fault that took effect, and whether its `Paging` has been published."""

    start: float
    end: float = math.inf
    settled: bool = False
    target: str = ""


class Pager(Struct, rename={"faults": "spells"}):
    """Matches the user's firing alerts to faults, and publishes a `Paging` for each fault."""

    run: str
    step_s: float
    within_s: float | None = None
    """How soon a page is expected, if one is."""
    faults: dict[str, WatchedFault] = {}
    readings: list[RuleReading] = []
    """The readings that a fault may still need. Consecutive ones with no change are merged."""
    pagings: dict[str, Paging] = {}
    """Each fault's result, kept only if the run expects a page (`within_s` is set)."""
    relevance: Relevance = Relevance()

    @classmethod
    def of(cls, started: RunStarted) -> Self | None:
        """Return None for a run that does not read the user's rules."""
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

    @property
    def size(self) -> int:
        return len(self.faults) + len(self.readings)

    def add_event(self, event: FaultEvent) -> None:
        if event.state == "active":
            self.faults.setdefault(event.fault, WatchedFault(event.time, target=event.target))
        elif event.state != "requested" and (watched := self.faults.get(event.fault)):
            watched.end = min(watched.end, event.time)

    def add_reading(self, reading: RuleReading) -> None:
        if self.readings and _can_merge(self.readings[-1], reading):
            self.readings[-1] = structs.replace(self.readings[-1], time=reading.time)
        else:
            self.readings.append(reading)

    def advance(self, watermark: float, read_until: float) -> list[Paging]:
        """Return a `Paging` for each fault whose deadline has passed. Input is complete up to `watermark`."""
        due = sorted(
            (deadline, fault)
            for fault, watched in self.faults.items()
            if not watched.settled
            and ((deadline := self._deadline(watched)) < watermark or watermark == math.inf)
        )
        settled = [self._finalise(fault, min(deadline, read_until)) for deadline, fault in due]
        open_since = [watched.start for watched in self.faults.values() if not watched.settled]
        needed_from = min([watermark, *open_since])
        while self.readings and self.readings[0].time < needed_from:
            del self.readings[0]
        # The latest finished faults are remembered, so that a repeated event does not reopen one.
        remembered = [fault for fault, watched in self.faults.items() if watched.settled]
        for fault in remembered[:-_REMEMBERED_FAULTS]:
            if self.faults[fault].start < needed_from:
                del self.faults[fault]
        return settled

    def _deadline(self, watched: WatchedFault) -> float:
        """The time until which alerts count for a fault. The start of the next fault cuts it short."""
        others = (other for other in self.faults.values() if other is not watched)
        later = (other.start for other in others if other.start >= watched.end)
        end = min(watched.end, watched.start + _LONGEST_FAULT_S)
        return min([max(end + LINGER_S, watched.start + (self.within_s or 0)), *later])

    def _finalise(self, fault: str, until: float) -> Paging:
        watched = self.faults[fault]
        watched.settled = True
        readings = [each for each in self.readings if each.time > watched.start and each.after < until]
        pages: dict[str, Page] = {}
        others: dict[str, Page] = {}
        earlier = set(readings[0].firing if readings and readings[0].after <= watched.start else ())
        for firing in (firing for reading in readings for firing in reading.fired):
            if firing.time <= watched.start:
                earlier.add(firing.rule)
            elif firing.time <= until:
                page = Page(
                    rule=firing.rule,
                    labels=firing.labels,
                    delay_s=round(firing.time - watched.start, 3),
                    during="fault" if firing.time <= watched.end else "recovery",
                    for_s=firing.for_s,
                    objection=self.relevance.why_not_counted(firing, watched.target),
                )
                (others if page.objection else pages).setdefault(page.rule, page)
        unknown = next(self._reasons_unknown(watched, readings, until), "")
        paging = Paging(
            run=self.run,
            id=f"{self.run}/paging/{fault}",
            fault=fault,
            outcome="paged" if pages else "unknown" if unknown else "nobody",
            pages=tuple(pages.values())[:MAX_RULES],
            not_counted=tuple(page for page in others.values() if page.rule not in pages)[:_MAX_NOT_COUNTED],
            already_firing=tuple(sorted(earlier - pages.keys()))[:MAX_RULES],
            watched_s=round(max(0.0, until - watched.start), 3),
            unknown=unknown,
        )
        if self.within_s is not None:
            self.pagings[fault] = paging
        return paging

    def _reasons_unknown(
        self, watched: WatchedFault, readings: list[RuleReading], until: float
    ) -> Iterator[str]:
        """Yield each reason why a page could have fired without being seen."""
        yield from (reading.unknown for reading in readings if reading.unknown)
        if until <= watched.start or until + self.step_s < watched.end < watched.start + _LONGEST_FAULT_S:
            yield "Prometheus was not asked before the run ended"
        ends = [watched.start, *(reading.time for reading in readings)]
        starts = [*(reading.after for reading in readings), until]
        if any(end < start for end, start in zip(ends, starts, strict=True)):
            yield "Prometheus did not answer for part of the time"


def _can_merge(last: RuleReading, reading: RuleReading) -> bool:
    same = (last.time, last.firing, last.unknown) == (reading.after, reading.firing, reading.unknown)
    return same and not last.fired and not reading.fired
