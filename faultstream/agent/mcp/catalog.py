"""Learns an MCP server's tools from its listings, and describes the calls to them."""

import json
from dataclasses import dataclass, field

import msgspec

from faultstream.agent.calls import Call, Receiver, matches, tool_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.mcp.messages import RpcMessage, as_object
from faultstream.agent.rules.messages import Delay, Drop
from faultstream.agent.rules.tools import CorruptedConfidence, SchemaDrift, SilentlyWrongValues

_CHANGES_SHAPE = (SchemaDrift, Drop, Delay)
_CHANGES_VALUES = (SilentlyWrongValues, CorruptedConfidence)
_LIMITS_A_VALUE = frozenset(
    {"const", "enum", "multipleOf", "pattern", "uniqueItems", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)


@dataclass
class Catalog:
    """One server's tools, as one sender calls them."""

    engine: FaultEngine
    service: str
    sender: str = ""
    to: Receiver = "tool"
    read_only: dict[str, bool] = field(default_factory=dict)
    """The server's hints. Its sessions share them, because a client may list in one and call in another."""

    @property
    def may_edit_listings(self) -> bool:
        return any(isinstance(rule, _CHANGES_SHAPE + _CHANGES_VALUES) for rule in self.engine.rules)

    def describe(self, request: RpcMessage) -> Call:
        return self._call(request.params["name"], request.params.get("arguments") or {})

    def learn(self, listing: RpcMessage) -> RpcMessage:
        """Note which tools are read-only, and drop any output schema that a rule's result could break.

        A client checks results against that schema, and would raise before the agent saw the fault.
        """
        tools, changed = listing.result.get("tools"), False
        for tool in map(as_object, tools if isinstance(tools, list) else ()):
            name = str(tool.get("name"))
            self.read_only[name] = as_object(tool.get("annotations")).get("readOnlyHint") is True
            if "outputSchema" in tool and self._can_break(self._call(name, {}), tool["outputSchema"]):
                del tool["outputSchema"]
                changed = True
        return RpcMessage.of(listing.fields) if changed else listing

    def _call(self, name: str, arguments: object) -> Call:
        name = name.encode(errors="replace").decode()
        read = self.read_only.get(name) or matches(name, self.engine.config.read_tools)
        try:
            canonical = msgspec.json.encode(arguments, order="sorted")
        except UnicodeEncodeError:  # A client in JavaScript may cut a text in the middle of a character.
            canonical = json.dumps(arguments, sort_keys=True).encode()
        return tool_call(self.service, name, canonical, read=read, sender=self.sender, to=self.to)

    def _can_break(self, call: Call, schema: object) -> bool:
        breaking = _CHANGES_SHAPE + _CHANGES_VALUES if _limits_values(schema) else _CHANGES_SHAPE
        return any(isinstance(rule, breaking) and rule.can_reach(call) for rule in self.engine.rules)


def _limits_values(schema: object) -> bool:
    parts = [schema]
    while parts:
        if isinstance(part := parts.pop(), dict):
            if not _LIMITS_A_VALUE.isdisjoint(part):
                return True
            parts += part.values()
        elif isinstance(part, list):
            parts += part
    return False
