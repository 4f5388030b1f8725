"""The entry of an experiment file that describes a local process."""

from typing import Annotated

from msgspec import Meta, Struct

from faultstream.injectors.faults import Port


class Proxy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Loopback ports: callers connect to `listen`, and the process serves on `upstream`."""

    listen: Port
    upstream: Port


class Process(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Signals and pressure need its id. Network and HTTP faults need a proxy in front of it."""

    pid: Annotated[int, Meta(ge=2)] | None = None
    pid_file: str | None = None
    """Read anew for each fault, so it follows restarts."""
    proxy: Proxy | None = None
