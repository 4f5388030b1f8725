"""Evaluates queries at a batch of ticks, and marks values that are stale, lower bounds or span a range."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from faultstream.clients.http import Unavailable
from faultstream.producers.base import AtLeast, Sample
from faultstream.producers.prometheus import promql
from faultstream.producers.prometheus.api import PrometheusApi, QueryError, Row, Rule
from faultstream.producers.prometheus.freshness import FreshnessTracker, SampleAge
from faultstream.producers.prometheus.queries import Query
from faultstream.series import quote
from faultstream.tasks import all_of

_SCRAPES = "up"
_MAX_TRACKED_SERIES = 10_000


@dataclass(frozen=True)
class Answers:
    """The server's replies for a batch of ticks. Each list has one item a tick."""

    ticks: Sequence[float]
    step_s: float
    rows: dict[Query, list[Row] | QueryError]
    newest: dict[str, list[float | None]]
    """The time of the newest sample, by selector."""


class _Analysis:
    """What a query's text shows about its values, and the rewritten forms in which the query is sent."""

    def __init__(self, query: Query, recorded: Mapping[str, str], mark_bounds: bool) -> None:
        self.range_s = promql.range_s(query.promql, recorded)
        self.selector = promql.first_selector(query.promql)
        self.spans_two_samples = promql.spans_two_samples(query.promql)
        self.sent = promql.without_ended_series(query.promql)
        self.with_open_buckets = mark_bounds and promql.with_open_buckets(self.sent, recorded)


class QueryReader:
    """Reads a run's queries: `ask` fetches a batch of ticks, and `at` interprets one tick of the batch."""

    def __init__(self, queries: Sequence[Query], recorded: Mapping[str, str], mark_bounds: bool) -> None:
        self._analyses = {query: _Analysis(query, recorded, mark_bounds) for query in queries}
        selectors = filter(None, (analysis.selector for analysis in self._analyses.values()))
        self._trackers = {selector: FreshnessTracker(selector) for selector in selectors}
        if self._trackers:
            self._trackers[_SCRAPES] = FreshnessTracker(_SCRAPES, permanent=True)

    @classmethod
    async def open(cls, api: PrometheusApi, queries: Sequence[Query], mark_bounds: bool) -> Self:
        recorded = defaultdict(list)
        with contextlib.suppress(QueryError, Unavailable):  # Not every store evaluates rules.
            for rule in await api.rules("record"):
                recorded[rule.name].append(_with_labels(rule))
        return cls(queries, {name: " or ".join(texts) for name, texts in recorded.items()}, mark_bounds)

    async def skip_wide_selectors(self, api: PrometheusApi) -> None:
        """Judge a very wide selector's freshness by `up`, since its timestamps cost more than its query."""
        with contextlib.suppress(Unavailable):
            counts = await all_of(tracker.width(api) for tracker in self._trackers.values())
            widths = dict(zip(self._trackers, counts, strict=True))
            for selector, width in widths.items():
                if width > _MAX_TRACKED_SERIES and widths[_SCRAPES] > 0 and selector != _SCRAPES:
                    del self._trackers[selector]

    async def ask(self, api: PrometheusApi, ticks: Sequence[float], step_s: float) -> Answers:
        # The ages come first: a sample that is stored in between can only make the values fresher.
        newest = await all_of(tracker.ask(api, ticks, step_s) for tracker in self._trackers.values())
        rows = await all_of(self._rows(api, query, ticks, step_s) for query in self._analyses)
        return Answers(
            ticks,
            step_s,
            dict(zip(self._analyses, rows, strict=True)),
            dict(zip(self._trackers, newest, strict=True)),
        )

    def at(self, answers: Answers, index: int) -> dict[Query, Sample | QueryError | None]:
        """Return each query's result at a tick, or None if it is stale. Call once a tick, in order."""
        tick = answers.ticks[index]
        ages = {key: each.age(tick, answers.newest[key][index]) for key, each in self._trackers.items()}
        parts: dict[Query, Sample | QueryError | None] = {}
        for query, rows in answers.rows.items():
            selector = self._analyses[query].selector
            # A range can outlast its series, and an optional query may have none. Then go by `up`.
            age = ages.get(selector) or ages[_SCRAPES] if selector else None
            if isinstance(rows, QueryError):
                parts[query] = rows
            elif age and age.is_stale:
                parts[query] = None
            else:
                parts[query] = self.sample(query, rows[index], age, answers.step_s)
        return parts

    def sample(self, query: Query, row: Row, age: SampleAge | None = None, step_s: float = 0) -> Sample:
        analysis = self._analyses[query]
        range_s = analysis.range_s
        if age:
            interval_s = age.interval_s or 0
            # A sample that several ticks repeat stands for the step before it, as a fresh one does.
            before_s = interval_s if analysis.spans_two_samples else step_s * (interval_s > 1.5 * step_s)
            range_s = max(range_s, age.seconds + before_s)
        return Sample(
            row,
            ranges_s={query.name: round(range_s, 3)} if range_s > step_s else {},
            optional=[query.name] if query.optional and not query.may_be_unmeasured else [],
        )

    async def _rows(
        self, api: PrometheusApi, query: Query, ticks: Sequence[float], step_s: float
    ) -> list[Row] | QueryError:
        analysis = self._analyses[query]
        try:
            rows = await api.rows(Query(query.name, analysis.sent), ticks, step_s)
            if analysis.with_open_buckets:
                opened = await api.rows(Query(query.name, analysis.with_open_buckets), ticks, step_s)
                for row, other in zip(rows, opened, strict=True):
                    row |= _lower_bounds(row, other)
        except QueryError as error:
            return error
        return rows


def _with_labels(rule: Rule) -> str:
    """Return a rule's query with the labels that it adds, which tell rules of the same name apart."""
    text = f"({rule.query})"
    for key, value in rule.labels.items():
        text = f'label_replace({text}, {quote(key)}, {quote(value)}, "", "")'
    return text


def _lower_bounds(row: Row, opened: Row) -> Row:
    return {
        name: AtLeast(value)
        for name, value in row.items()
        if math.isfinite(value) and abs(opened.get(name, 0)) > promql.OVERFLOW > abs(value)
    }
