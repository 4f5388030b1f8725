"""Lists the services of the sandbox (the demo application), their calls and their addresses."""

from dataclasses import dataclass
from pathlib import Path

SERVICES = ("gateway", "compose", "timeline", "graph", "storage", "user")
CALLS = (
    ("gateway", "compose"),
    ("gateway", "timeline"),
    ("gateway", "graph"),
    ("gateway", "user"),
    ("compose", "timeline"),
    ("compose", "storage"),
    ("compose", "user"),
    ("timeline", "graph"),
    ("timeline", "storage"),
)

# The load's paths. The cycle is short, so that every service gets requests even in a half-second step.
_MIX = ("/home", "/compose", "/home", "/profile", "/home")
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Service:
    """One process of the sandbox.

    >>> user = Service("user", "0.0.0.0", port=8005, address=8011, pid_file=Path("user.pid"))
    >>> user.url, user.metrics_url
    ('http://127.0.0.1:8011', 'http://127.0.0.1:8005/metrics')
    """

    name: str
    host: str
    """The IP address that it listens on."""
    port: int
    """The port that the process itself listens on."""
    address: int
    """The port that callers connect to: a proxy's, or else its own."""
    pid_file: Path
    """A file with the process's id, which is also its group's id. It is replaced at each restart."""

    @property
    def reachable_host(self) -> str:
        return _LOOPBACK_OF.get(self.host, self.host)

    @property
    def url(self) -> str:
        return self._url(self.address)

    @property
    def metrics_url(self) -> str:
        return f"{self._url(self.port)}/metrics"

    def _url(self, port: int) -> str:
        host = self.reachable_host
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@dataclass(frozen=True)
class Sandbox:
    """A running sandbox, with its services by name."""

    services: dict[str, Service]
    calls: tuple[tuple[str, str], ...] = CALLS
    """Pairs of caller and callee."""

    @property
    def urls(self) -> list[str]:
        """The URLs that a load generator should GET in turn. A repeated URL gets more of the traffic."""
        return [self.services["gateway"].url + path for path in _MIX]
