"""Says what a tool's result means: which part of it the model reads, and whether it reports a failure."""

import contextlib
import io
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any

from faultstream.agent.tools.classes import is_a


class Results:
    """The form of a tool's results. By default, `edits` is given the whole of a result."""

    empty: Any = None
    """What a call returns that was accepted but not delivered."""

    def shown(self, result: Any) -> Any:
        return result

    def showing(self, result: Any, shown: Any) -> Any:
        """Return a result like this one, of which the model reads `shown`."""
        return shown


class ContentAndArtifact(Results):
    """The results of a LangChain tool that returns a pair, of which the model reads only the first."""

    empty = (None, None)

    def shown(self, result: Any) -> Any:
        return result[0] if _is_pair(result) else result

    def showing(self, result: Any, shown: Any) -> Any:
        return (shown, result[1]) if _is_pair(result) else shown


def _is_pair(result: Any) -> bool:
    return isinstance(result, tuple) and len(result) == 2


def is_lazy(result: Any) -> bool:
    """Return whether a result does its work only as the caller iterates over it, enters it or awaits it."""
    if isinstance(result, io.IOBase) or hasattr(type(result), "fetchone"):
        return False  # A response and a database's cursor are iterators over work that has been done.
    is_block = isinstance(result, contextlib.ContextDecorator | contextlib.AsyncContextDecorator)
    return is_block or isinstance(result, Iterator | AsyncIterator | Coroutine)


def reports_failure(result: Any) -> bool:
    """Return whether a result is a framework's record of an error."""
    if is_a(result, "mcp.CallToolResult", "mcp_types.CallToolResult", "fastmcp.CallToolResult"):
        return bool(result.is_error if hasattr(result, "is_error") else result.isError)
    return any(message.status == "error" for message in _tool_messages(result))


def _tool_messages(result: Any) -> list[Any]:
    """Find LangChain's tool messages in a result, which may be one, a `Command` or a list of either."""
    found = []
    for part in _listed(result):
        if is_a(part, "langgraph.Command"):
            channels = getattr(part.update, "__dict__", part.update)
            updates = channels.values() if isinstance(channels, dict) else [channels]
            found += [each for update in updates for each in _listed(update)]
        else:
            found.append(part)
    return [each for each in found if is_a(each, "langchain_core.ToolMessage")]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
