"""Reads the user's `roles`: a mapping from series selectors to what those series mean."""

import re
from pathlib import Path

from msgspec import Struct

from faultstream.documents import convert, parse_yaml, read_text
from faultstream.errors import InputError, quoted
from faultstream.events import Direction, Role, SeriesRole
from faultstream.producers.prometheus.queries import MinChange
from faultstream.series import parse_series


class RoleEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """What some series are, which way they are bad, and the least move that matters."""

    role: Role | None = None
    bad: Direction | None = None
    min_change: MinChange | None = None


def load_roles(path: Path) -> tuple[SeriesRole, ...]:
    return roles_of(parse_yaml(read_text(path), str(path)), str(path))


def roles_of(document: object, origin: str) -> tuple[SeriesRole, ...]:
    """Read a mapping from selectors to a role, or to `role`, `bad` and `min_change`.

    >>> [(said.series, said.role) for said in roles_of({'cpu{service="db"}': "symptom"}, "roles.yaml")]
    [('cpu{service="db"}', 'symptom')]
    """
    if not isinstance(document, dict):
        raise InputError(f"{origin}: must map series to roles, as in `queue_depth: symptom`")
    return tuple(_read_role(selector, entry, origin) for selector, entry in document.items())


def _read_role(selector: object, written: object, origin: str) -> SeriesRole:
    if not isinstance(selector, str):
        raise InputError(f"{origin}: YAML reads one series as {selector}, not as text; put it in quotes")
    where = f"{origin}: {quoted(selector)}"
    metric, labels = parse_series(selector.strip())
    if not (metric or labels) or (metric == selector.strip() and re.search("[{}]", metric)):
        raise InputError(f'{where}: write a name and exact labels, like cpu{{service="carts"}} or go_*')
    entry = convert({"role": written} if isinstance(written, str) else written or {}, RoleEntry, where)
    if entry == RoleEntry():
        raise InputError(
            f"{where}: needs a role (symptom, resource, traffic or ignore), `bad` or `min_change`"
        )
    return SeriesRole(series=selector.strip(), role=entry.role, bad=entry.bad, min_change=entry.min_change)
