"""Injects faults into the calls that an LLM agent makes to its tools, and logs every call.

The rules of a faults.json go in (`config`, `rules`), and a faults.jsonl comes out (`log`, `records`):

    agent -> proxy | mcp | decorator -> engine -> effects -> the real tool

Each of the three front ends describes a request as a `calls.Call`. The `engine` chooses a fault for the call,
and does no I/O. `effects` applies that fault through the front end's `Channel`, so each fault is written
once. Start with `engine.FaultEngine`. Only `Faults` is public, and importing it loads no HTTP library.
"""

from faultstream.agent.decorator import Faults

__all__ = ["Faults"]
