"""Moved to `proxy`."""

from faultstream.agent.proxy import open_decision_server

__all__ = ["open_decision_server"]
