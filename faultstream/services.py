"""The services that some series belong to, and how the names in other files match them."""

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
        self._known = {_loosely(name): name for name in services} | {name: name for name in services}

    def of(self, name: str) -> str:
        return self._known.get(name) or self._known.get(_loosely(name), name)

    def of_calls(self, calls: Calls) -> Calls:
        return tuple((self.of(caller), self.of(callee)) for caller, callee in calls)


def services_of(series: Iterable[str], service_label: str | None = None) -> list[str]:
    return sorted({service for name in series if (service := fold_series(name, service_label)[1])})


def mismatch_of(calls: Calls, services: Collection[str]) -> str | None:
    """Say so if there is a call graph and it is of no use, since it names none of the services."""
    named = {name for call in calls for name in call}
    if not named or not named.isdisjoint(services):
        return None
    return (
        f"the call graph names none of the services: it has {_some(named)}, "
        f"and the metrics have {_some(services) or 'no service'}"
    )


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _EXAMPLES:,} more" if len(names) > _EXAMPLES else ""
    return ", ".join(map(quoted, sorted(names)[:_EXAMPLES])) + more


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
