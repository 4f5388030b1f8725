"""A stdio MCP server run as a child, with a relay between it and our own standard streams."""

import asyncio
import contextlib
import os
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable, Sequence

import psutil

from faultstream.agent.engine import FaultEngine
from faultstream.agent.mcp_relay import McpRelay
from faultstream.errors import InputError
from faultstream.redaction import program_name
from faultstream.tasks import first_of

EXIT_GRACE_S = 5
"""How long a server has to end by itself, once its input is closed."""
TERMINATE_GRACE_S = 1

_ANY_LENGTH = sys.maxsize


async def wrap_server(engine: FaultEngine, service: str, command: Sequence[str], stop: asyncio.Event) -> int:
    """Relay until the client leaves, the server ends or `stop` is set. Return the server's exit code.

    That is 0 for a server that we had to end.
    """
    try:
        server = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, limit=_ANY_LENGTH)
    except OSError as error:
        raise InputError(f"{program_name(command[0])}: cannot be run: {error.strerror}") from None
    server_input, server_output = server.stdin, server.stdout
    assert server_input
    assert server_output

    def to_server(line: bytes) -> None:
        if not server_input.is_closing():
            server_input.write(line)

    def to_client(line: bytes) -> None:
        try:
            while line:
                line = line[os.write(sys.stdout.fileno(), line) :]
        except BrokenPipeError:
            stop.set()

    relay = McpRelay(engine, service, to_server, to_client)

    async def follow_client() -> None:
        await _pump(_standard_input(), relay.from_client)
        server_input.close()
        await asyncio.sleep(EXIT_GRACE_S)

    async def follow_server() -> None:
        await _pump(server_output, relay.from_server)
        await server.wait()

    try:
        await first_of(follow_client(), follow_server(), stop.wait())
        code = 0 if stop.is_set() else server.returncode or 0
        return code if code >= 0 else 128 - code
    finally:
        await relay.close()
        await _end(server)


async def _pump(lines: asyncio.StreamReader, take: Callable[[bytes], Awaitable[None]]) -> None:
    async for line in lines:
        await take(line)


def _standard_input() -> asyncio.StreamReader:
    """Read on a thread, as the loop cannot wait on a file, and would leave a terminal non-blocking."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=_ANY_LENGTH)

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError):
                while data := os.read(0, 2**16):
                    loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    threading.Thread(target=read, daemon=True).start()
    return reader


async def _end(server: Process) -> None:
    """End the server's descendants too, as the command is often a launcher such as npx."""
    family: list[psutil.Process] = []
    if server.returncode is None:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(server.pid)
            family = [root, *root.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with contextlib.suppress(psutil.Error):
                end(process)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TERMINATE_GRACE_S):
                await server.wait()
