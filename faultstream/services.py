"""Matches the service names in faults and call graphs to the services that the metrics have."""

import unicodedata
from collections.abc import Collection, Iterable

from faultstream.quoting import quoted
from faultstream.series import fold_series

Calls = tuple[tuple[str, str], ...]
"""A call graph, as (caller, callee)."""

_EXAMPLES = 3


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
    return sorted({service for name in series if (service := fold_series(name, service_label)[1])})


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
    more = f" and {len(names) - _EXAMPLES:,} more" if len(names) > _EXAMPLES else ""
    return ", ".join(map(quoted, sorted(names)[:_EXAMPLES])) + more


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
