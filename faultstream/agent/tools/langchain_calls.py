"""Learns what a LangChain tool declares about its function's arguments and results, without importing it."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from faultstream.agent.tools.contexts import marks_context
from faultstream.agent.tools.results import ContentAndArtifact, Results

_MAX_FRAMES = 12
"""How far up the stack we look, which leaves room for other decorators between the tool and its function."""


def calling_tool(function: Callable[..., Any]) -> Any | None:
    """Return the LangChain tool that is calling this function as its own, if one is.

    A decorator below `@tool` is never shown the tool, so we look for it among the callers.
    """
    frame = inspect.currentframe() if "langchain_core.tools" in sys.modules else None
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        if frame.f_globals.get("__name__", "").startswith("langchain_core.tools"):
            tool = frame.f_locals.get("self")
            own = (getattr(tool, "func", None), getattr(tool, "coroutine", None))
            return tool if any(each and _leads_to(each, function) for each in own) else None
        frame = frame.f_back
    return None


def _leads_to(outer: Callable[..., Any], function: Callable[..., Any]) -> bool:
    return inspect.unwrap(getattr(outer, "__func__", outer), stop=lambda each: each is function) is function


def injected_names(schema: Any) -> frozenset[str]:
    """Name the arguments in a tool's schema that LangChain fills in, and hides from the model."""
    fields = getattr(schema, "model_fields", {})
    return frozenset(
        name
        for name, field in fields.items()
        if any(marks_context(each, {}) for each in field.metadata if not isinstance(each, str))
    )


def results_of(tool: Any) -> Results:
    return ContentAndArtifact() if tool.response_format == "content_and_artifact" else Results()
