"""Maps a request to the proxy onto a configured upstream. A request cannot name any other host."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from msgspec import Struct
from yarl import URL

CHECK_HEADER = "Faultstream-Check"
"""Marks a request that checks the end state. The proxy refuses it, since a fault could change the answer."""


class Unroutable(Exception):
    """The request names no upstream. The agent gets this status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Route(Struct, frozen=True):
    """Where one request goes."""

    service: str
    path: str
    query: str
    url: URL
    authorization: str | None
    """The Authorization header for a `user:password@` in the upstream's URL."""
    mount: str = ""
    """The service's path prefix on the proxy, which is empty if there is only one upstream."""
    base_path: str = ""

    def proxy_path(self, path: str) -> str:
        """Translate a path on the upstream into the path that the agent would ask the proxy for."""
        below = path.removeprefix(self.base_path) if f"{path}/".startswith(f"{self.base_path}/") else path
        return self.mount + below


class Router:
    """Chooses the upstream. If there are several, the path's first segment names one and is removed.

    >>> route = Router({"billing": "http://b:1/v2", "stock": "http://s:2"}).route("/billing/invoices?page=2")
    >>> route.service, route.path, str(route.url)
    ('billing', '/invoices', 'http://b:1/v2/invoices?page=2')
    """

    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self._bases = {name: URL(url).with_user(None) for name, url in upstreams.items()}
        self._authorizations = {name: _basic(URL(url)) for name, url in upstreams.items()}

    def route(self, target: str) -> Route:
        if not target.startswith("/"):
            raise Unroutable(400, "This is a reverse proxy: use its address as the base URL")
        path, _, query = target.partition("?")
        if len(self._bases) == 1:
            [service] = self._bases
        else:
            segment, _, rest = path[1:].partition("/")
            service, path = unquote(segment), f"/{rest}"
        if (base := self._bases.get(service)) is None:
            raise Unroutable(404, f"Begin the path with a service: {', '.join(self._bases)}")
        prefix = base.raw_path.rstrip("/")
        if prefix and ".." in re.split(r"[/\\;]", unquote(path)):
            raise Unroutable(400, 'A path may not hold ".."')
        url = URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=prefix + path,
            query_string=query,
            encoded=True,
        )
        mount = f"/{quote(service)}" if len(self._bases) > 1 else ""
        return Route(service, path, query, url, self._authorizations[service], mount, prefix)


def _basic(url: URL) -> str | None:
    if url.user is None and url.password is None:
        return None
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
