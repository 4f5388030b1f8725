"""What comes to a fault's target, as far as this machine can see without telemetry."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import psutil

from faultstream.injectors.base import Injection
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
    """Connections that were closed before the run, which the kernel lists for another minute."""

    @classmethod
    def of(cls, injection: Injection) -> "Sockets":
        plan = _local_plan(injection)
        process = None if plan is None or isinstance(plan, ProxyPlan) else plan.process.find()
        ports = set()
        with contextlib.suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)] if process else ():
                ports |= {c.laddr.port for c in each.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
        sockets = cls(frozenset(ports))
        sockets.earlier = {key for key, status in sockets._connections() if status != psutil.CONN_ESTABLISHED}
        return sockets

    def has_had_clients(self) -> bool:
        return any(key not in self.earlier for key, _ in self._connections())

    def is_shut(self) -> bool:
        with contextlib.suppress(psutil.AccessDenied):
            listening = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
            return self.ports.isdisjoint(each.laddr.port for each in listening if each.laddr)
        return False

    def _connections(self) -> list[tuple[_Connection, str]]:
        with contextlib.suppress(psutil.AccessDenied):  # As on macOS, for anyone but root.
            return [
                ((server.port, client.port), connection.status)
                for connection in (psutil.net_connections("tcp") if self.ports else ())
                if connection.laddr and connection.raddr
                for server, client in (
                    (connection.laddr, connection.raddr),
                    (connection.raddr, connection.laddr),
                )
                if server.port in self.ports
            ]
        return []


def gets_requests(
    injection: Injection, sockets: Sockets, process: Process | None, load_urls: Sequence[str]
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


def _local_plan(injection: Injection) -> Plan | None:
    return plan_of(injection) if injection.injector == "local" else None
