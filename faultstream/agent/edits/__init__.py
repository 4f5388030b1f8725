"""Edits copies of an agent's tool arguments and results, for the faults that corrupt data.

An edit changes what a model would read and act on, or it changes nothing and reports no change. It takes any
value: parsed JSON, text, Python objects, or a framework's or a protocol's envelope around one of them.

    reply --parts--> a tree of what the model reads --an edit--> a revision --> the edited copy

The edits are `wrong`, `confidences`, `words`, `drift` and `batches`, and `stale` compares two trees.
`containers` and `records` open values, and `envelopes` finds the payload in them. `names`, `roles` and `rows`
tell data from bookkeeping, and `prose` with `context` does that for the numbers in a text.
"""

from collections.abc import Callable
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.batches import halve_batch
from faultstream.agent.edits.confidences import wrong_confidences
from faultstream.agent.edits.drift import rename_keys
from faultstream.agent.edits.stale import differences, with_older_payload
from faultstream.agent.edits.words import wrong_words
from faultstream.agent.edits.wrong import wrong_values

__all__ = [
    "Edit",
    "Json",
    "differences",
    "edit_mcp_result",
    "edit_value",
    "halve_batch",
    "rename_keys",
    "with_older_payload",
    "wrong_confidences",
    "wrong_values",
    "wrong_words",
]

Json = dict[str, Any]
Edit = Callable[[Any], tuple[Any, list[Change]]]
"""A function that takes a document, and returns the edited copy and each change."""


def edit_value(value: Any, edit: Edit) -> tuple[Any, list[Change]]:
    """Edit a reply. If nothing changes, the reply itself is returned."""
    edited, changes = edit(value)
    return (edited, changes) if changes else (value, [])


def edit_mcp_result(result: Json, edit: Edit) -> tuple[Json, list[Change]]:
    """Edit the result of an MCP tool, even if it has keys that the protocol does not define."""
    payload = {key: result[key] for key in ("content", "structuredContent") if key in result}
    edited, changes = edit_value({"structuredContent": None} | payload, edit)
    return result | {key: edited[key] for key in payload}, changes
