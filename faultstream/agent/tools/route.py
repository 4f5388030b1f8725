"""Defines `Route`, which holds what the user and the tool itself say about a wrapped tool."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from faultstream.agent.calls import Receiver, matches
from faultstream.agent.engine import FaultEngine


@dataclass(frozen=True)
class Route:
    """Where a tool's calls go, and how they are logged."""

    engine: FaultEngine
    name: str
    read: bool | Sequence[str] | None
    """Whether the tool only reads, or globs of the names of tools that do."""
    service: str
    sender: str
    to: Receiver

    def for_tool(self, name: str, *, read_only_hint: object = None) -> Self:
        """Fill in what the user left out from what a tool says about itself."""
        name, read = self.name or name, self.read
        if not isinstance(read, bool):
            read = bool(read_only_hint) or matches(name, [*(read or ()), *self.engine.config.read_tools])
        return dataclasses.replace(self, name=name, read=read)

    def for_several(self, tools: object) -> Self:
        if self.name:
            raise TypeError(
                f"{type(tools).__name__}: holds several tools, so give it a service= and no name="
            )
        return self
