"""Wraps an agent's Python tools, so that faults reach their calls."""

from faultstream.agent.tools.functions import wrap

__all__ = ["wrap"]
