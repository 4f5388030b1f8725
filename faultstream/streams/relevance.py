"""Which of the user's alerts count as a page for a fault."""

import re
from collections.abc import Iterable

from msgspec import Struct

from faultstream.events import Firing
from faultstream.series import WORKLOAD_LABELS, fold_series, format_series, parse_series

PAGING_SEVERITIES = (
    *("page", "paging", "pager", "critical", "crit", "error", "high", "major", "emergency", "fatal"),
    *("p0", "p1", "sev0", "sev1"),
)
# They often name the exporter or the machine, and so do not rule a service out.
_WEAK_LABELS = ("job", "instance", "node")


class Relevance(Struct, frozen=True):
    calls: tuple[tuple[str, str], ...] = ()
    service_label: str | None = None
    rules: tuple[str, ...] = ()
    """Those that count whatever they are about."""
    severities: tuple[str, ...] = ()

    def objection(self, firing: Firing, target: str) -> str:
        """Why an alert is no page for a fault on the target, if it is none.

        >>> alert = Firing(rule="Slow", labels={"pod": "web-0"}, time=0)
        >>> [Relevance(calls=(("web", "db"),)).objection(alert, target) for target in ("db", "cache")]
        ['', 'it is about web']
        """
        severity = firing.labels.get("severity", "")
        if severity and severity.lower() not in map(str.lower, self.severities or PAGING_SEVERITIES):
            return f"its severity is {severity}"
        if firing.rule in self.rules:
            return ""
        affected = {_spelling(service) for service in self._with_callers(target)}
        named = self._services(firing.labels.items())
        strong = self._services(
            pair
            for pair in firing.labels.items()
            if pair[0] not in _WEAK_LABELS or pair[0] == self.service_label
        )
        if affected & set(map(_spelling, named)):
            return ""
        if not strong and any(f"-{service}-" in f"-{_spelling(firing.rule)}-" for service in affected):
            return ""
        return f"it is about {named[0]}" if named else "it names no service, and is not in `expect.paged_by`"

    def _with_callers(self, target: str) -> set[str]:
        found = {target}
        while callers := {caller for caller, callee in self.calls if callee in found} - found:
            found |= callers
        return found

    def _services(self, pairs: Iterable[tuple[str, str]]) -> list[str]:
        folded, service = fold_series(format_series("alert", dict(pairs)), self.service_label)
        labels = parse_series(folded)[1]
        return [name for name in (*map(labels.get, WORKLOAD_LABELS), service, labels.get("caller")) if name]


def _spelling(name: str) -> str:
    """
    >>> [_spelling(name) for name in ("UserTimelineDown", "user_timeline-svc", "carts:8080")]
    ['user-timeline-down', 'user-timeline', 'carts']
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", re.sub(r"([-_](svc|service))?(:\d+)?$", "", name))
    return "-".join(words).lower()
