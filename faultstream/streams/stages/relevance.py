"""Which of the user's alerts count as a page for a fault."""

import re
from collections.abc import Mapping
from itertools import chain

from msgspec import Struct

from faultstream.events import Firing
from faultstream.series import NAMING_LABELS, WORKLOAD_LABELS, fold_series, format_series, parse_series

PAGING_SEVERITIES = (
    *("page", "paging", "pager", "critical", "crit", "error", "high", "major", "emergency", "fatal"),
    *("p0", "p1", "sev0", "sev1"),
)
# These labels often name the exporter or the machine, and so do not rule a service out.
_WEAK_LABELS = ("job", "instance", "node")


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
        if firing.rule in self.rules:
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
        # The longest service that the rule's name begins with, so that UserTimelineDown is not about user.
        begun = [service for service in known if f"{_normalised(firing.rule)}-".startswith(f"{service}-")]
        if not named and max(begun, key=len, default="") in affected:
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
        weak = {key: labels[key] for key in _WEAK_LABELS if key in labels and key != self.service_label}
        # The job stays in, since it tells whether `service` names an exporter.
        kept = {key: value for key, value in labels.items() if key not in weak or key == "job"}
        folded, service = fold_series(format_series("alert", kept), self.service_label)
        named = [*map(labels.get, WORKLOAD_LABELS), service, parse_series(folded)[1].get("caller")]
        hosts = [re.sub(r"^\w+://|[:/].*|\.[A-Za-z].*", "", value) for value in weak.values()]
        is_labelled = any(key in NAMING_LABELS or key == self.service_label for key in labels.keys() - weak)
        return [name for name in named if name and is_labelled], hosts


def _normalised(name: str) -> str:
    """
    >>> [_normalised(name) for name in ("UserTimelineDown", "user_timeline-svc", "carts:8080")]
    ['user-timeline-down', 'user-timeline', 'carts']
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", re.sub(r"([-_](svc|service))?(:\d+)?$", "", name))
    return "-".join(words).lower()
