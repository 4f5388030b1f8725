"""Injects faults into the calls that an LLM agent makes to its tools, and logs every call.

The input is the rules in faults.json (`config`, `rules`). The output is faults.jsonl (`log`, `records`).

    agent -> proxy | mcp | tools -> engine -> effects -> the real tool

Each front end (proxy, mcp or tools) describes a request as a `calls.Call`. The `engine` chooses a fault
for the call, and does no I/O. `effects` implements each fault once, against a `Channel` that each front end
provides. Start with `engine.FaultEngine`. Only `Faults` is public, and importing it loads no HTTP library.
"""

from faultstream.agent.faults import Faults

__all__ = ["Faults"]
