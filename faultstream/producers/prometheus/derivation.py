"""Names what a PromQL query computes, as the scrape source would name it, for the naming conventions to read.

Only the common shapes are followed: rates, quantiles, means and ratios, under aggregations. Any other query
gets no name, so that a guess never makes a symptom.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from faultstream.producers.prometheus.promql import LABEL_LISTS, Group, Items, Matcher, parse, split_selector
from faultstream.series import format_series
from faultstream.series.labels import underscored

_RATES = {"rate", "irate", "increase"}
# The result of each of these measures what its first argument does.
_TRANSPARENT = {
    *("", "sum", "avg", "min", "max", "round", "clamp", "clamp_min", "clamp_max", "label_replace"),
    *("label_join", "avg_over_time", "min_over_time", "max_over_time", "last_over_time"),
    "prometheus_buckets",  # VictoriaMetrics' function from `vmrange` to `le`.
}
_COUNTER = re.compile(r"[^:]+_(total|bucket|(seconds|bytes)_(sum|count))")
_STATUS_LABEL = re.compile(r".*(code|status|outcome|result)")
_TELLING_LABEL = re.compile(
    r"(.*_)?(path|uri|route|handler|mode|state|condition|class)|le|quantile|success|reporter"
)
_ANY_VALUE = (("!=", ""), ("=~", ".+"))
# Each way to write a status has a value for success, and some for failure.
_STATUSES = {
    "200": ("500", "502", "503", "504"),
    "2xx": ("5xx",),
    "OK": ("Internal", "Unavailable"),
    "SUCCESS": ("SERVER_ERROR",),
    "success": ("error", "failure"),
    "ok": ("error", "failure"),
}


class _Name(NamedTuple):
    metric: str
    labels: dict[str, str]


def derived_name(promql: str) -> str:
    """Return a series name for what a query computes, or "" if that is unclear.

    >>> derived_name("histogram_quantile(0.99, sum by (le) (rate(request_seconds_bucket[1m])))")
    'request_seconds{quantile="0.99"}'
    >>> derived_name('sum(rate(requests_total{code=~"5.."}[1m])) / sum(rate(requests_total[1m]))')
    'requests:ratio{outcome="error"}'
    >>> derived_name("sum(requests_total)"), derived_name("time() - last_backup")
    ('requests_total:cumulative', '')
    """
    try:
        name = _name_of(parse(promql))
    except RecursionError:
        return ""
    if name is None:
        return ""
    return format_series(name.metric + ":cumulative" * bool(_COUNTER.fullmatch(name.metric)), name.labels)


def _name_of(items: Items) -> _Name | None:
    # What follows these operators filters the series, or fills their gaps.
    match list(plain_items(_before(items, ("and", "or", "unless")))):
        case [Group() as call]:
            return _call(call)
        case [str() as aggregation, Group(name="") as operand]:  # The labels came first: sum by (job) (...)
            return _call(Group(aggregation, operand.items))
        case [str() as selector] if re.match("[A-Za-z_:{]", selector):
            metric, matchers = split_selector(selector)
            return _Name(metric, dict(_labels(matchers))) if metric else None
        case [*rest, "*", "100" | "1000" | "1e3" as factor] | ["100" | "1000" | "1e3" as factor, "*", *rest]:
            return _scaled(_name_of(rest), float(factor))
        case operands if operands.count("/") == 1:
            slash = operands.index("/")
            return _quotient(_name_of(operands[:slash]), _name_of(operands[slash + 1 :]))
    return None


def _before(items: Items, separators: Collection[str]) -> Items:
    ends = (n for n, item in enumerate(items) if isinstance(item, str) and item.lower() in separators)
    return items[: next(ends, len(items))]


def plain_items(items: Items) -> Iterator[str | Group]:
    """Leave out ranges and lists of labels, which do not change what is measured."""
    for item in items:
        word = item if isinstance(item, str) else item.name
        if word.lower() not in LABEL_LISTS and not word.startswith("["):
            yield item


def _call(call: Group) -> _Name | None:
    function, first = call.name.lower(), _before(call.items, [","])
    if function == "histogram_quantile":
        match call.items:
            case [str() as quantile, ",", *rest] if buckets := _name_of(rest):
                metric = re.sub(r"(_bucket)?(:\w*rate\w*)?$", "", buckets.metric)
                return _Name(metric, buckets.labels | {"quantile": quantile})
        return None
    if not (name := _name_of(first)) or function in _TRANSPARENT:
        return name
    if function in _RATES:
        return _Name(f"{name.metric.removesuffix('_total')}:rate", name.labels)
    return None


def _quotient(over: _Name | None, under: _Name | None) -> _Name | None:
    if not (over and under and over.metric.endswith(":rate") and under.metric.endswith(":rate")):
        return None
    stem = over.metric.removesuffix(":rate")
    if stem.endswith("_sum"):
        is_mean = under.metric == f"{stem.removesuffix('_sum')}_count:rate"
        return _Name(f"{stem.removesuffix('_sum')}:mean", over.labels) if is_mean else None
    return _Name(f"{stem}:ratio", over.labels)


def _scaled(name: _Name | None, factor: float) -> _Name | None:
    if name and factor == 1000 and "_seconds" in name.metric:
        return _Name(name.metric.replace("_seconds", "_milliseconds"), name.labels)
    if name and factor == 100 and name.metric.endswith(":ratio"):
        return _Name(f"{name.metric.removesuffix(':ratio')}:percent", name.labels)
    return None


def _labels(matchers: Iterable[Matcher]) -> Iterator[tuple[str, str]]:
    """Yield the labels that say what is measured. The others may hold what should not be recorded."""
    for key, operator, value in matchers:
        is_status = _STATUS_LABEL.fullmatch(key)
        if is_status and (outcome := _outcome(operator, value)):
            yield "outcome", outcome
        elif underscored(key) == "error_type" and (operator, value) in _ANY_VALUE:
            yield "outcome", "error"
        elif (is_status and operator[0] == "=") or (
            _TELLING_LABEL.fullmatch(underscored(key)) and operator == "="
        ):
            yield key, value


def _outcome(operator: str, value: str) -> str | None:
    """Say whether a matcher keeps only successes or only failures, by trying it on some statuses."""
    try:
        pattern = re.compile(value if "~" in operator else re.escape(value))
    except re.error:
        return None
    for success, failures in _STATUSES.items():
        kept = {
            each for each in (success, *failures) if bool(pattern.fullmatch(each)) == (operator[0] == "=")
        }
        if kept == {success}:
            return "success"
        if kept and success not in kept:
            return "error"
    return None
