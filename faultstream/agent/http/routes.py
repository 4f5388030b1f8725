"""Maps a path on the proxy to a URL on the real service (the upstream), and the upstream's links back."""

import base64
import re
from collections.abc import Callable
from urllib.parse import quote, unquote

from msgspec import Struct
from yarl import URL

from faultstream.agent.calls import Receiver
from faultstream.agent.config import Config
from faultstream.agent.effects import SyntheticReply

_NOT_A_PATH = SyntheticReply(400, "This is a reverse proxy: use its address as the base URL")


class Upstream(Struct, frozen=True):
    """A real service. `base` is its base URL, without credentials."""

    service: str
    base: URL
    authorization: str | None
    """The Authorization header for a `user:password@` in the URL that was given."""
    receiver: Receiver

    @classmethod
    def at(cls, url: URL, service: str, *, is_agent: bool) -> "Upstream":
        login = f"{url.user or ''}:{url.password or ''}"
        has_login = url.user is not None or url.password is not None
        authorization = f"Basic {base64.b64encode(login.encode()).decode()}" if has_login else None
        return cls(service, url.with_user(None), authorization, "agent" if is_agent else "tool")

    @property
    def base_path(self) -> str:
        return self.base.raw_path.rstrip("/")

    def url(self, path: str, query: str = "") -> URL:
        scheme, authority = self.base.scheme, self.base.raw_authority
        return URL.build(scheme=scheme, authority=authority, path=path, query_string=query, encoded=True)


class Route(Struct, frozen=True, kw_only=True):
    """Where the proxy forwards one request."""

    upstream: Upstream
    url: URL
    path: str
    """The path below the upstream's base URL, which rules match."""
    query: str
    mount: str | None
    """The path on the proxy that stands for the base URL. With None, every path stands for itself."""
    sender: str = ""

    @property
    def service(self) -> str:
        return self.upstream.service

    def reaches(self, url: URL) -> bool:
        """Return whether the agent can ask for this URL through the proxy."""
        base = self.upstream.base
        is_same_server = (url.scheme, url.raw_host, url.port) == (base.scheme, base.raw_host, base.port)
        is_within = _is_under(url.raw_path, self.upstream.base_path) and not _climbs(url.raw_path)
        return is_same_server and (self.mount is None or is_within)

    def proxy_path(self, target: str) -> str:
        """Translate a path on the upstream, with any query, into the one to ask the proxy for."""
        if self.mount is None:
            return target
        base_path = self.upstream.base_path
        target = self.mount + (target.removeprefix(base_path) if _is_under(target, base_path) else target)
        return target if target.startswith("/") else f"/{target}"


Router = Callable[[str], Route | SyntheticReply]
"""Takes a request's path with its query, and returns its route or an error reply."""


def config_router(config: Config) -> Router:
    """Route to the config's upstreams. A path starts with any `/@sender`, and then one of several services.

    >>> upstreams = {"billing": "http://b:1/v2", "planner": "http://p:2"}
    >>> router = config_router(Config(upstreams=upstreams, agents=("planner",)))
    >>> route = router("/@planner/billing/due?page=2")
    >>> route.sender, route.service, route.path, str(route.url)
    ('planner', 'billing', '/due', 'http://b:1/v2/due?page=2')
    """
    upstreams = {
        name: Upstream.at(URL(url), name, is_agent=name in config.agents)
        for name, url in config.upstreams.items()
    }
    senders = {f"@{name}": name for name in config.agents}

    def route(target: str) -> Route | SyntheticReply:
        if not target.startswith("/"):
            return _NOT_A_PATH
        path, _, query = target.partition("?")
        segment, rest = _split(path)
        sender = senders.get(segment, "")
        mount, path = (f"/@{quote(sender)}", rest) if sender else ("", path)
        if len(upstreams) == 1:
            [upstream] = upstreams.values()
        else:
            service, path = _split(path)
            if service not in upstreams:
                return SyntheticReply(404, f"Begin the path with a service: {', '.join(upstreams)}")
            upstream, mount = upstreams[service], f"{mount}/{quote(service)}"
        if upstream.base_path and _climbs(path):
            return SyntheticReply(400, 'A path may not hold ".."')
        url = upstream.url(upstream.base_path + path or "/", query)
        return Route(upstream=upstream, url=url, path=path or "/", query=query, mount=mount, sender=sender)

    return route


def mirror_router(upstream: Upstream, sender: str) -> Router:
    """Route each path to the same path on one upstream's server."""

    def route(target: str) -> Route | SyntheticReply:
        if not target.startswith("/"):
            return _NOT_A_PATH
        path, _, query = target.partition("?")
        url = upstream.url(path, query)
        if _is_under(path, upstream.base_path):
            path = path.removeprefix(upstream.base_path) or "/"
        return Route(upstream=upstream, url=url, path=path, query=query, mount=None, sender=sender)

    return route


def _split(path: str) -> tuple[str, str]:
    """Return a path's first segment, and the rest of the path."""
    segment, slash, rest = path[1:].partition("/")
    return unquote(segment), slash + rest


def _is_under(target: str, base_path: str) -> bool:
    return target.startswith(base_path) and target[len(base_path) :][:1] in ("", "/", "?", "#")


def _climbs(path: str) -> bool:
    return ".." in re.split(r"[/\\;]", unquote(path))
