"""Injects faults into an agent's calls to the tools of an MCP server. Every other message passes unchanged.

`messages`, `catalog` and `channel` hold what all transports share. `relay` joins a client to a server over
two ordered streams, for `stdio`, `attached` and `sse`. `streamable` is Streamable HTTP, and `traffic` tells
the proxy which of its requests are MCP.
"""
