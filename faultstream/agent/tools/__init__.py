"""Wraps an agent's Python tools, so that faults reach their calls.

    wrap -> functions | langchain | pydantic_ai | openai_agents -> channel -> effects

Each of the four returns a stand-in for a tool, and leaves the tool itself as it was. The stand-in runs every
call through a `channel.ToolChannel`. `arguments` and `contexts` say what identifies a call, and `results`
what the model reads of a result. A framework is imported only when one of its objects is given.
"""

import importlib
import warnings
from collections.abc import Sequence
from typing import Any

from faultstream.agent.calls import Receiver
from faultstream.agent.engine import FaultEngine
from faultstream.agent.tools.classes import is_a, lineage
from faultstream.agent.tools.functions import wrap_function
from faultstream.agent.tools.route import Route

__all__ = ["wrap"]

_FRAMEWORKS = {
    "langchain_core.BaseTool": "langchain",
    "pydantic_ai.Tool": "pydantic_ai",
    "pydantic_ai.AbstractToolset": "pydantic_ai",
    "agents.FunctionTool": "openai_agents",
    "agents.MCPServer": "openai_agents",
}


def wrap(
    engine: FaultEngine,
    tool: Any,
    *,
    name: str | None,
    read: bool | Sequence[str] | None,
    service: str,
    sender: str,
    to: Receiver,
) -> Any:
    """Return a function, or a copy of a framework's tool, whose calls go through the engine.

    `read` says whether the tool only reads, or has globs of the names of tools that do.
    """
    route = Route(engine, name or "", read, service, sender, to)
    for kind, module in _FRAMEWORKS.items():
        if is_a(tool, kind):
            return importlib.import_module(f"{__name__}.{module}").wrap(tool, route)
    if callable(tool):
        return wrap_function(tool, route)
    if hosted := _hosted_name(tool):
        warnings.warn(
            f"{hosted}: is not a function tool, so it gets no faults and is not logged", stacklevel=3
        )
        return tool
    raise TypeError(
        f"{type(tool).__name__}: is not a tool; give a function, or a tool of LangChain, pydantic-ai or the "
        "OpenAI Agents SDK"
    )


def _hosted_name(tool: Any) -> str | None:
    """Name a tool that the model's provider defines, such as web search. LangChain gives one as a dict."""
    if isinstance(tool, dict):
        return tool.get("type")
    cls: type = type(tool)
    is_hosted = any(kind.startswith("agents.") and kind.endswith("Tool") for kind in lineage(cls))
    return cls.__name__ if is_hosted else None
