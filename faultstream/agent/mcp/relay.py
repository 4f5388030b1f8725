"""Joins an MCP client to a server where all messages share one stream each way, as over stdio."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from faultstream.agent.effects import SyntheticReply, run_call
from faultstream.agent.engine import RunOver
from faultstream.agent.engine.late import DELIVERY_GRACE_S
from faultstream.agent.mcp.catalog import Catalog
from faultstream.agent.mcp.channel import McpChannel
from faultstream.agent.mcp.messages import TOOL_LIST, RequestId, RpcMessage

Send = Callable[[RpcMessage], None]

NO_LINE_LIMIT = sys.maxsize


class McpRelay:
    """Applies faults to one session's tool calls, and forwards its other messages unchanged and in order."""

    def __init__(self, catalog: Catalog, to_client: Send) -> None:
        self._catalog, self._to_client = catalog, to_client
        self._listings: set[RequestId | None] = set()
        self._calls: dict[RequestId | None, asyncio.Task[None]] = {}
        self.replies: dict[RequestId | None, asyncio.Future[RpcMessage]] = {}
        self.detached: set[asyncio.Task[None]] = set()
        self.ending: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_closed = False

    async def from_client(self, message: RpcMessage, to_server: Send) -> None:
        """Take a message. It has been given to `to_server` on return, unless a fault holds it back."""
        if message.is_tool_call:
            self._calls[message.id] = asyncio.create_task(self._run(_RelayedCall(self, message, to_server)))
            await asyncio.sleep(0)  # Let the task send this call before the next message.
            return
        if message.method == TOOL_LIST:
            self._listings.add(message.id)
        elif message.cancels in self._calls:
            self._calls[message.cancels].cancel()
        to_server(message)

    async def from_server(self, message: RpcMessage) -> None:
        if message.is_reply and message.id in self.replies:
            if not (reply := self.replies.pop(message.id)).cancelled():
                reply.set_result(message)
                await asyncio.sleep(0)  # Let the call's task send this reply before the next message.
        elif message.is_reply and message.id in self._listings:
            self._listings.remove(message.id)
            self._to_client(self._catalog.learn(message))
        else:
            self._to_client(message)

    async def follow_client(self, lines: asyncio.StreamReader, server_input: asyncio.WriteTransport) -> None:
        """Relay a client that writes a message a line, and close the server's input at its end."""

        def to_server(message: RpcMessage) -> None:
            if not server_input.is_closing():
                server_input.write(message.raw)

        async for line in lines:
            await self.from_client(RpcMessage(line), to_server)
        await self.flush()
        server_input.close()

    async def follow_server(self, lines: asyncio.StreamReader) -> None:
        async for line in lines:
            await self.from_server(RpcMessage(line))

    async def flush(self) -> None:
        """Deliver this session's delayed calls now, because its server is about to end."""
        if not self.ending.done():
            self.ending.set_result(None)
        if self.detached:
            await asyncio.wait(self.detached, timeout=DELIVERY_GRACE_S)

    async def close(self) -> None:
        self.is_closed = True
        tasks = [*self._calls.values(), *self.detached]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, channel: "_RelayedCall") -> None:
        request = channel.request
        try:
            answer = await run_call(self._catalog.engine, self._catalog.describe(request), channel)
        except RunOver:
            answer = request.cancelled()
        finally:
            self._calls.pop(request.id, None)
        self._to_client(request.answered(answer) if isinstance(answer, SyntheticReply) else answer)


class _RelayedCall(McpChannel):
    def __init__(self, relay: McpRelay, request: RpcMessage, to_server: Send) -> None:
        super().__init__(request)
        self._relay, self._to_server = relay, to_server
        self._is_detached = False

    async def ask(self, request: RpcMessage) -> RpcMessage:
        if self._relay.is_closed:
            raise ConnectionResetError
        self._relay.replies[request.id] = asyncio.get_running_loop().create_future()
        self._to_server(request)
        return await self._relay.replies[request.id]

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        self._is_detached = True
        task = asyncio.create_task(work)
        self._relay.detached.add(task)
        task.add_done_callback(self._relay.detached.discard)

    async def wait(self, seconds: float | None, lifted: Future[None]) -> None:
        ends = [asyncio.wrap_future(lifted), *([self._relay.ending] if self._is_detached else [])]
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
