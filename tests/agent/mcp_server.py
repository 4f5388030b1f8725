"""A server on the official package, with a tool for each case."""

import asyncio
import contextlib
import socket
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from tests.agent.cases import CASES, Shop

READ_ONLY = ToolAnnotations(read_only_hint=True)


def get_prices() -> list[float]:
    return [4.5, 200]  # The text says 200, and the structured content 200.0.


async def count(to: int, context: Context) -> str:
    for step in range(to):
        await context.report_progress(step + 1, to)
    return "done"


def shop():
    server = MCPServer("shop", log_level="WARNING")
    for name, case in CASES.items():
        if case.read:
            server.add_tool(Shop().get_item, name, annotations=READ_ONLY)
        else:
            server.add_tool(Shop().add_rows, name)
    server.add_tool(get_prices)
    server.add_tool(count)
    return server


class Stock(BaseModel):
    qty: Annotated[int, Field(ge=0)]


class Order(BaseModel):
    qty: int


def warehouse(orders):
    """A server whose tools use the rest of the protocol."""
    server = MCPServer("warehouse", log_level="WARNING")

    @server.tool(annotations=READ_ONLY)
    async def get_stock(context: Context, poll: bool = False) -> Stock:
        if poll:
            await context.close_sse_stream()
        return Stock(qty=100)

    @server.tool()
    async def ask_and_order(context: Context) -> Order:
        answer = await context.elicit("How many?", Order)
        orders.append(answer.data.qty)
        return answer.data

    @server.tool()
    def order(qty: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Qty"})]) -> None:
        orders.append(qty)

    return server


class Events(EventStore):
    def __init__(self):
        self.stored = []

    async def store_event(self, stream_id, message):
        self.stored.append((stream_id, message))
        return str(len(self.stored))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.stored[int(last_event_id) - 1][0]
        for number, (its_stream, message) in enumerate(self.stored, 1):
            if number > int(last_event_id) and its_stream == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


@contextlib.asynccontextmanager
async def served(app):
    """Serve an application on loopback, and yield its URL."""
    import uvicorn

    class Server(uvicorn.Server):
        capture_signals = contextlib.nullcontext

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_config=None, ws="none")
        config.load()
        server = Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            async with asyncio.timeout(60):
                await server.shutdown()


if __name__ == "__main__":
    shop().run()
