"""Gives each series its column: one that it shares with the same series of its service's other replicas."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from faultstream.detectors.base import Columns, Indices, Mask
from faultstream.detectors.meaning import Meaning
from faultstream.series import format_series, metric_of, parse_series, split_series
from faultstream.series.labels import AS_SERVICE, ISTIO_REPORTERS, Reporter, attribute
from faultstream.streams.glossary import Glossary
from faultstream.streams.stages.callees import call_labels, end_named_by, service_at
from faultstream.streams.stages.limits import COLUMNS

IGNORED = -2
"""In place of a column, for a series that detectors are not shown."""
_MEASURES_OF_CALLS = ("latency", "errors", "success", "requests")


class _Owner(NamedTuple):
    """What a set of labels says of every series that has it."""

    service: str | None
    caller: str | None
    reporter: Reporter
    alias: str | None
    folded: str
    """The column's name, from where `split_series` cuts the series' name."""

    @classmethod
    def of(cls, name: str, cut: int, service_label: str | None) -> Self:
        metric, labels = parse_series(name)
        service, caller, reporter, shared = attribute(labels, service_label)
        if service is None:
            return cls(None, None, reporter, None, name[cut:])
        alias = attribute(labels).service if labels.pop(AS_SERVICE, None) == service else None
        return cls(service, caller, reporter, alias, format_series(metric, shared)[cut:])


class Catalogue(Struct, dict=True):
    """A run's columns and services. Each service has a column `instances{...}`, which counts its replicas."""

    service_label: str | None
    series: list[str] = []
    service_index: list[int] = []
    services: dict[str, int] = {}
    column_of: dict[str, int] = {}
    instances_column: list[int] = []
    services_of_source: dict[str, dict[int, None]] = {}
    callers: dict[int, int] = {}
    reporters: dict[int, int] = {}
    """As in `Columns`."""
    call_label_of: dict[str, str] = {}
    """By metric, a label that has been found to name the other end of a call."""
    errors_of_source: dict[str, dict[int, None]] = {}
    """The columns of each source's error series."""
    indirect: dict[int, None] = {}
    """The columns of calls whose reporter is not known. They count no service's replicas."""
    aliases: dict[str, str] = {}
    """The services by the other names that their series gave, such as their Deployments'."""

    def __post_init__(self) -> None:
        # The first release counted a callee as running while its callers reported. The next row mends that.
        if not self.callers and any("caller=" in name for name in self.series):
            self.services_of_source = {}

    @cached_property
    def glossary(self) -> Glossary:
        """It is not stored. The pipeline sets it from the run's first event."""
        return Glossary()

    @cached_property
    def columns(self) -> Columns:
        names, index = (tuple(self.series), tuple(self.services)), np.array(self.service_index, np.intp)
        return Columns(*names, index, tuple(self._all_meanings()), dict(self.callers), dict(self.reporters))

    def enter(self, names: Sequence[tuple[str, Sequence[str]]]) -> list[list[int]]:
        """Return the columns of some series, which are listed by source. Add the columns that are new."""
        known, calls = len(self.series), len(self.callers)
        found = [list(self._columns_of(source, series)) for source, series in names]
        if len(self.series) > known or len(self.callers) > calls:
            self._find_calls(known)
            vars(self).pop("columns", None)
            COLUMNS.enforce(len(self.series))
        meanings = self._all_meanings()
        for (source, _), columns in zip(names, found, strict=True):
            if errors := [each for each in columns if each != IGNORED and meanings[each].measure == "errors"]:
                self.errors_of_source.setdefault(source, {}).update(dict.fromkeys(errors))
        return found

    def with_their_services(self, wanted: Mask) -> tuple[Indices, Indices]:
        """Return the wanted columns with the counts of the services that they name, and those services."""
        is_named = np.zeros(len(self.services) + 1, np.bool_)  # The last slot is for series of no service.
        is_named[self.columns.service_index[wanted]] = True
        is_named[[caller for column, caller in self.callers.items() if wanted[column]]] = True
        wanted = wanted.copy()
        wanted[self.instances_column] = is_named[:-1]
        return np.flatnonzero(wanted), np.flatnonzero(is_named[:-1])

    def keep(self, kept: Indices, kept_services: Indices) -> None:
        """Forget all other columns and services, and renumber these. `with_their_services` gives them."""
        column = {old: new for new, old in enumerate(kept.tolist())}
        service = {old: new for new, old in enumerate(kept_services.tolist())}
        meanings = self._all_meanings()
        self.series = [self.series[old] for old in column]
        self.service_index = [service.get(self.service_index[old], -1) for old in column]
        self.services = {name: service[old] for name, old in self.services.items() if old in service}
        self.column_of = {name: column[old] for name, old in self.column_of.items() if old in column}
        self.instances_column = [column[self.instances_column[old]] for old in service]
        self.callers, self.reporters = (
            {column[old]: service[end] for old, end in ends.items() if old in column and end in service}
            for ends in (self.callers, self.reporters)
        )
        self.indirect = _renumbered(self.indirect, column)
        self.errors_of_source = {key: _renumbered(old, column) for key, old in self.errors_of_source.items()}
        self.services_of_source = {
            key: _renumbered(old, service) for key, old in self.services_of_source.items()
        }
        self.aliases = {alias: name for alias, name in self.aliases.items() if name in self.services}
        metrics = set(map(metric_of, self.series)) if self.call_label_of else set()
        self.call_label_of = {key: label for key, label in self.call_label_of.items() if key in metrics}

        if self._first_reporters:  # A second count of some requests may now be the only one.
            del self._first_reporters, self._meanings
        else:
            self._meanings = [meanings[old] for old in column]
        vars(self).pop("columns", None)

    def _all_meanings(self) -> list[Meaning]:
        meanings = self._meanings
        for column, meaning in enumerate(self.glossary.meanings(self.series[len(meanings) :]), len(meanings)):
            if meaning.measure == "requests" and self._is_second_count(self.series[column]):
                meaning = _as_work(meaning)
            service = self.service_index[column]
            is_count = service >= 0 and self.instances_column[service] == column
            meanings.append(_as_count(meaning) if is_count else meaning)
        return meanings

    def _is_second_count(self, name: str) -> bool:
        """Whether an earlier column counts the same requests at their other end, as a service mesh does."""
        if "reporter=" not in name:
            return False
        metric, labels = parse_series(name)
        call, reporter = (metric, labels.get("caller"), labels.get("service")), labels.get("reporter")
        return self._first_reporters.setdefault(call, reporter) != reporter

    @cached_property
    def _first_reporters(self) -> dict[tuple[str | None, ...], str | None]:
        return {}

    @cached_property
    def _meanings(self) -> list[Meaning]:
        """The meanings found so far, so that a new series does not make every name be read again."""
        return []

    def _columns_of(self, source: str, names: Sequence[str]) -> Iterator[int]:
        owners: dict[str, _Owner] = {}  # A pod's series share their labels, which are read only once.
        for name, meaning in zip(names, self.glossary.meanings(names), strict=True):
            if meaning.role == "ignore":
                yield IGNORED
                continue
            metric, labels = split_series(name)
            if not metric:
                owner = _Owner.of(name, 0, self.service_label)
            elif labels in owners:
                owner = owners[labels]
            else:
                owner = owners[labels] = _Owner.of(name, len(metric), self.service_label)
            yield self._ensure_column(
                source, name if owner.folded == labels else metric + owner.folded, owner
            )

    def _ensure_column(self, source: str, folded: str, owner: _Owner) -> int:
        service, caller, reporter, alias, _ = owner
        index = -1 if service is None else self._ensure_service(service)
        if (column := self.column_of.get(folded)) is None:
            column = self.column_of[folded] = self._append_column(folded, index)
        if service is None:
            return column
        if alias:
            self.aliases[alias] = service
        if reporter == "unknown":  # The query may have selected one reporter, and then dropped the label.
            selected = self.glossary.selected_labels(metric_of(folded))
            reporter = ISTIO_REPORTERS.get(selected.get("reporter", ""), reporter)
        if caller:
            self.callers[column] = self._ensure_service(caller)
        if caller and reporter == "caller":
            index = self.reporters[column] = self.callers[column]
        elif reporter != "service":
            self.indirect[column] = None
            return column
        self.services_of_source.setdefault(source, {})[index] = None
        return column

    def _find_calls(self, first: int) -> None:
        """Give each new series that measures a call to its callee, and note its caller."""
        meanings = self._all_meanings()
        candidates = {
            column: name
            for column, name in enumerate(self.series[first:], first)
            if meanings[column].measure in _MEASURES_OF_CALLS
            and "," in name
            and column not in self.callers
            and self.service_index[column] >= 0
        }
        if not candidates:
            return
        known = {*self.services, *self.aliases}
        self.call_label_of = call_labels(candidates.values(), known) | self.call_label_of
        for column, name in candidates.items():
            if not (label := self.call_label_of.get(metric_of(name))):
                continue
            if not (value := parse_series(name)[1].get(label)):
                continue
            known.add(named := service_at(value, known))
            own, other = self.service_index[column], self._ensure_service(self.aliases.get(named, named))
            if end_named_by(label) == "callee":
                self.callers[column] = self.reporters[column] = own
                self.service_index[column] = other
            else:
                self.callers[column] = other

    def _ensure_service(self, service: str) -> int:
        if (index := self.services.get(service)) is None:
            index = self.services[service] = len(self.services)
            count = format_series("instances", {"service": service})
            self.instances_column.append(self._append_column(count, index))
        return index

    def _append_column(self, series: str, service_index: int) -> int:
        self.series.append(series)
        self.service_index.append(service_index)
        return len(self.series) - 1


def _renumbered(members: Iterable[int], new_number: dict[int, int]) -> dict[int, None]:
    return {new_number[old]: None for old in members if old in new_number}


# These are cached because `Roles.of` works once for each object.
@lru_cache(maxsize=2**8)
def _as_count(meaning: Meaning) -> Meaning:
    return replace(meaning, counts_replicas=True)


@lru_cache(maxsize=2**8)
def _as_work(meaning: Meaning) -> Meaning:
    return replace(meaning, measure="work")
