"""A run's queries at some ticks, with all that a check must know besides their values."""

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
from faultstream.producers.prometheus.freshness import Age, Pulse
from faultstream.producers.prometheus.queries import Query
from faultstream.series import quote
from faultstream.tasks import all_of

_SCRAPES = "up"
_WIDEST_DATED = 10_000


class Stale(Exception):
    """The server answers from samples that are older than they should be."""


@dataclass(frozen=True)
class Answers:
    ticks: Sequence[float]
    step_s: float
    rows: dict[Query, list[Row] | QueryError]
    newest: dict[str, list[float | None]]
    """By selector."""


class QueryReader:
    def __init__(self, queries: Sequence[Query], recorded: Mapping[str, str], mark_bounds: bool) -> None:
        self._ranges_s = {query: promql.range_s(query.promql, recorded) for query in queries}
        self._selectors = {query: promql.first_selector(query.promql) for query in queries}
        self._two_samples = {query for query in queries if promql.spans_two_samples(query.promql)}
        self._asked = {query: Query(query.name, promql.of_living_series(query.promql)) for query in queries}
        self._opened = {
            query: mark_bounds and promql.with_open_buckets(self._asked[query].promql, recorded)
            for query in queries
        }
        self._pulses = {selector: Pulse(selector) for selector in filter(None, self._selectors.values())}
        if self._pulses:
            self._pulses[_SCRAPES] = Pulse(_SCRAPES, permanent=True)

    @classmethod
    async def open(cls, api: PrometheusApi, queries: Sequence[Query], mark_bounds: bool) -> Self:
        recorded = defaultdict(list)
        with contextlib.suppress(QueryError, Unavailable):  # Not every store evaluates rules.
            for rule in await api.rules("record"):
                recorded[rule.name].append(_with_labels(rule))
        return cls(queries, {name: " or ".join(texts) for name, texts in recorded.items()}, mark_bounds)

    async def spare_wide_selectors(self, api: PrometheusApi) -> None:
        """Dating a selector's samples costs the server more than the query does. The scrapes will do then."""
        with contextlib.suppress(Unavailable):
            widths = dict(
                zip(self._pulses, await all_of(p.width(api) for p in self._pulses.values()), strict=True)
            )
            for selector, width in widths.items():
                if width > _WIDEST_DATED and widths[_SCRAPES] > 0 and selector != _SCRAPES:
                    del self._pulses[selector]

    async def ask(self, api: PrometheusApi, ticks: Sequence[float], step_s: float) -> Answers:
        # The ages come first: a sample that is stored in between can only make the values fresher.
        newest = await all_of(pulse.ask(api, ticks, step_s) for pulse in self._pulses.values())
        rows = await all_of(self._rows(api, query, ticks, step_s) for query in self._ranges_s)
        return Answers(
            ticks,
            step_s,
            dict(zip(self._ranges_s, rows, strict=True)),
            dict(zip(self._pulses, newest, strict=True)),
        )

    def at(self, answers: Answers, index: int) -> dict[Query, Sample | QueryError | Stale]:
        """What each query says of one tick. Call it once for each, in order."""
        tick = answers.ticks[index]
        ages = {key: pulse.age(tick, answers.newest[key][index]) for key, pulse in self._pulses.items()}
        parts: dict[Query, Sample | QueryError | Stale] = {}
        for query, rows in answers.rows.items():
            selector = self._selectors[query]
            # A range can outlast its series, and an optional query may have none. The scrapes tell then.
            age = ages.get(selector) or ages[_SCRAPES] if selector else None
            if isinstance(rows, QueryError):
                parts[query] = rows
            elif age and age.is_stale:
                parts[query] = Stale()
            else:
                parts[query] = self.sample(query, rows[index], age, answers.step_s)
        return parts

    def sample(self, query: Query, row: Row, age: Age | None = None, step_s: float = 0) -> Sample:
        range_s = self._ranges_s[query]
        if age:
            interval_s = age.interval_s or 0
            # A sample that several ticks repeat stands for the step before it, as a fresh one does.
            before_s = interval_s if query in self._two_samples else step_s * (interval_s > 1.5 * step_s)
            range_s = max(range_s, age.seconds + before_s)
        return Sample(
            row,
            ranges_s={query.name: round(range_s, 3)} if range_s > step_s else {},
            optional=[query.name] if query.optional and not query.may_be_unmeasured else [],
        )

    async def _rows(
        self, api: PrometheusApi, query: Query, ticks: Sequence[float], step_s: float
    ) -> list[Row] | QueryError:
        try:
            rows = await api.rows(self._asked[query], ticks, step_s)
            if opened := self._opened[query]:
                for row, other in zip(
                    rows, await api.rows(Query(query.name, opened), ticks, step_s), strict=True
                ):
                    row |= _lower_bounds(row, other)
        except QueryError as error:
            return error
        return rows


def _with_labels(rule: Rule) -> str:
    """Rules of one name, as for several quantiles, differ in the labels that they add."""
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
