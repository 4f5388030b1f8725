"""Writes and reads the names of series, as in `cpu{service="carts"}`. A metric or label may be any text.

A name that would be ambiguous goes in quotes, as in Prometheus 3. Unlike there, a dot needs none.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

_TEXT = r'(?:[^"\\]|\\.)*'
# One term between the braces: a label with its value, or the metric in quotes. Unquoted label names are
# read more freely than they are written, since recordings and hand-written headers have such names.
_TERM = rf'\s*(?:(?:([\w./-]+)|"({_TEXT})")\s*=\s*)?"({_TEXT})"\s*'
_TERMS = re.compile(_TERM, re.DOTALL)
_SERIES = re.compile(rf"([^{{}}]*)\{{((?:{_TERM}(?:,|(?=\}})))*)\s*\}}", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_PLAIN_LABEL = re.compile(r"[A-Za-z_][\w.]*")
_PLAIN_METRIC = re.compile(r"[\w:./-]+")


def quote(value: str) -> str:
    """Write any text as a PromQL string."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def format_series(metric: str, labels: Mapping[str, str]) -> str:
    """Name a series, with its labels in order.

    >>> format_series("cpu", {"service": "carts", "mode": "user"})
    'cpu{mode="user",service="carts"}'
    >>> format_series("GET /{id}", {"http.route": "/", "team name": "a"})
    '{"GET /{id}",http.route="/","team name"="a"}'
    """
    terms = [f"{_written(key)}={quote(labels[key])}" for key in sorted(labels)]
    if "{" in metric or "}" in metric or metric != metric.strip():
        metric, terms = "", [quote(metric), *terms]
    return metric + "{" + ",".join(terms) + "}" if terms else metric


def parse_series(name: str) -> tuple[str, dict[str, str]]:
    """Split a name into metric and labels. Any other text is a metric without labels.

    >>> parse_series('cpu{service="carts"}'), parse_series("Requests per second")
    (('cpu', {'service': 'carts'}), ('Requests per second', {}))
    >>> parse_series('{"http.requests", "service.name"="carts"}'), parse_series('{__name__="cpu"}')
    (('http.requests', {'service.name': 'carts'}), ('cpu', {}))
    """
    match = _SERIES.fullmatch(name)
    if not match:
        return name, {}
    terms = _TERMS.findall(match[2])
    labels = {plain or _unescape(quoted) or "__name__": _unescape(value) for plain, quoted, value in terms}
    return match[1].strip() or labels.pop("__name__", ""), labels


def metric_of(name: str) -> str:
    """Return a series' metric. This is much quicker than `parse_series`.

    >>> metric_of('cpu{service="carts"}'), metric_of('{"GET /{id}",service="carts"}')
    ('cpu', 'GET /{id}')
    """
    return name.partition("{")[0].strip() or parse_series(name)[0]


def split_series(name: str) -> tuple[str, str]:
    """Cut a name where its labels begin, without reading them. Only a plain metric is cut off.

    >>> split_series('cpu{service="carts"}'), split_series("cpu"), split_series('{"GET /"}')
    (('cpu', '{service="carts"}'), ('cpu', ''), ('', '{"GET /"}'))
    """
    metric = name.partition("{")[0]
    is_plain = metric.isidentifier() or _PLAIN_METRIC.fullmatch(metric)
    return (metric, name[len(metric) :]) if is_plain else ("", name)


@lru_cache(maxsize=2**10)
def _written(label: str) -> str:
    return label if _PLAIN_LABEL.fullmatch(label) else quote(label)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text) if "\\" in text else text
