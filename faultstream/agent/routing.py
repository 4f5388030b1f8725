"""Which configured upstream a request is for. No other host can be named."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from msgspec import Struct
from yarl import URL

CHECK_HEADER = "Faultstream-Check"
"""Marks a check of the end state. The proxy refuses it, since a fault could change the answer."""


class Unroutable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Route(Struct, frozen=True):
    service: str
    path: str
    query: str
    url: URL
    authorization: str | None
    """From the upstream's own `user:password@`."""
    mount: str = ""
    """The proxy's path to the service, where it has several."""
    base_path: str = ""

    def outward(self, path: str) -> str:
        """Return the proxy's path for one of the upstream's own."""
        below = path.removeprefix(self.base_path) if f"{path}/".startswith(f"{self.base_path}/") else path
        return self.mount + below


class Router:
    """A lone upstream gets every path. Among several, the first segment names one and is removed.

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
