"""Edits to what a tool returns, which is often JSON inside text."""

import functools
import json
from typing import Any

from faultstream.agent.edits import BARE_FIELD, Edit

Json = dict[str, Any]


def edit_value(value: Any, edit: Edit) -> tuple[Any, list[str]]:
    """Edit a value. Text that holds JSON is edited as that JSON, and stays text.

    >>> edit_value('{"n": 1}', lambda document: ({"n": 2}, ["/n"]))
    ('{"n": 2}', ['/n'])
    """
    if not isinstance(value, str):
        return edit(value)
    document, changed = edit(_parsed(value))
    if not changed:
        return value, []
    if isinstance(document, str) and _parsed(value) is value:
        return document, changed
    return json.dumps(document, ensure_ascii=False, indent=2 if "\n" in value.strip() else None), changed


def edit_mcp_result(result: Json, edit: Edit) -> tuple[Json, list[str]]:
    """Edit the text blocks and the structured content alike."""
    edited, changed = dict(result), []
    blocks = result.get("content")
    texts = {
        index: block["text"]
        for index, block in enumerate(blocks if isinstance(blocks, list) else ())
        if isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
    }
    if (structured := result.get("structuredContent")) is not None:
        # A server boxes a value that is no object under this key, and leaves the box out of the text.
        boxed = isinstance(structured, dict) and structured.keys() == {BARE_FIELD}
        if boxed and structured not in map(_parsed, texts.values()):
            value, pointers = edit_value(structured[BARE_FIELD], edit)
            edited["structuredContent"], place = {BARE_FIELD: value}, f"/structuredContent/{BARE_FIELD}"
        else:
            (edited["structuredContent"], pointers), place = edit(structured), "/structuredContent"
        changed += [place + pointer for pointer in pointers]
    if texts:
        edited["content"] = list(result["content"])
    for index, text in texts.items():
        text, pointers = edit_value(text, functools.partial(_edit_as_structured, edit, structured, index))
        edited["content"][index] = {**result["content"][index], "text": text}
        changed += [f"/content/{index}/text{pointer}" for pointer in pointers]
    return edited, changed


def _edit_as_structured(edit: Edit, structured: Any, index: int, document: Any) -> tuple[Any, list[str]]:
    """A text block may say 200 where the structured content says 200.0, and the two must go wrong alike."""
    value = structured.get(BARE_FIELD) if isinstance(structured, dict) else structured
    item = value[index] if isinstance(value, list) and index < len(value) else None
    return edit(next((twin for twin in (structured, value, item) if twin == document), document))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
