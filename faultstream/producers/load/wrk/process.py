"""Running wrk as a child process on this machine, and the trials that precede a load."""

import asyncio
import contextlib
import dataclasses
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from faultstream.documents import decode_text
from faultstream.errors import InputError
from faultstream.producers.load.wrk.command import OVERRUN_S, WrkCommand
from faultstream.producers.load.wrk.outcome import SliceReport, UnreachableError, read_outcome
from faultstream.producers.load.wrk.report import looks_like_wrk

_MAX_IDLE_CONNECTIONS = 100
_OPENING_S = 2.0
_PAUSE_S = 0.005
"""The pause between idle connections, so that a server with a short backlog drops none."""


async def check_program(command: WrkCommand) -> None:
    """Make sure that the program is wrk2 if there is a rate, and wrk if there is none."""
    program = command.program
    if not shutil.which(program):
        raise InputError(f"{program}: no such program; install wrk or wrk2, or give its path")
    try:
        _, *printed = await _run([program, "--help"], {}, OVERRUN_S)
        usage = "".join(printed)
    except TimeoutError:
        usage = ""
    if not looks_like_wrk(usage):
        raise InputError(f"{program}: is neither wrk nor wrk2, to judge by its --help")
    # Both are installed as `wrk` and both say "wrk 4" for a version, so only the options tell.
    is_wrk2 = "--rate" in usage
    if is_wrk2 and command.rate is None:
        raise InputError(f"{program}: is wrk2, which needs a rate; give one in requests a second")
    if not is_wrk2 and command.rate is not None:
        raise InputError(f"{program}: is wrk, which cannot hold a rate; use wrk2, or leave the rate out")


async def run_slice(command: WrkCommand, slice_s: int) -> SliceReport:
    """Raises `UnreachableError` for the target's failures, and `InputError` for wrk's and the script's."""
    limit_s = slice_s + command.wait_s + OVERRUN_S
    variables = command.secret_environment() | command.environment(slice_s)
    try:
        return read_outcome(command, *await _run(command.arguments(slice_s), variables, limit_s))
    except TimeoutError:
        raise UnreachableError(f"no answer in {limit_s} s") from None


async def _run(arguments: Sequence[str], variables: Mapping[str, str], limit_s: int) -> tuple[int, str, str]:
    """Return a program's status, standard output and error, and end it on a timeout or a cancellation."""
    # If we are killed outright, timeout(1) still ends a wrk that is stuck in its script.
    watchdog = ["timeout", str(limit_s + 1)] if shutil.which("timeout") else []
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *watchdog,
            *arguments,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    )
    try:
        # Shielded, because a cancelled start kills the watchdog and leaves its child running.
        process = await asyncio.shield(starting)
        async with asyncio.timeout(limit_s):
            output, errors = await process.communicate()
    finally:
        try:
            await _end(await starting)
        except OSError as error:
            raise InputError(f"{arguments[0]}: cannot be started: {error.strerror}") from error
    return await process.wait(), decode_text(output), decode_text(errors)


async def _end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        await process.communicate()


async def stalls_on_idle_connections(command: WrkCommand) -> bool:
    """Whether a target stops answering while a slice's connections are open and idle.

    gunicorn's default workers do. They close a connection after each answer; wrk2 connects again and sends
    nothing until its next request is due, and meanwhile one of the few workers waits on that connection.
    """
    url = urlsplit(command.target)
    port = url.port or (443 if url.scheme == "https" else 80)
    with contextlib.ExitStack() as silent:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_OPENING_S):
                for _ in range(min(command.open_connections, _MAX_IDLE_CONNECTIONS)):
                    _reader, writer = await asyncio.open_connection(url.hostname, port)
                    silent.callback(writer.close)
                    await asyncio.sleep(_PAUSE_S)
        try:
            report = await run_slice(dataclasses.replace(command, rate=10, connections=None, timeout_s=2), 1)
        except UnreachableError:
            return True
        return not report.printed.requests
