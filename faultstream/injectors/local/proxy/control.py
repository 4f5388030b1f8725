"""The parent's side of the proxy process: starting it, and sending it commands."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import msgspec

from faultstream.errors import InputError
from faultstream.injectors.base import NotRemoved
from faultstream.injectors.local.holder import HOLDER_TIMEOUT_S, HolderPipes, open_child
from faultstream.injectors.local.plans import ProxyPlan, Withdrawal, as_line
from faultstream.injectors.local.process import Proxy

# The path of a Unix socket has room for about 100 bytes.
_LONGEST_FOLDER = 64


@contextlib.asynccontextmanager
async def open_proxies(proxies: Mapping[str, Proxy]) -> AsyncIterator[str]:
    """Run the proxies for a block. Yield the path of their control socket, which only this user can open."""
    listening = {proxy.listen for proxy in proxies.values()}
    for name, proxy in proxies.items():
        if proxy.upstream in listening:
            raise InputError(
                f"target.processes.{name}.proxy.upstream: {proxy.upstream} is a proxy's listen port; "
                "give the port that the process itself serves on"
            )
    parent = None if len(tempfile.gettempdir().encode()) <= _LONGEST_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="faultstream-", dir=parent) as folder:
        control = str(Path(folder, "proxies"))
        async with open_child("proxy.server", control) as pipes:
            pipes.commands.write(as_line(proxies))
            answer = await pipes.statuses.readline()
            if not answer:
                raise RuntimeError("the proxies' process ended as it started")
            if problem := msgspec.json.decode(answer, type=str | None):
                raise InputError(problem)
            yield control


@contextlib.asynccontextmanager
async def open_control(control: str) -> AsyncIterator[HolderPipes]:
    reader, writer = await asyncio.open_unix_connection(control)
    with contextlib.closing(writer):
        yield HolderPipes(reader, writer)


async def withdraw(plan: ProxyPlan) -> None:
    """End a proxy's fault from any process, and wait until the proxy has taken the command."""
    try:
        async with asyncio.timeout(HOLDER_TIMEOUT_S), open_control(plan.control) as pipes:
            pipes.commands.write(as_line(Withdrawal(plan.mark)))
            await pipes.statuses.read()
    except (FileNotFoundError, ConnectionError):
        pass  # The proxies have ended, and their faults with them.
    except OSError as error:
        raise NotRemoved(
            f"the proxy on 127.0.0.1:{plan.listen} cannot be told to end its fault "
            f"({error.strerror or 'it does not answer'}); end the process that listens there"
        ) from error
