"""Injects faults into an agent's calls to the tools of an MCP server."""
