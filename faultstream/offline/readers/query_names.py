"""Names the series that a PromQL query computes, for a column that has only the query as its header.

A live run's query has a name and a role from its user. A header has neither, so this follows more arithmetic
than `derived_name` does, and keeps the labels that say whose series it is.
"""

import re

from faultstream.producers.prometheus.derivation import derived_name, plain_items
from faultstream.producers.prometheus.promql import (
    Group,
    Items,
    first_selector,
    parse,
    split_selector,
    text_of,
)
from faultstream.series import NAMING_LABELS, format_series, parse_series
from faultstream.streams.conventions import conventional_meaning

_MAX_QUERY = 4000
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_CALL = re.compile(
    r"(?i)(?<![\w.])(sum|avg|min|max|count|quantile|topk|bottomk|i?rate|increase|i?delta|deriv|changes|absent"
    r"|time|abs|round|scalar|vector|clamp\w*|label_\w+|histogram_\w+|\w+_over_time)(\(|\s+(by|without)\s*\()"
)
# These tell PromQL from a title like "max(latency)".
_PROMQL = re.compile(r"\{|\[\s*[\d$[]|\b(?i:by|without)\s*\(|\w_(total|bucket|sum|count)\b|\w_\w.*[-+*/]")
_OPERATOR = re.compile(
    r"""\w\s*(=~|!~|!=)\s*["'`]|\}\s*([-+*/]|offset\b)|\w_\w+ [-+*/] [\w(]+_\w|\w offset -?(\d+[smhdwy]|\$)"""
)
_NUMBER = re.compile(r"[\d.]+(e[-+]?\d+)?")
_TIME_UNIT = re.compile(r"_(milli|micro|nano)?seconds|_ms(?![a-z])")
_ONE_NAME = re.compile(r"([\w-]*\w)(-?\.[*+])?")


def is_query(text: str) -> bool:
    """Whether a text is PromQL that is more than the name of one series."""
    if len(text) > _MAX_QUERY:
        return False
    text = _STRING.sub('""', text)
    return bool(_OPERATOR.search(text) or (_CALL.search(text) and _PROMQL.search(text)))


def query_series(query: str) -> tuple[str, dict[str, str]]:
    """Return the metric, or "" if it is unclear, and the labels of what a query computes.

    >>> query_series('sum(rate(requests_total{pod=~"carts-.*", code=~"5.."}[$__rate_interval]))')
    ('requests:rate', {'pod': 'carts', 'outcome': 'error'})
    >>> query_series("sum(requests_total)"), query_series("time() - last_backup")
    (('requests_total', {}), ('', {}))
    """
    # A dashboard's variable outside a string stands for a number, such as a quantile.
    query = re.sub(rf"({_STRING.pattern})|\$\w+|\$\{{[^}}]*\}}", lambda found: found[1] or "1", query)
    try:
        metric, labels = parse_series(_name_of(parse(query)))
        selector = first_selector(query) or first_selector(query.partition(" offset ")[0]) or ""
    except RecursionError:
        return "", {}
    return metric.removesuffix(":cumulative"), _owner_labels(selector) | labels


def _name_of(items: Items) -> str:
    if name := derived_name(text_of(items)):
        return name
    match list(plain_items(items)):
        case [Group(name="" | "sum" | "avg" | "min" | "max") as group]:
            return _name_of(group.items)
        case ["sum" | "avg" | "min" | "max", Group(name="") as group]:  # The labels came first.
            return _name_of(group.items)
        case [str() as selector, "offset", _] | [str() as selector, "offset", "-", _]:
            return _name_of([selector])
        case [Group(name="topk" | "bottomk", items=[_, ",", *rest])]:
            return _name_of(rest)
        case ["1" | "100" as whole, "-", *rest]:
            return _complement(_name_of(rest), "ratio" if whole == "1" else "percent")
        case [*rest, "*" | "/", str() as factor] | [str() as factor, "*", *rest] if _NUMBER.fullmatch(factor):
            return _scaled(_name_of(rest), factor)
        case [first, "+", *rest] if not any(operator in rest for operator in "-*/"):
            return _name_of([first])
        case [first, "/", *rest] if "-" not in rest:
            # A share of a resource moves as the resource does. Of anything else, that would be a guess.
            name = _name_of([first])
            return name if conventional_meaning(name).role == "resource" else ""
    return ""


def _complement(name: str, share: str) -> str:
    """Name what is left of a whole: the errors beside the successes, or what is used beside what is free."""
    meaning = conventional_meaning(name)
    if meaning.measure == "success":
        return f"errors:{share}"
    if meaning.measure == "errors" and meaning.is_ratio:
        return f"success:{share}"
    return f"used:{share}" if (meaning.role, meaning.bad) == ("resource", "down") else ""


def _scaled(name: str, factor: str) -> str:
    metric, labels = parse_series(name)
    if factor == "100":
        metric = metric.replace(":ratio", ":percent")
    elif factor == "60":
        metric = metric.replace(":rate", ":per_min")
    if conventional_meaning(name).measure == "latency":
        metric = _TIME_UNIT.sub("_duration" * ("duration" not in metric), metric)  # Its unit is now unknown.
    return format_series(metric, labels)


def _owner_labels(selector: str) -> dict[str, str]:
    """Return the labels by which a selector picks one service, or the pods of one."""
    labels = {}
    for key, operator, value in split_selector(selector)[1]:
        if key.replace(".", "_") not in (*NAMING_LABELS, "namespace") or re.search(r"\$|\[\[", value):
            continue
        if operator == "=" and value:
            labels[key] = value
        elif operator == "=~" and (named := _ONE_NAME.fullmatch(value)):
            labels[key] = named[1]
    return labels
