"""What comes to a fault's target, as far as this machine can see without telemetry."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import psutil

from faultstream.injectors.base import PreparedFault
from faultstream.injectors.local.plans import Plan, ProxyPlan, plan_of
from faultstream.injectors.local.process import Process

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_PORTS = {"https": 443}

_Connection = tuple[int, int]
"""The server's port and the client's."""


@dataclass
class Sockets:
    """The ports on which a local process, or one of its children, was listening before a fault."""

    ports: frozenset[int] = frozenset()
    earlier: set[_Connection] = field(default_factory=set)
    """Those from before the run, which may be an idle pool's. The kernel lists a closed one for a minute."""
    scraped: frozenset[int] = frozenset()
    """Ports on which a connection may be only a scrape."""

    @classmethod
    def of(cls, injection: PreparedFault, scraped: Iterable[int]) -> "Sockets":
        plan = _local_plan(injection)
        process = None if plan is None or isinstance(plan, ProxyPlan) else plan.process.find()
        ports = set()
        with contextlib.suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)] if process else ():
                ports |= {c.laddr.port for c in each.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
        sockets = cls(frozenset(ports), scraped=frozenset(scraped))
        sockets.earlier = sockets._connections()
        return sockets

    def has_had_clients(self) -> bool:
        return any(port not in self.scraped for port, _ in self._connections() - self.earlier)

    def is_shut(self) -> bool:
        with contextlib.suppress(psutil.AccessDenied):
            listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
            return self.ports.isdisjoint(each.laddr.port for each in listening if each.laddr)
        return False

    def _connections(self) -> set[_Connection]:
        with contextlib.suppress(psutil.AccessDenied):  # As on macOS, for anyone but root.
            return {
                (server.port, client.port)
                for connection in (psutil.net_connections("tcp") if self.ports else ())
                if connection.laddr and connection.raddr
                for server, client in (
                    (connection.laddr, connection.raddr),
                    (connection.raddr, connection.laddr),
                )
                if server.port in self.ports
            }
        return set()


def gets_requests(
    injection: PreparedFault, sockets: Sockets, process: Process | None, load_urls: Sequence[str]
) -> bool:
    """Whether the fault takes effect only by hitting a request, or the load goes straight to its target."""
    if injection.injector == "agent" or isinstance(_local_plan(injection), ProxyPlan):
        return True
    urls = [urlsplit(url if "//" in url else f"//{url}") for url in load_urls]
    if process is None:
        return any((url.hostname or "").partition(".")[0] == injection.target for url in urls)
    ports = sockets.ports | ({process.proxy.listen} if process.proxy else set())
    return any(
        url.hostname in _THIS_MACHINE and (url.port or _PORTS.get(url.scheme, 80)) in ports for url in urls
    )


def _local_plan(injection: PreparedFault) -> Plan | None:
    return plan_of(injection) if injection.injector == "local" else None
