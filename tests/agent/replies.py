"""Tools whose replies have several forms and change with each read. Run it as a stdio MCP server."""

import collections
import json

FORMS = {
    "json": lambda n: {"id": 7, "qty": 100 * n, "confidence": 0.5, "request_id": f"r{n}"},
    "prose": lambda n: f"Invoice 7 totals ${1204.5 * n:,.2f}, with a confidence of 0.5",
    "nested": lambda n: {"body": json.dumps({"amount": f"{120.5 * n:.2f}"})},
    "csv": lambda n: f"id,qty,score\n7,{100 * n},0.5\n",
    "boolean": lambda n: {"in_stock": n == 1},
    "bookkeeping": lambda n: {"id": 7, "page": n, "limit": 20, "timestamp": n, "meta": {"rows": n}},
    "word": lambda n: "Paris",
}


def make_tools(faults):
    """Return a function for each fault, named after it. That of `subset` writes, and the others read."""

    def make(fault):
        reads = collections.Counter()

        def read(form: str) -> dict[str, object] | str:
            """Reads."""
            reads[form] += 1
            return FORMS[form](reads[form])

        def write(rows: list[int]) -> str:
            """Writes."""
            return f"Stored {rows}"

        tool = write if fault == "subset" else read
        tool.__name__ = tool.__qualname__ = fault
        return tool

    return [make(fault) for fault in faults]


def make_server(faults):
    from mcp.server import MCPServer

    server = MCPServer("shop", log_level="WARNING")
    for tool in make_tools(faults):
        server.add_tool(tool)
    return server


if __name__ == "__main__":
    import sys

    make_server(sys.argv[1:]).run()
