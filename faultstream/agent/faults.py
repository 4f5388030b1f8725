"""Defines `Faults`, the public API that injects faults into the calls of an LLM agent written in Python."""

import atexit
import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from faultstream.agent.config import load_config, parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.tools import wrap

if TYPE_CHECKING:
    from faultstream.agent.mcp.attached import AttachedServers
    from faultstream.agent.proxy import BackgroundProxy

T = TypeVar("T")


class Faults(contextlib.AbstractContextManager["Faults"]):
    """Injects faults into Python tools and logs their calls. `config` is a faults.json or a mapping.

    >>> faults = Faults({"faults": [{"type": "unreachable", "at_call": 2}]}, log=None)
    >>> @faults.tool(read=True)
    ... def get_price(item: str) -> float:
    ...     return 4.5
    >>> get_price("tea")
    4.5
    >>> get_price("tea")
    Traceback (most recent call last):
    ConnectionRefusedError: Connection refused

    The log is finished by `close`, by the end of a `with` block, or when the interpreter exits.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        log: str | os.PathLike[str] | None = "faults.jsonl",
    ) -> None:
        self._engine = FaultEngine(
            parse_config(config, "config") if isinstance(config, Mapping) else load_config(Path(config))
        )
        self._resources = contextlib.ExitStack()
        if log is not None:
            self._resources.enter_context(write_log(Path(log), self._engine, note_holds=True))
        atexit.register(self.close)

    @overload
    def tool(
        self,
        tool: T,
        /,
        *,
        name: str | None = None,
        read: bool | None = None,
        service: str = "tools",
        sender: str = "",
    ) -> T: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        read: bool | None = None,
        service: str = "tools",
        sender: str = "",
    ) -> Callable[[T], T]: ...

    def tool(
        self,
        tool: Any = None,
        /,
        *,
        name: str | None = None,
        read: bool | None = None,
        service: str = "tools",
        sender: str = "",
    ) -> Any:
        """Return a function, or a copy of a framework's tool, whose calls are subject to faults.

        A rule's `path` matches `name`. A tool counts as a write unless `read` or `read_tools` says otherwise.
        """
        if tool is None:
            return functools.partial(self.tool, name=name, read=read, service=service, sender=sender)
        return wrap(self._engine, tool, name=name, read=read, service=service, sender=sender, to="tool")

    def tools(
        self, tools: Iterable[T], /, *, read: Iterable[str] = (), service: str = "tools", sender: str = ""
    ) -> list[T]:
        """Wrap several tools as `tool` does. `read` has globs of the names of those that only read."""
        globs = [read] if isinstance(read, str) else list(read)
        options: dict[str, Any] = {"name": None, "read": globs, "service": service, "sender": sender}
        return [wrap(self._engine, tool, to="tool", **options) for tool in tools]

    def messages(self, send: T, /, *, sender: str, receiver: str, read: bool = False) -> T:
        """Wrap the function by which one agent sends to another. `read` says that it waits for an answer."""
        wrapped: T = wrap(
            self._engine, send, name=None, read=read, service=receiver, sender=sender, to="agent"
        )
        return wrapped

    def proxy(self, url: str, /, *, service: str | None = None, sender: str = "", agent: bool = False) -> str:
        """Return a URL to use in place of that of an HTTP service, an MCP server or a model's API.

        With `agent`, the service is another agent, and calls to it are messages.
        """
        return self._proxy.add(url, service=service, sender=sender, agent=agent)

    def mcp_command(self, command: Sequence[str], /, *, service: str = "mcp", sender: str = "") -> list[str]:
        """Return a command line to use in place of that of a stdio MCP server."""
        return self._mcp_servers.command(command, service=service, sender=sender)

    def decision(self, stages: Mapping[str, float] | None = None, *, correct: bool | None = None) -> None:
        """Log each stage's confidence in one decision, in the order they ran, and whether it was right."""
        listed = [{"name": name, "confidence": _to_python(value)} for name, value in (stages or {}).items()]
        self._engine.report({"stages": listed, "correct": _to_python(correct)}, time.time())

    def close(self) -> None:
        """Release hung calls and finish the log. Later calls get no faults."""
        atexit.unregister(self.close)
        self._engine.close(time.time())
        self._resources.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """As `close`, but a message that is delayed on this event loop is delivered first."""
        await self._engine.flush()
        self.close()

    @functools.cached_property
    def _proxy(self) -> "BackgroundProxy":
        from faultstream.agent.proxy import BackgroundProxy

        return self._resources.enter_context(contextlib.closing(BackgroundProxy(self._engine)))

    @functools.cached_property
    def _mcp_servers(self) -> "AttachedServers":
        from faultstream.agent.mcp.attached import AttachedServers

        return self._resources.enter_context(contextlib.closing(AttachedServers(self._engine)))


def _to_python(value: Any) -> object:
    """Convert a NumPy or PyTorch scalar, such as a model's score, to a plain Python value."""
    return value.item() if getattr(value, "ndim", None) == 0 else value
