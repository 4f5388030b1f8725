"""Starts and stops the sandbox, the small demo application that experiments can inject faults into."""

import asyncio
import contextlib
import dataclasses
import json
import os
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

from faultstream.sandbox.layout import SERVICES, Sandbox, Service

_START_TIMEOUT_S = 60


class SandboxError(Exception):
    """The sandbox cannot start. The message is one line, fit for the user."""


@contextlib.asynccontextmanager
async def open_sandbox(
    *, proxied: bool = False, host: str = "127.0.0.1", first_port: int | None = None
) -> AsyncIterator[Sandbox]:
    """Run the services for the length of a block, which begins once all of them listen.

    They take free ports, or consecutive ones from `first_port`. If `proxied`, each is called at a second
    port, its `address`, where the caller must put a proxy that listens with SO_REUSEADDR.
    """
    count = len(SERVICES)
    with (
        _reserve_ports(host, first_port, 2 * count if proxied else count) as (ip, ports),
        tempfile.TemporaryDirectory(prefix="faultstream-sandbox-") as folder,
    ):
        services = [
            Service(name, ip, port, address, Path(folder, f"{name}.pid"))
            for name, port, address in zip(SERVICES, ports[:count], ports[-count:], strict=True)
        ]
        async with _supervised(services):
            yield Sandbox({service.name: service for service in services})


@contextlib.contextmanager
def _reserve_ports(host: str, first_port: int | None, count: int) -> Iterator[tuple[str, list[int]]]:
    """Yield the host's IP address, and ports on it that stay reserved while their servers restart.

    Each is held by a bound socket that never listens. Linux then assigns it to nobody, but a server can bind.
    """
    if first_port is not None and not 0 < first_port <= 65536 - count:
        raise SandboxError(f"the sandbox needs {count} ports, so the first must be from 1 to {65536 - count}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as held:
        ports = []
        for wanted in range(first_port, first_port + count) if first_port else [0] * count:
            try:
                holder = held.enter_context(socket.socket(family))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.bind((host, wanted))
            except (OSError, TypeError) as error:  # A name that cannot be encoded is a TypeError.
                where = f"{host} port {wanted}" if wanted else host
                cause = error.strerror if isinstance(error, OSError) else "not a host name"
                raise SandboxError(f"the sandbox cannot listen on {where}: {cause}") from error
            ip, port, *_ = holder.getsockname()
            ports.append(port)
        if sys.platform != "linux":
            held.close()
        yield ip, ports


@contextlib.asynccontextmanager
async def _supervised(services: Sequence[Service]) -> AsyncIterator[None]:
    supervisor = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "faultstream.sandbox.supervisor"),
        json.dumps([dataclasses.asdict(service) for service in services], default=str),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,  # The supervisor exits when this closes, even if we are killed.
        stdout=asyncio.subprocess.DEVNULL,
        process_group=0,
    )
    assert supervisor.stdin
    try:
        deadline = time.monotonic() + _START_TIMEOUT_S
        for service in services:
            while not await _is_up(service):
                if supervisor.returncode is not None or time.monotonic() > deadline:
                    raise SandboxError(f"the sandbox's {service.name} service did not start")
                await asyncio.sleep(0.05)
        yield
    finally:
        supervisor.stdin.close()
        await supervisor.wait()


async def _is_up(service: Service) -> bool:
    try:
        _, writer = await asyncio.open_connection(service.reachable_host, service.port)
    except OSError:
        return False
    writer.close()
    return service.pid_file.exists()
