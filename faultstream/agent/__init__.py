"""Faults in the calls that an LLM agent makes: one engine behind a proxy, an MCP wrapper and a decorator."""

from faultstream.agent.decorator import Faults

__all__ = ["Faults"]
