"""Names CloudWatch's series, so that the conventions find their roles and services.

An answer has no namespace or dimensions. By default its label lists what differs between the metrics that
were asked for, as in "AWS/Lambda carts Errors".
"""

import re
from collections import Counter
from collections.abc import Sequence

from faultstream.offline.readers.cloudwatch.responses import STATISTICS, Subject
from faultstream.offline.readers.headers import UNNAMED, series_name
from faultstream.series import format_series, parse_series
from faultstream.streams.conventions import conventional_meaning

_PERCENTILE = re.compile(r"p(\d{1,2}(?:\.\d+)?|100)")
_DEFAULT_LABEL = re.compile(
    r"(?:(?P<namespace>(?:AWS|ECS)/\S+) )?(?P<dimensions>(?:\S+ )*?)"
    r"(?P<metric>(?:[A-Z]|[45](?:XX|xx)[A-Z])\w*)"
    rf"(?: (?P<statistic>{'|'.join(STATISTICS)}|{_PERCENTILE.pattern}))?"
)
# The name of a resource, as opposed to a word of a title like "Checkout API Errors".
_RESOURCE = re.compile(r"[a-z]\S*|\S+[-/_]\S+")
_LOAD_BALANCER = re.compile(r"(?:app|net|targetgroup)/([^/]+)/\w+")
_TIME_UNITS = ("Seconds", "Milliseconds", "Microseconds")


def names_of(subjects: Sequence[Subject]) -> list[str]:
    """Give each series a name of its own.

    >>> names_of([Subject("AWS/Lambda carts Errors", "m1"), Subject("CPU", "m2"), Subject("CPU", "m3")])
    ['Errors{namespace="AWS/Lambda",service="carts"}', 'CPU{query="m2"}', 'CPU{query="m3"}']
    >>> names_of([Subject("Latency", statistic="p99", unit="Seconds")])
    ['Latency_seconds{quantile="0.99"}']
    """
    named = [_metric_and_labels(subject) for subject in subjects]
    for key, values in (
        ("query", [subject.id for subject in subjects]),
        ("unit", [subject.unit for subject in subjects]),
        ("number", [str(number) for number, _ in enumerate(subjects, 1)]),
    ):
        names = [format_series(*each) for each in named]
        uses, variants = Counter(names), Counter(name for name, _ in set(zip(names, values, strict=True)))
        for name, (_, labels), value in zip(names, named, values, strict=True):
            if uses[name] > 1 and variants[name] > 1 and value:
                labels[key] = value
    return [format_series(*each) for each in named]


def _metric_and_labels(subject: Subject) -> tuple[str, dict[str, str]]:
    metric, labels = parse_series(series_name(subject.label) if subject.label else UNNAMED)
    statistic = subject.statistic
    if (found := _DEFAULT_LABEL.fullmatch(metric)) and all(map(_is_resource, found["dimensions"].split())):
        metric, statistic = found["metric"], found["statistic"] or statistic
        labels |= {"namespace": found["namespace"]} if found["namespace"] else {}
        labels |= _dimension_labels(found["dimensions"].split())
    elif _is_resource(metric) and not _has_role(metric) and _has_role(subject.id):
        # The results of a search for one metric are labelled with their dimensions alone.
        metric, labels = subject.id, labels | _dimension_labels(metric.split())

    is_latency = conventional_meaning(metric).measure == "latency"
    if subject.unit in _TIME_UNITS:
        metric += f"_{subject.unit.lower()}"
    if percentile := _PERCENTILE.fullmatch(statistic):
        return metric, labels | {"quantile": f"{float(percentile[1]) / 100:.12g}"}
    # These two statistics move with the traffic, whatever the metric measures.
    if is_latency and statistic in ("Sum", "SampleCount"):
        return f"{metric}_{statistic}", labels
    if statistic == "SampleCount":
        return statistic, labels | {"metric": metric}
    return metric, labels | ({"statistic": statistic} if statistic else {})


def _is_resource(word: str) -> bool:
    return bool(_RESOURCE.fullmatch(word)) and not (word.isalnum() and _has_role(word))


def _has_role(name: str) -> bool:
    return conventional_meaning(name).role is not None


def _dimension_labels(dimensions: Sequence[str]) -> dict[str, str]:
    """Take the last dimension for the service, since ServiceName and TargetGroup follow what holds them."""
    if not dimensions:
        return {}
    *others, last = dimensions
    service = balanced[1] if (balanced := _LOAD_BALANCER.fullmatch(last)) else last
    return {"service": service} | ({"dimensions": " ".join(others)} if others else {})
