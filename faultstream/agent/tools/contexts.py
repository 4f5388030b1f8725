"""Recognises the context that a framework adds to the arguments which an agent chose.

A context differs from one call to the next. If it were part of a call's identity, a retry would look like a
new call, so a permanent fault would end and a duplicate write would go unseen.
"""

import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from faultstream.agent.tools.classes import is_a, lineage

_CONTEXT_CLASSES = (
    "pydantic_ai.RunContext",
    "agents.RunContextWrapper",
    "langgraph.ToolRuntime",
    "langgraph.Runtime",
    "langgraph.BaseStore",
    "langchain_core.BaseCallbackManager",
    "langchain_core.BaseRunManager",
    "mcp.Context",
    "mcp.RequestContext",
    "mcp.ServerRequestContext",
    "fastmcp.Context",
)
_CONTEXT_ANNOTATIONS = {"langchain_core.InjectedToolArg", "langchain_core.RunnableConfig"}
"""These mark a context whose value is a plain dict or string."""
_CONTEXT_ANNOTATION_TEXT = re.compile(r"\b(Injected(State|Store|ToolArg|ToolCallId)|RunnableConfig)\b")
_CONTEXT_NAMES = ("self", "cls", "tool_call_id")


def context_names(function: Callable[..., Any], parameters: Iterable[inspect.Parameter]) -> frozenset[str]:
    """Name those of a function's parameters that take a context whatever their values."""
    namespace = _namespace_of(function)
    return frozenset(
        each.name
        for each in parameters
        if each.name in _CONTEXT_NAMES or marks_context(each.annotation, namespace)
    )


def is_context(value: object) -> bool:
    is_runnable_config = isinstance(value, dict) and {"configurable", "callbacks", "metadata"} <= value.keys()
    return is_runnable_config or is_a(value, *_CONTEXT_CLASSES)


def marks_context(annotation: Any, namespace: dict[str, Any]) -> bool:
    """Return whether an annotation asks LangChain to fill in its parameter."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            holder = types.SimpleNamespace(__annotations__={"it": annotation})
            annotation = typing.get_type_hints(holder, namespace, include_extras=True)["it"]
        except Exception:  # The text may use a name that is imported only for type checkers.
            return bool(_CONTEXT_ANNOTATION_TEXT.search(annotation))
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        parts = (parts[0], *(part for part in parts[1:] if not isinstance(part, str)))
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return any(marks_context(part, namespace) for part in parts)
    cls = annotation if isinstance(annotation, type) else type(annotation)
    return not _CONTEXT_ANNOTATIONS.isdisjoint(lineage(cls))


def _namespace_of(function: Any) -> dict[str, Any]:
    """Return the globals in which a function's annotations were written."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _namespace_of(function.func)
    return getattr(function if inspect.isroutine(function) else type(function).__call__, "__globals__", {})
