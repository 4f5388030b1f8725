"""Finds the label that names a call's other end, where it is not one of the conventional ones."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Literal

from faultstream.series import parse_series, split_series
from faultstream.series.labels import underscored

End = Literal["caller", "callee"]

_CALLER_LABEL = re.compile(r"(caller|client|source|src|from|origin|downstream|consumer)(_.*)?")
# These often hold a service's name without meaning a call to it, as a database is named after its owner.
_NOT_A_CALL = re.compile(
    r"(exported_)?(service|service_name|job|app|app_.*|application|container|.*namespace|deployment|workload)"
    r"|datname|db|db_name|dbname|database|schema|schemaname|table|relname|keyspace|index|topic|queue|bucket"
    r"|user|usename|username|role|team|owner|project|tenant|group|consumergroup|env|cluster|pool|logger"
    r"|(k8s|otel|service|db|messaging)_.*|span_name"
)
# These name a part of the service itself, which is often named after another, unless the metric is of calls.
_OWN_PART = re.compile(
    r"(.*_)?(handler|route|path|uri|url|endpoint|operation|method|controller|action|view|page|component|cache)"
    r"|server_address|(net|http)_host(_name)?"
)
_OF_CALLS = re.compile(r"(?i)client|outbound|outgoing|egress|upstream|backend|depend|proxy|call|remote")
_ADDRESS = re.compile(r"(?:\w+://|.*\|)?([^:/]*)(?:[:/].*)?", re.DOTALL)


def call_labels(series: Iterable[str], services: Collection[str]) -> dict[str, str]:
    """Return, by metric, the label of which at least half of the values name other services.

    >>> names = ['wait{dep="db",service="web"}', 'wait{dep="bank",service="web"}']
    >>> call_labels([*names, 'commits{datname="web",service="db"}'], {"web", "db"})
    {'wait': 'dep'}
    """
    others: dict[tuple[str, str], set[str]] = defaultdict(set)
    read: dict[str, list[tuple[str, bool, set[str]]]] = {}  # Many metrics have the same labels.
    for name in series:
        metric, text = split_series(name)
        metric = metric or parse_series(name)[0]
        if text not in read:
            read[text] = list(_other_ends(parse_series(name)[1], services))
        for label, is_own_part, named in read[text]:
            if not is_own_part or _is_of_calls(metric):
                others[metric, label] |= named
    found = [
        key for key, names in others.items() if 2 * sum(name in services for name in names) >= len(names) > 0
    ]
    return dict(sorted(found, key=lambda key: end_named_by(key[1]) == "callee"))  # A callee's label wins.


def _other_ends(labels: dict[str, str], services: Collection[str]) -> Iterator[tuple[str, bool, set[str]]]:
    """Yield each label that may name a call's other end, whether it may name a part instead, and that end."""
    for label, value in labels.items():
        if not _NOT_A_CALL.fullmatch(key := underscored(label)):
            is_own_part = bool(_OWN_PART.fullmatch(key)) and "://" not in value
            yield label, is_own_part, {service_at(value, services)} - {labels.get("service", "")}


@lru_cache(maxsize=2**10)
def _is_of_calls(metric: str) -> bool:
    return bool(_OF_CALLS.search(metric))


def end_named_by(label: str) -> End:
    return "caller" if _CALLER_LABEL.fullmatch(underscored(label)) else "callee"


def service_at(address: str, services: Collection[str]) -> str:
    """Return the service that an address names, or else the address.

    >>> [service_at(each, {"db"}) for each in ("db:5432", "http://db.shop.svc/x", "out|80||db", "bank.com")]
    ['db', 'db', 'db', 'bank.com']
    """
    host = _ADDRESS.sub(r"\1", address, count=1)
    return next((name for name in (address, host, host.partition(".")[0]) if name in services), address)
