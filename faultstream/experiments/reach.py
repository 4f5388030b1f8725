"""Evidence, from the load's URLs and this machine's sockets, that traffic reached a fault's target."""

import contextlib
from collections.abc import Sequence, Set

import psutil

from faultstream.experiments.plan import split_url
from faultstream.injectors.base import Process

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_PORTS = {"https": 443}

_Connection = tuple[int, int]
"""The server's port and the client's."""


class Sockets:
    """The ports on which a local target was listening before a fault, and the connections to them."""

    def __init__(self, ports: Set[int] = frozenset(), scraped: Set[int] = frozenset()) -> None:
        """A connection to one of the `scraped` ports may be only a scrape, and does not count."""
        self.ports = ports
        self._scraped = scraped
        # These may be an idle pool's, or closed already: the kernel lists a closed connection for a minute.
        self._before_run = self._connections()

    def has_had_clients(self) -> bool:
        return any(port not in self._scraped for port, _ in self._connections() - self._before_run)

    def is_closed(self) -> bool:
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


def gets_load(target: str, sockets: Sockets, process: Process | None, load_urls: Sequence[str]) -> bool:
    """Whether the load goes straight to a target: to a host of its name, or to one of its local ports."""
    urls = list(map(split_url, load_urls))
    if process is None:
        return any((url.hostname or "").partition(".")[0] == target for url in urls)
    ports = sockets.ports | ({process.proxy.listen} if process.proxy else set())
    return any(
        url.hostname in _THIS_MACHINE and (url.port or _PORTS.get(url.scheme, 80)) in ports for url in urls
    )
