"""Injects faults into an agent's MCP tool calls, by relaying messages to a stdio server run as a child."""

import asyncio
import contextlib
import functools
import logging
import os
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from pathlib import Path

import psutil

from faultstream.agent.config import load_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.messages import RpcMessage
from faultstream.agent.mcp.relay import NO_LINE_LIMIT, McpRelay
from faultstream.errors import InputError
from faultstream.redaction import program_name
from faultstream.tasks import first_of

EXIT_GRACE_S = 5
"""How long a server has to end by itself, once its input is closed."""
TERMINATE_GRACE_S = 1

logger = logging.getLogger(__name__)


async def run_mcp(config: Path, log: Path, service: str, command: Sequence[str], stop: asyncio.Event) -> int:
    """Relay until the client leaves, the server ends or `stop` is set.

    Return the server's exit code, or 0 for a server that had to be ended.
    """
    engine = FaultEngine(load_config(config, log))
    for rule in engine.rules:
        if rule.service not in (None, service):
            logger.warning(
                '%s: the rule "%s" is for "%s", and --service is "%s"', config, rule.id, rule.service, service
            )
    with write_log(log, engine, note_holds=True):
        try:
            server = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, limit=NO_LINE_LIMIT
            )
        except OSError as error:
            raise InputError(f"{program_name(command[0])}: cannot be run: {error.strerror}") from None
        relay = McpRelay(Catalog(engine, service), functools.partial(_print, stop))
        try:
            await first_of(
                _follow_client(relay, server), _follow_server(relay, server), _stopped(relay, stop)
            )
            code = 0 if stop.is_set() else server.returncode or 0
            return code if code >= 0 else 128 - code
        finally:
            await relay.close()
            await _stop_server(server)


async def _follow_client(relay: McpRelay, server: Process) -> None:
    assert server.stdin
    await relay.follow_client(_standard_input(), server.stdin.transport)
    await asyncio.sleep(EXIT_GRACE_S)


async def _follow_server(relay: McpRelay, server: Process) -> None:
    assert server.stdout
    await relay.follow_server(server.stdout)
    await server.wait()


async def _stopped(relay: McpRelay, stop: asyncio.Event) -> None:
    await stop.wait()
    await relay.flush()


def _print(stop: asyncio.Event, message: RpcMessage) -> None:
    line = message.raw
    try:
        while line:
            line = line[os.write(sys.stdout.fileno(), line) :]
    except BrokenPipeError:
        stop.set()


def _standard_input() -> asyncio.StreamReader:
    """Read stdin on a thread. The event loop cannot poll a file, and would leave a terminal non-blocking."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=NO_LINE_LIMIT)

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError):
                while data := os.read(0, 2**16):
                    loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    threading.Thread(target=read, daemon=True).start()
    return reader


async def _stop_server(server: Process) -> None:
    """Stop the server and its descendants, because the command is often a launcher such as npx."""
    processes: list[psutil.Process] = []
    if server.returncode is None:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(server.pid)
            processes = [root, *root.children(recursive=True)]
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                send_signal(process)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TERMINATE_GRACE_S):
                await server.wait()
