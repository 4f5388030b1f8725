"""Names series by their service, matches them with selectors, and compares services with a call graph."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from faultstream.errors import quoted
from faultstream.series.labels import attribute
from faultstream.series.names import format_series, parse_series, split_series

Calls = tuple[tuple[str, str], ...]
"""A call graph, as (caller, callee)."""

_MAX_EXAMPLES = 3


@lru_cache(maxsize=2**14)  # Checks fold the same names in every window.
def fold_series(name: str, service_label: str | None = None) -> tuple[str, str | None]:
    """Return a series' name without the labels that differ between replicas, and the series' service.

    A series with no service, such as the load generator's, can raise an alert but is never blamed.

    >>> fold_series('cpu{namespace="shop",pod="carts-6c9d7f5b8-x2k4q"}')
    ('cpu{namespace="shop",service="carts"}', 'carts')
    >>> fold_series('call_errors{callee="db",service="carts"}')
    ('call_errors{caller="carts",service="db"}', 'db')
    >>> fold_series('load_latency_ms{quantile="0.99"}')
    ('load_latency_ms{quantile="0.99"}', None)
    """
    metric, labels = parse_series(name)
    found = attribute(labels, service_label)
    return name if found.service is None else format_series(metric, found.labels), found.service


def selects(selector: str, name: str, service_label: str | None = None) -> bool:
    """Whether a series has a selector's metric and labels, either as written or after `fold_series`.

    >>> [selects('cpu{service="carts"}', name) for name in ('cpu{pod="carts-0"}', 'cpu{pod="db-0"}')]
    [True, False]
    """
    wanted_metric, wanted = parse_series(selector)
    metric, labels = parse_series(name)
    if metric != wanted_metric:
        return False
    folded = parse_series(fold_series(name, service_label)[0])[1]
    return wanted.items() <= labels.items() or wanted.items() <= (labels | folded).items()


class Spellings:
    """Gives a service's name as the metrics spell it, whatever its letter case elsewhere.

    >>> Spellings(["web", "db"]).of_calls((("Web", "cache"),))
    (('web', 'cache'),)
    """

    def __init__(self, services: Collection[str]) -> None:
        self._known = {_caseless(name): name for name in services} | {name: name for name in services}

    def of(self, name: str) -> str:
        return self._known.get(name) or self._known.get(_caseless(name), name)

    def of_calls(self, calls: Calls) -> Calls:
        return tuple((self.of(caller), self.of(callee)) for caller, callee in calls)


def services_of(series: Iterable[str], service_label: str | None = None) -> list[str]:
    """Return the services that some series belong to, sorted."""
    by_labels = {split_series(name)[1]: name for name in series}  # The metric has no say in the service.
    services = (attribute(parse_series(name)[1], service_label).service for name in by_labels.values())
    return sorted(set(filter(None, services)))


def mismatch_of(calls: Calls, services: Collection[str]) -> str | None:
    """Return a warning if a call graph names none of the services, and so is of no use."""
    named = {name for call in calls for name in call}
    if not named or not named.isdisjoint(services):
        return None
    return (
        f"the call graph names none of the services: it has {_examples(named)}, "
        f"and the metrics have {_examples(services) or 'no service'}"
    )


def _examples(names: Collection[str]) -> str:
    more = f" and {len(names) - _MAX_EXAMPLES:,} more" if len(names) > _MAX_EXAMPLES else ""
    return ", ".join(map(quoted, sorted(names)[:_MAX_EXAMPLES])) + more


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
