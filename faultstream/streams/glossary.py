"""Says what each series of a run means. Each field of a meaning comes from the first of these that gives it:

1. The user: `roles`, from the most specific selector to the least, and then a query's own entry.
2. The checks and abort conditions, whose series are symptoms.
3. The source that made the series.
4. The naming conventions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Self

from faultstream.detectors.meaning import Meaning
from faultstream.events import Check, Metric, RunStarted, SeriesRole
from faultstream.series import fold_series, format_series, metric_of, parse_series, split_series
from faultstream.streams.conventions import (
    BUILT_IN_METRICS,
    BYSTANDERS,
    conventional_meaning,
    meaning_as_rate,
    tags_in,
)


@dataclass(frozen=True)
class _Rule:
    """What the user, a check or an abort condition says of the series that a selector matches."""

    said: SeriesRole
    is_check: bool
    metric: str
    labels: dict[str, str]

    @classmethod
    def of(cls, said: SeriesRole, *, is_check: bool) -> Self:
        metric, labels = parse_series(said.series)
        return cls(said, is_check, metric or "*", labels)

    @property
    def specificity(self) -> tuple[int, bool, int]:
        return len(self.labels), "*" not in self.metric, len(self.metric)

    def covers(self, metric: str) -> bool:
        return metric == self.metric or ("*" in self.metric and fnmatchcase(metric, self.metric))


class Glossary:
    """Looks up the meaning of a run's series.

    >>> glossary = Glossary(roles=[SeriesRole(series='cpu{job="db"}', role="symptom")])
    >>> [glossary.meaning(f'cpu{{service="{service}"}}').role for service in ("db", "web")]
    ['symptom', 'resource']
    """

    def __init__(
        self,
        roles: Iterable[SeriesRole] = (),
        checks: Iterable[Check] = (),
        declared: Iterable[Metric] = (),
        service_label: str | None = None,
    ) -> None:
        self.service_label = service_label
        # The built-in names count from any source, even a scrape or a file.
        self._declared = {metric.name: metric for metric in (*BUILT_IN_METRICS, *declared)}
        self.queries = {name for name, metric in self._declared.items() if metric.derived_from}
        """The metrics that come from a query each."""
        rules = [_Rule.of(role, is_check=role.from_abort) for role in roles]
        rules += [_Rule.of(_role_of(check), is_check=True) for check in checks]
        self._rules = sorted(rules, key=lambda rule: rule.specificity)
        self._rules_for = lru_cache(maxsize=2**12)(partial(_covering, self._rules))

    @classmethod
    def of(cls, started: RunStarted) -> Self:
        declared = (metric for source in started.sources for metric in source.metrics)
        return cls(started.settings.roles, started.settings.checks, declared, started.settings.service_label)

    def is_ignored(self, series: str) -> bool:
        """Whether a series, named as its source wrote it, is kept from the detectors."""
        return self.meaning(series).role == "ignore"

    def meaning(self, series: str) -> Meaning:
        """Return the meaning of a series, named as its source wrote it or as `fold_series` does."""
        declared = self._declared.get(metric_of(series))
        if declared and declared.is_rate:
            meaning = meaning_as_rate(series)
        else:
            meaning = conventional_meaning(series, declared.derived_from if declared else "")
        rules = self._matching(series)
        if meaning in BYSTANDERS:  # What is said of every pod's `ready` is not meant for a Job that ends.
            declared, rules = None, [rule for rule in rules if rule.labels]
        if declared and declared.watch_drift:
            meaning = Meaning("symptom", drifts=True, why="a share that is watched for drift")
        # Only a query has `derived_from`, and the role in its entry is the user's own word.
        if declared and not declared.derived_from:
            meaning = _overlaid(meaning, declared, "its source says so")
        if sides := {rule.said.bad or "both" for rule in rules if rule.is_check}:
            bad = sides.pop() if len(sides) == 1 else "both"
            # A check may ask that a fault takes a service down, which does not make being down good.
            if meaning.role == "symptom":
                bad = meaning.bad if meaning.bad != "both" else bad
            elif meaning.bad not in (bad, "both"):
                bad = "both"
            meaning = replace(meaning, role="symptom", bad=bad, why="a check or an abort condition names it")
        if declared and declared.derived_from:
            meaning = _overlaid(meaning, declared, "its query says so")
        for rule in rules:
            if not rule.is_check:
                meaning = _overlaid(
                    meaning, rule.said, rule.said.why or f"your roles name {rule.said.series}"
                )
        return meaning

    def meanings(self, series: Iterable[str]) -> Iterator[Meaning]:
        """As `meaning`, but far quicker for many series, of which most differ in nothing that matters."""
        tags_of: dict[str, frozenset[str]] = {}
        found: dict[tuple[str, frozenset[str]], Meaning] = {}
        for name in series:
            metric, labels = split_series(name)
            if (tags := tags_of.get(labels)) is None:
                tags = tags_of[labels] = tags_in(labels)
            if (meaning := found.get((metric, tags))) is None:
                meaning = _shared(self.meaning(name))
                if metric and not any(rule.labels for rule in self._rules_for(metric)):
                    found[metric, tags] = meaning
            yield meaning

    def selected_labels(self, metric: str) -> dict[str, str]:
        """Return the labels that a metric's query selects by, of those that say what it measures."""
        declared = self._declared.get(metric)
        return parse_series(declared.derived_from)[1] if declared else {}

    def unused(self, series: Iterable[str]) -> list[str]:
        """Return the selectors of the user's roles that apply to none of some series."""
        unused = dict.fromkeys(rule.said.series for rule in self._rules if not rule.is_check)
        for name in series:
            if not unused:
                break
            # Series are ignored one by one, but any other role is given after replicas are folded.
            folded, service = fold_series(name, self.service_label)
            replicas = self._matching(format_series("instances", {"service": service})) if service else []
            ignoring = [rule for rule in self._matching(name) if rule.said.role == "ignore"]
            for rule in (*ignoring, *self._matching(folded), *replicas):
                unused.pop(rule.said.series, None)
        return list(unused)

    def _matching(self, series: str) -> list[_Rule]:
        rules = self._rules_for(metric_of(series))
        if not any(rule.labels for rule in rules):
            return rules
        labels = parse_series(series)[1]
        folded = parse_series(fold_series(series, self.service_label)[0])[1]
        return [rule for rule in rules if self._has_labels(rule, labels, folded)]

    def _has_labels(self, rule: _Rule, labels: dict[str, str], folded: dict[str, str]) -> bool:
        if rule.labels.items() <= labels.items() or rule.labels.items() <= (labels | folded).items():
            return True
        # An ignored replica is left out before the fold, and says nothing of its service's other replicas.
        return rule.said.role != "ignore" and labels == folded and self._folds_to(rule.labels, folded)

    def _folds_to(self, wanted: dict[str, str], folded: dict[str, str]) -> bool:
        """Whether a series with the `wanted` labels would be folded into one with the `folded` labels."""
        if "caller" in folded:  # `instance` names the caller only if no label of the selector does.
            wanted = {"instance": folded["caller"]} | wanted
        wanted = parse_series(fold_series(format_series("", wanted), self.service_label)[0])[1]
        if "caller" not in folded or "caller" in wanted:
            return wanted.items() <= folded.items()
        # The series measures a call. Any label that the fold removed may have named the callee.
        as_called = folded | {"service": folded["caller"]}
        return all(as_called.get(key, folded.get("service")) == value for key, value in wanted.items())


def _covering(rules: list[_Rule], metric: str) -> list[_Rule]:
    return [rule for rule in rules if rule.covers(metric)]


@lru_cache(maxsize=2**10)
def _shared(meaning: Meaning) -> Meaning:
    """Return one object for equal meanings, since a run keeps one for each column."""
    return meaning


def _role_of(check: Check) -> SeriesRole:
    """A series that must stay below a bound is a symptom that is bad when it goes up, and the reverse."""
    return SeriesRole(series=check.series, role="symptom", bad="up" if check.side == "below" else "down")


def _overlaid(meaning: Meaning, said: SeriesRole | Metric, why: str) -> Meaning:
    if (said.role, said.bad, said.min_change) == (None, None, None):
        return meaning
    return replace(
        meaning,
        role=said.role or meaning.role,
        bad=said.bad or meaning.bad,
        min_change=meaning.min_change if said.min_change is None else said.min_change,
        why=why if said.role else f"{meaning.why}, and {why}",
    )
