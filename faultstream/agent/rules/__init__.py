"""The rules of faults.json. `base` has the keys that they share, and the other modules a class per type."""

from typing import get_args

from faultstream.agent.rules import messages, model, tools

Rule = (
    tools.Timeout
    | tools.RateLimit
    | tools.SchemaDrift
    | tools.StaleData
    | tools.SilentlyWrongValues
    | tools.CorruptedConfidence
    | tools.PartialWrite
    | tools.Unreachable
    | tools.Slow
    | tools.Hang
    | messages.Drop
    | messages.Delay
    | messages.Duplicate
    | messages.DeadPeer
    | messages.CorruptedMessage
    | model.Overloaded
    | model.ContextOverflow
    | model.StreamCut
    | model.StreamStall
    | model.TruncatedReply
    | model.MalformedToolCall
)

RULE_TYPES: dict[str, type[Rule]] = {rule.__struct_config__.tag: rule for rule in get_args(Rule)}
