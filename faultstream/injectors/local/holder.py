"""Starts and talks to holders: child processes that keep a local fault active, and undo it if we die."""

import asyncio
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path

import msgspec

from faultstream.errors import InputError
from faultstream.injectors.base import NotRemoved, Proxy, Report
from faultstream.injectors.local.plans import ProxyPlan, StatusMessage, WatchedPlan, Withdrawal, as_line
from faultstream.tasks import first_of

HOLDER_TIMEOUT_S = 5.0
"""How long a holder may take to answer or to exit before it is taken to hang."""
# The path of a Unix socket has room for about 100 bytes.
_MAX_FOLDER_BYTES = 64

_Pipes = tuple[asyncio.StreamReader, asyncio.StreamWriter]
"""Pipes for a holder's statuses and commands, as JSON lines. The holder ends its fault if they close."""


@contextlib.asynccontextmanager
async def _open_child(module: str, *arguments: str) -> AsyncIterator[_Pipes]:
    """Run a module of this package as a holder, for the length of a block."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # The child must import the same code as this process, wherever that was found.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # A process group of its own keeps the terminal's Ctrl-C and Ctrl-Z away. A new session would too, but
        # its workers could then not join the target's group.
        process_group=0,
    )
    assert child.stdout is not None
    assert child.stdin is not None
    try:
        yield child.stdout, child.stdin
    finally:
        child.stdin.close()
        try:
            async with asyncio.timeout(HOLDER_TIMEOUT_S):
                await child.wait()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()


async def hold(
    plan: WatchedPlan | ProxyPlan, stop: asyncio.Event, report: Report, remove: Callable[[], Awaitable[None]]
) -> None:
    """Have a holder apply a plan, and report its statuses until the fault ends, is stopped or is overdue.

    If the holder cannot be reached, dies or hangs, `remove` is called, and only then is the end reported.
    """
    state: str | None = None

    async def read_statuses() -> None:
        nonlocal state
        with contextlib.suppress(ConnectionError):
            while state in (None, "active") and (line := await statuses.readline()):
                status = msgspec.json.decode(line, type=StatusMessage)
                state = status.state
                report(status.state, status.time, status.detail)

    if isinstance(plan, ProxyPlan):
        holder = _open_control(plan.control)
    else:
        holder = _open_child("watchdog", "--mark", plan.mark)
    overdue_s = plan.longest_s + HOLDER_TIMEOUT_S
    try:
        with contextlib.suppress(OSError):
            async with holder as (statuses, commands):
                commands.write(as_line(plan))
                try:
                    await first_of(read_statuses(), stop.wait(), asyncio.sleep(overdue_s))
                finally:
                    with contextlib.suppress(OSError):
                        commands.write_eof()
                        async with asyncio.timeout(HOLDER_TIMEOUT_S):
                            await read_statuses()
    finally:
        if state in (None, "active"):
            await remove()
            report("cleared" if state else "failed", time.time(), "the process that held it ended or hung")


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
    parent = None if len(tempfile.gettempdir().encode()) <= _MAX_FOLDER_BYTES else "/tmp"
    with tempfile.TemporaryDirectory(prefix="faultstream-", dir=parent) as folder:
        control = str(Path(folder, "proxies"))
        async with _open_child("proxy", control) as (statuses, commands):
            commands.write(as_line(proxies))
            answer = await statuses.readline()
            if not answer:
                raise RuntimeError("the proxies' process ended as it started")
            if problem := msgspec.json.decode(answer, type=str | None):
                raise InputError(problem)
            yield control


@contextlib.asynccontextmanager
async def _open_control(control: str) -> AsyncIterator[_Pipes]:
    reader, writer = await asyncio.open_unix_connection(control)
    with contextlib.closing(writer):
        yield reader, writer


async def withdraw(plan: ProxyPlan) -> None:
    """End a proxy's fault from any process, and wait until the proxy has taken the command."""
    try:
        async with asyncio.timeout(HOLDER_TIMEOUT_S), _open_control(plan.control) as (statuses, commands):
            commands.write(as_line(Withdrawal(plan.mark)))
            await statuses.read()
    except (FileNotFoundError, ConnectionError):
        pass  # The proxies have ended, and their faults with them.
    except OSError as error:
        raise NotRemoved(
            f"the proxy on 127.0.0.1:{plan.listen} cannot be told to end its fault "
            f"({error.strerror or 'it does not answer'}); end the process that listens there"
        ) from error
