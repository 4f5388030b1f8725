"""Turns what people and Grafana write above a column into the name of a series.

Without a legend, Grafana writes some of these parts, in this order: the query's letter (its refId) or the
query itself, the word "Value", the metric, and the labels.
"""

import re

from faultstream.offline.readers.query_names import is_query, query_series
from faultstream.series import fold_series, format_series, parse_series, quote

UNNAMED = "value"
"""The metric of a series that has only labels, as the result of most queries does."""
NAMELESS = re.compile(r"[Vv]alue( #?\w{1,2})?|[A-Z](-series)?|Series( \(\w+\))?")
"""Matches the metrics that stand in for a name."""

_STRING = r'"(?:[^"\\]|\\.)*"'
_PLAIN = re.compile(r'[\w:.]+(\{(?!__)[a-z_][a-z\d_.]*="[^"\\]*"(,(?!__)[a-z_][a-z\d_.]*="[^"\\]*")*\})?')
_REF_ID = re.compile(r"(?:Value #)?([A-Z])(?:-series)?:? +(?=\S)")
_LAST_BRACES = re.compile(rf'\{{((?:{_STRING}|[^{{}}"])*)\}}$')
# A value may have no quotes or single ones, and InfluxDB's and Datadog's labels have a colon.
_LOOSE_LABEL = re.compile(
    rf"""\s*([\w./-]+)\s*[=:](?!~)\s*(?:({_STRING})|'([^']*)'|([^,"']*))\s*(?:,|$)""", re.DOTALL
)
_ONE_LABEL_VALUE = re.compile(r"(?s)(.*\)) (?!by\b|offset\b|or\b|and\b)(\w[\w.:/-]*)")
_BY_ONE_LABEL = re.compile(r"(?i)\bby\s*\(\s*(?:le\s*,\s*)?(\w+)\s*(?:,\s*le\s*)?\)")


def series_name(header: str) -> str:
    """Return the series that a header stands for. Only two spellings of one series get the same name.

    >>> series_name('{__name__="cpu", service="db"}'), series_name("Value {service=db}")
    ('cpu{service="db"}', 'value{service="db"}')
    >>> series_name("sum(rate(errors_total[5m]))"), series_name("Latency (ms)")
    ('errors:rate{query="sum(rate(errors_total[5m]))"}', 'Latency (ms)')
    """
    if _PLAIN.fullmatch(header):
        return header
    ref_id = _REF_ID.match(header)
    rest = header[ref_id.end() :] if ref_id else header
    if is_query(rest):
        query, labels = _query_and_labels(rest)
        metric, selected = query_series(query)
        return format_series(metric or UNNAMED, _with_query(selected | labels, header))
    if (found := _metric_and_labels(rest)) is None:
        return header
    metric, labels = found
    if not ref_id and (metric, labels) == parse_series(header) and metric != "Value" and header[0] != "{":
        return _with_lowercase_labels(header)
    if ref_id:
        labels = _with_query(labels, ref_id[0].strip())
    return _with_lowercase_labels(format_series(UNNAMED if metric in ("", "Value") else metric, labels))


def _query_and_labels(text: str) -> tuple[str, dict[str, str]]:
    """Cut off the labels of the result. If it has only one, Grafana writes only its value."""
    braces = _LAST_BRACES.search(text)
    if braces and (query := text[: braces.start()].rstrip()).endswith(")"):
        return query, _labels(braces[0]) or {}
    if (valued := _ONE_LABEL_VALUE.fullmatch(text)) and (by := _BY_ONE_LABEL.search(text)):
        return valued[1], {by[1]: valued[2]}
    return text, {}


def _metric_and_labels(text: str) -> tuple[str, dict[str, str]] | None:
    """Read a name that ends in labels, or return None if it does not."""
    braces = _LAST_BRACES.search(text)
    if not braces or (labels := _labels(braces[0])) is None:
        return None
    metric = text[: braces.start()].strip()
    if metric in ("", "Value", labels.get("__name__")):
        return labels.pop("__name__", ""), labels
    # What stands before a named series is the name of its query.
    return (labels.pop("__name__"), _with_query(labels, metric)) if "__name__" in labels else (metric, labels)


def _labels(braces: str) -> dict[str, str] | None:
    metric, labels = parse_series(braces)
    if metric != braces:
        return labels | ({"__name__": metric} if metric else {})
    text, position = braces[1:-1], 0
    while position < len(text):
        if not (term := _LOOSE_LABEL.match(text, position)) or term[1] in labels:
            return None
        value = term[2] or quote((term[3] or term[4] or "").strip())
        labels[term[1]], position = parse_series(f"{{a={value}}}")[1]["a"], term.end()
    return labels


def _with_query(labels: dict[str, str], query: str) -> dict[str, str]:
    """Add the label that keeps the results of different queries apart."""
    key = "query"
    while key in labels:
        key += "_"
    return labels | {key: query}


def _with_lowercase_labels(name: str) -> str:
    """Put label names in lower case if that reveals the service, as in CPU{SERVICE="carts"}."""
    if name.islower() or fold_series(name)[1]:
        return name
    metric, labels = parse_series(name)
    lowered = {key.lower(): value for key, value in labels.items()}
    is_better = len(lowered) == len(labels) and fold_series(format_series(metric, lowered))[1]
    return format_series(metric, lowered) if is_better else name
