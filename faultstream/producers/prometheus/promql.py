"""Analyses and rewrites PromQL text, to learn a query's range, selectors, labels and lower bounds.

The module works on tokens, not a grammar, so that it also follows Thanos' and VictoriaMetrics' dialects.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from faultstream.durations import parse_duration

OVERFLOW = 1e15
"""A result of `with_open_buckets` beyond this comes from a quantile past the last bucket."""

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_TOKEN = re.compile(
    rf"{_STRING}|#.*|\{{(?:{_STRING}|[^}}])*\}}|\[[^\]]*\]|[A-Za-z_:][\w:.]*|[\d.]+[eE][-+]\d+|[\d.][\w.]*|[=!<>]=|\S"
)
_MATCHER = re.compile(rf"(?:([\w.]+|{_STRING})\s*(=~|!~|!=|=)\s*)?({_STRING})")
LABEL_LISTS = {"by", "without", "on", "ignoring", "group_left", "group_right"}
_AGGREGATIONS = {"sum", "avg", "min", "max", "count", "group", "stddev", "stdvar", "quantile"}
_KEYWORDS = {"and", "or", "unless", "atan2", "bool", "offset", "inf", "nan", *LABEL_LISTS}
# The range of these functions only limits the search for the two newest samples.
_LAST_TWO_FUNCTIONS = {"irate", "idelta"}
# An offset of an hour or more reads a reference, like last week's traffic, which the run cannot affect.
_REFERENCE_OFFSET_S = 3600


@dataclass(frozen=True)
class Group:
    """A pair of parentheses, with the name of the function or modifier before it."""

    name: str
    items: Sequence["str | Group"]


class Matcher(NamedTuple):
    """One condition on a label in a selector."""

    label: str
    operator: str
    value: str


Items = Sequence[str | Group]
_Replace = Callable[[str | Group, str], str | None]
"""Takes an item and the token after it, and returns the text to put in its place, if any."""


def range_s(promql: str, recorded: Mapping[str, str] = {}) -> float:
    """Return how far back the query looks. `recorded` holds the queries of the recording rules.

    >>> range_s('sum(rate(errors{path="[5m]"}[1m30s])) / sum(irate(requests[5m]))')
    90.0
    >>> range_s("max_over_time(job:errors[2m:10s]) / job:errors offset 1w", {"job:errors": "rate(e[1m])"})
    180.0
    """
    return _range_s(parse(promql), recorded)


def spans_two_samples(promql: str) -> bool:
    """Whether the query's values reach back to the sample before the newest."""
    return not _LAST_TWO_FUNCTIONS.isdisjoint(_tokens(promql))


def first_selector(promql: str) -> str | None:
    """Return the first series selector that has no offset.

    >>> first_selector('sum by (job) (rate(errors {code=~"5.."}[1m])) / 2'), first_selector("time()")
    ('errors{code=~"5.."}', None)
    """
    return next(_selectors(parse(promql)), None)


def split_selector(selector: str) -> tuple[str, list[Matcher]]:
    """Return a selector's metric, or "" if it names none, and its other matchers.

    >>> split_selector('{"http.requests", "http.route"=~"/a.*"}')
    ('http.requests', [Matcher(label='http.route', operator='=~', value='/a.*')])
    """
    metric, _, terms = selector.partition("{")
    matchers = []
    for label, operator, value in _MATCHER.findall(terms):
        matcher = Matcher(_unquoted(label) or "__name__", operator or "=", _unquoted(value))
        if matcher[:2] == ("__name__", "="):
            metric = matcher.value
        else:
            matchers.append(matcher)
    return metric, matchers


def possible_labels(promql: str) -> set[str] | None:
    """Return the only labels that the query's series can have, or None if they can have any.

    >>> possible_labels("sum by (job) (rate(a[1m])) / sum(b) by (job)"), possible_labels("sum(a) * b")
    ({'job'}, None)
    """
    tokens = " ".join(_tokens(promql))
    if re.search(
        r"(?i)\b(without|group_left|group_right|topk|bottomk|limit\w+|label_\w+|count_values|absent\w*)\b",
        tokens,
    ):
        return None
    return set(_grouping_labels(items)) if _is_aggregated(items := parse(promql)) else None


def without_ended_series(promql: str) -> str:
    """Rewrite a query to drop the rates that irate() goes on repeating for a series that has ended.

    >>> without_ended_series("sum(irate(a[5m])) / irate(b[5m] offset 1w)")
    'sum((irate(a[5m]) and a)) / irate(b [5m] offset 1w)'
    """

    def rewrite(item: str | Group, _: str) -> str | None:
        if isinstance(item, Group) and item.name in _LAST_TWO_FUNCTIONS and len(item.items) == 2:
            selector, span = item.items
            if isinstance(selector, str) and isinstance(span, str):
                return f"({item.name}({selector}{span}) and {selector})"
        return None

    return _rewritten(promql, rewrite) or promql


def with_open_buckets(promql: str, recorded: Mapping[str, str] = {}) -> str | None:
    """Rewrite a query to be huge where a quantile lies past the last bucket. None if it has no quantile.

    Prometheus gives such a quantile as the last finite bound, which looks like any other value.
    """

    def add_open_bucket(item: str | Group, following: str) -> str | None:
        if isinstance(item, str):
            rule, others = _rule_of(item, recorded)
            source = rule and following not in ("offset", "@") and with_open_buckets(rule, others)
            return f"({item} + (({source}) > {OVERFLOW}) or {item})" if source else None
        if item.name != "histogram_quantile" or "," not in item.items:
            return None
        comma = item.items.index(",")
        quantile, buckets = text_of(item.items[:comma]), text_of(item.items[comma + 1 :])
        # Add a bucket with a huge but finite bound and the same count as the +Inf bucket.
        last = rf'label_replace(({buckets}), "le", "1e30", "le", "\\+?Inf")'
        return f"histogram_quantile({quantile}, ({buckets}) or {last})"

    return _rewritten(promql, add_open_bucket)


