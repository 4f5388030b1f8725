"""Relays the stdio MCP servers that an agent starts through this process, so that they share one engine."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from faultstream.agent.background import Background
from faultstream.agent.engine import FaultEngine
from faultstream.agent.mcp import launcher
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.messages import RpcMessage
from faultstream.agent.mcp.relay import NO_LINE_LIMIT, McpRelay
from faultstream.errors import InputError

_MAX_TEMP_PATH_BYTES = 60
"""A Unix socket's whole path may have only about 100 bytes."""
_PIPES = 4

logger = logging.getLogger(__name__)


class AttachedServers:
    """Makes command lines for MCP clients. Every session that one of them starts is relayed on our thread."""

    def __init__(self, engine: FaultEngine) -> None:
        self._engine, self._background = engine, Background("faultstream MCP relay")
        self._read_only: dict[tuple[str, ...], dict[str, bool]] = {}
        self._sockets: dict[tuple[str, ...], Path] = {}

    def command(self, command: Sequence[str], *, service: str = "mcp", sender: str = "") -> list[str]:
        """Return the command line that a client is to run in place of `command`."""
        if isinstance(command, str) or not command:
            raise InputError('mcp_command: needs a list of words, like ["python", "server.py"]')
        words = tuple(map(os.fspath, command))
        if (key := (service, sender, *words)) not in self._sockets:
            catalog = Catalog(self._engine, service, sender, read_only=self._read_only.setdefault(words, {}))
            if service in self._engine.config.agents:
                catalog.to = "agent"
            self._sockets[key] = self._background.enter(_listen(catalog))
        return [sys.executable, "-I", "-S", launcher.__file__, str(self._sockets[key]), *words]

    def close(self) -> None:
        """End every session. A server then finds its input closed, which tells it to exit."""
        self._background.close()


@contextlib.asynccontextmanager
async def _listen(catalog: Catalog) -> AsyncIterator[Path]:
    """Take launchers on a socket in a folder that only this user can enter."""
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH_BYTES else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="mcp-", dir=parent) as folder,
        socket.socket(socket.AF_UNIX) as door,
    ):
        path = Path(folder, "relay")
        door.bind(str(path))
        door.listen()
        door.setblocking(False)
        accepting = asyncio.create_task(_accept(door, catalog))
        try:
            yield path
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])


async def _accept(door: socket.socket, catalog: Catalog) -> None:
    async with asyncio.TaskGroup() as sessions:
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(door)
            sessions.create_task(_relay_session(connection, catalog))


async def _relay_session(connection: socket.socket, catalog: Catalog) -> None:
    """Relay until the server's output ends. A session that fails does not end the others."""
    try:
        async with contextlib.AsyncExitStack() as stack:
            with connection:
                pipes = await _receive_pipes(connection, stack)
                connection.send(b".")
            client_lines, client_input, server_lines, server_input = pipes

            def to_client(message: RpcMessage) -> None:
                if not client_input.is_closing():
                    client_input.write(message.raw)

            relay = McpRelay(catalog, to_client)
            stack.push_async_callback(relay.close)
            stack.callback(asyncio.create_task(relay.follow_client(client_lines, server_input)).cancel)
            await relay.follow_server(server_lines)
            await _drain(client_input)
    except (OSError, ValueError) as error:
        logger.warning("%s: a session of the MCP server cannot be relayed: %s", catalog.service, error)


async def _receive_pipes(
    connection: socket.socket, stack: contextlib.AsyncExitStack
) -> tuple[asyncio.StreamReader, asyncio.WriteTransport, asyncio.StreamReader, asyncio.WriteTransport]:
    """Return the client's output and input, and then the server's. The stack closes them."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    files = []
    for descriptor in socket.recv_fds(connection, 1, _PIPES)[1]:
        os.set_inheritable(descriptor, False)
        files.append(stack.enter_context(os.fdopen(descriptor, "rb", buffering=0)))

    async def reader(file: object) -> asyncio.StreamReader:
        lines = asyncio.StreamReader(limit=NO_LINE_LIMIT)
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), file)
        stack.callback(transport.close)
        return lines

    async def writer(file: object) -> asyncio.WriteTransport:
        transport, _ = await loop.connect_write_pipe(asyncio.Protocol, file)
        stack.callback(_abort, transport)
        return transport

    from_client, to_client, from_server, to_server = files
    return (
        await reader(from_client),
        await writer(to_client),
        await reader(from_server),
        await writer(to_server),
    )


async def _drain(pipe: asyncio.WriteTransport) -> None:
    while pipe.get_write_buffer_size():
        await asyncio.sleep(0.01)


def _abort(pipe: asyncio.WriteTransport) -> None:
    if pipe.get_write_buffer_size() or not pipe.is_closing():
        pipe.abort()
