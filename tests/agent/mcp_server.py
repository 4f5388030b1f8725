"""A server on the official package, with a tool for each case."""

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations

from tests.agent.cases import CASES, Shop

server = MCPServer("shop")
READ_ONLY = ToolAnnotations(read_only_hint=True)

for name, case in CASES.items():
    if case.read:
        server.add_tool(Shop().get_item, name, annotations=READ_ONLY)
    else:
        server.add_tool(Shop().add_rows, name)


@server.tool()
def get_prices() -> list[float]:
    return [4.5, 200]  # The text says 200, and the structured content 200.0.


@server.tool()
async def count(to: int, context: Context) -> str:
    for step in range(to):
        await context.report_progress(step + 1, to)
    return "done"


if __name__ == "__main__":
    server.run()