def _tokens(promql: str) -> Iterator[str]:
    return (token for token in _TOKEN.findall(promql) if not token.startswith("#"))


def parse(promql: str) -> Items:
    """Nest the tokens by their parentheses, and join each metric's name to its labels."""
    names: list[str] = []
    levels: list[list[str | Group]] = [[]]
    for token in _tokens(promql):
        items = levels[-1]
        name = items[-1] if items and isinstance(items[-1], str) and _is_name(items[-1]) else ""
        if token == "(":
            is_call = name and name.lower() not in _KEYWORDS - LABEL_LISTS
            names.append(str(items.pop()) if is_call else "")
            levels.append([])
        elif token == ")" and names:
            levels.pop()
            levels[-1].append(Group(names.pop(), items))
        elif token.startswith("{") and name and name.lower() not in _KEYWORDS:
            items[-1] = name + token
        else:
            items.append(token)
    return levels[0]


def _unquoted(token: str) -> str:
    if token.startswith(("'", '"')):
        return re.sub(r"""\\([\\"'])""", r"\1", token[1:-1])
    return token.strip("`")


def _grouping_labels(items: Items) -> Iterator[str]:
    for group in (item for item in items if isinstance(item, Group)):
        if group.name.lower() == "by":
            yield from filter(None, (_unquoted(w) for w in group.items if isinstance(w, str) and w != ","))
        else:
            yield from _grouping_labels(group.items)


def _is_name(token: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_:][\w:.]*", token))


def _operands(items: Items) -> Iterator[tuple[str | Group, Items]]:
    """Yield each selector and each group that holds a query, with the items that follow it."""
    for index, (item, following) in enumerate(pairwise([*items, ""])):
        if isinstance(item, Group):
            is_operand = item.name.lower() not in LABEL_LISTS
        else:
            is_aggregation = isinstance(following, Group) and following.name.lower() in ("by", "without")
            is_name = _is_name(item) and item.lower() not in _KEYWORDS and not is_aggregation
            is_operand = is_name or item.endswith("}")
        if is_operand:
            yield item, items[index + 1 : index + 4]


def _selectors(items: Items) -> Iterator[str]:
    for operand, after in _operands(items):
        if "offset" not in after[:2] and "@" not in after[:2]:
            yield from _selectors(operand.items) if isinstance(operand, Group) else [operand]


def _range_s(items: Items, recorded: Mapping[str, str], function: str = "") -> float:
    longest_s = 0.0
    for operand, after in _operands(items):
        words = [word if isinstance(word, str) else "" for word in after] + ["", ""]
        if isinstance(operand, Group):
            total_s = _range_s(operand.items, recorded, operand.name)
        else:
            rule, others = _rule_of(operand, recorded)
            total_s = range_s(rule, others) if rule else 0.0
        if words[0].startswith("["):
            written = words.pop(0)[1:].partition(":")[0]
            total_s += 0 if function in _LAST_TWO_FUNCTIONS else _seconds(written)
        offset_s = _seconds(words[1]) if words[0] == "offset" else 0
        if offset_s < _REFERENCE_OFFSET_S:
            longest_s = max(longest_s, total_s + offset_s)
    return longest_s


def _seconds(duration: str) -> float:
    """Parse a PromQL duration, which may be in years. Syntax that only other dialects have is skipped."""
    terms = re.findall(r"(\d+(?:\.\d+)?)(ms|[smhdwy]?)", duration)
    return sum(float(n) * parse_duration("365d" if unit == "y" else f"1{unit}") for n, unit in terms)


def _rule_of(selector: str, recorded: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """Return the query that records a metric, or "", and the remaining rules, to prevent recursion."""
    metric = split_selector(selector)[0]
    if metric not in recorded:
        return "", recorded
    others = dict(recorded)
    return others.pop(metric), others


def _is_aggregated(items: Items) -> bool:
    for before, item in pairwise(["", *items]):
        if isinstance(item, Group):
            follows_by = isinstance(before, Group) and before.name.lower() == "by" and not item.name
            limits_labels = follows_by or item.name.lower() in _AGGREGATIONS | LABEL_LISTS
            if not limits_labels and not _is_aggregated(item.items):
                return False
    return not any(isinstance(operand, str) for operand, _ in _operands(items))


def _rewritten(promql: str, replace: _Replace) -> str | None:
    """Return the query's text after the replacements, or None if there were none."""
    items = parse(promql)
    text = text_of(items, replace)
    return text if text != text_of(items) else None


def text_of(items: Items, replace: _Replace = lambda *_: None) -> str:
    """Write parsed items as PromQL again."""
    words: list[str] = []
    is_replaced = False
    for item, following in pairwise([*items, ""]):
        if is_replaced and isinstance(item, str) and re.fullmatch(r"\[[^:]*\]", item):
            item = f"{item[:-1]}:]"  # What was a selector is now an expression, and needs a subquery.
        new = replace(item, following if isinstance(following, str) else "")
        is_replaced = new is not None
        words.append(
            new or (item if isinstance(item, str) else f"{item.name}({text_of(item.items, replace)})")
        )
    return " ".join(words)
