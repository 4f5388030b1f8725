"""Edits copies of an agent's tool arguments and results, for the faults that corrupt data.

The data may be parsed JSON, Python records, or JSON inside text. An edit also returns JSON pointers to its
changes, for the log. A field's true value always maps to the same wrong one, so that repeated reads agree.
"""

import copy
import dataclasses
import functools
import json
import math
import random
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from faultstream.agent.calls import Change, matches
from faultstream.agent.rules.tools import ConfidenceParams, WrongValuesParams

Json = dict[str, Any]
BARE_FIELD = "result"
"""The field name by which a rule selects a value that has no key, such as a result that is just a number."""

Alter = Callable[[str, Any], Any]
Edit = Callable[[Any], tuple[Any, list[Change]]]
"""A function that takes a document, and returns the edited copy and each change."""
Number = int | float | Decimal


def is_identifier(field: str) -> bool:
    return field.lower() == "id" or field.endswith(("_id", "_ids", "Id", "Ids"))


def alter_values(document: Any, alter: Alter) -> tuple[Any, list[Change]]:
    """Replace each scalar with `alter(field, value)`, where the field is the nearest key above it.

    >>> alter_values({"a/b": [1, 2], "c": 3}, lambda field, value: value if field == "c" else -value)[0]
    {'a/b': [-1, -2], 'c': 3}
    """
    return _rewrite(document, alter, {})


def rename_keys(document: Any, names: Mapping[str, str]) -> tuple[Any, list[Change]]:
    """Rename keys at any depth, but never overwrite one. By default, rename the first key that is not an id.

    >>> rename_keys([{"id": 1, "qty": 2}], {})[0]
    [{'id': 1, 'qty_v2': 2}]
    """
    if not names:
        first = next((key for key in _keys(document) if not is_identifier(key)), None)
        names = {first: f"{first}_v2"} if first is not None else {}
    return _rewrite(document, lambda field, value: value, names)


def _rewrite(document: Any, alter: Alter, names: Mapping[str, str]) -> tuple[Any, list[Change]]:
    """Alter scalars and rename keys. A container whose contents do not change is not copied."""
    changed: list[Change] = []

    def visit(node: Any, field: str, pointer: str) -> Any:
        if (members := _members(node)) is None:
            new = alter(field, node)
            if new is not node:
                changed.append(Change(pointer, str(node), str(new)))
            return new
        before = len(changed)
        visited: dict[Any, Any] = {}
        for key, value in members.items():
            name = names.get(key, key)
            if name in members or name in visited:
                name = key
            else:
                changed.append(Change(_subpointer(pointer, key), key, name))
            visited[name] = visit(value, key if isinstance(key, str) else field, _subpointer(pointer, key))
        if len(changed) == before:
            return node
        return _rebuilt(node, visited) if visited.keys() == members.keys() else visited

    return visit(document, BARE_FIELD, ""), changed


def halve_batch(document: Any, fields: Sequence[str]) -> tuple[Any, list[Change]]:
    """Halve the first list that has two or more items. If `fields` is given, the list's key must match one.

    >>> halve_batch({"tags": ["a", "b"], "rows": [1, 2, 3]}, ["rows"])[0]
    {'tags': ['a', 'b'], 'rows': [1]}
    """

    def visit(node: Any, field: str, pointer: str) -> tuple[Any, list[Change]]:
        members = _members(node) or {}
        if type(node) in (list, tuple) and len(node) >= 2 and (not fields or matches(field, fields)):
            return node[: len(node) // 2], [Change(pointer, f"{len(node)} items", f"{len(node) // 2}")]
        for key, value in members.items():
            cut, changed = visit(value, str(key), _subpointer(pointer, key))
            if changed:
                return _rebuilt(node, {**members, key: cut}), changed
        return node, []

    return visit(document, "", "")


def _members(node: Any) -> Mapping[Any, Any] | None:
    """Return a container's contents by key or index, or None if the node is not a container."""
    if isinstance(node, dict):
        return node
    if isinstance(node, list | tuple):
        return dict(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if hasattr(type(node), "model_fields"):  # A Pydantic model.
        return {name: getattr(node, name) for name in type(node).model_fields}
    return None


def _rebuilt(node: Any, members: Mapping[Any, Any]) -> Any:
    """Return a container of the same type and keys, with other values."""
    if isinstance(node, list | tuple):
        return getattr(node, "_make", type(node))(members.values())
    copied = copy.copy(node)
    for key, value in members.items():
        if isinstance(copied, dict):
            copied[key] = value
        else:
            object.__setattr__(copied, key, value)  # The record may be frozen.
    return copied


def _keys(node: Any) -> Iterator[str]:
    for key, value in (_members(node) or {}).items():
        if isinstance(key, str):
            yield key
        yield from _keys(value)


def _subpointer(pointer: str, key: object) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


def edit_value(value: Any, edit: Edit) -> tuple[Any, list[Change]]:
    """Edit a value. Text that holds JSON is edited as that JSON, and stays text.

    >>> edit_value('{"n": 1}', lambda document: ({"n": 2}, [Change("/n")]))[0]
    '{"n": 2}'
    """
    if not isinstance(value, str):
        return edit(value)
    document, changed = edit(_json_or_text(value))
    if not changed:
        return value, []
    if isinstance(document, str) and _json_or_text(value) is value:
        return document, changed
    return json.dumps(document, ensure_ascii=False, indent=2 if "\n" in value.strip() else None), changed


def edit_mcp_result(result: Json, edit: Edit) -> tuple[Json, list[Change]]:
    """Make the same edit to an MCP result's text blocks and to its structured content."""
    edited, changed = dict(result), []
    blocks = result.get("content")
    texts = {
        index: block["text"]
        for index, block in enumerate(blocks if isinstance(blocks, list) else ())
        if isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
    }
    if (structured := result.get("structuredContent")) is not None:
        # An MCP server wraps a non-object value as {"result": value} here, but not in the text blocks.
        is_wrapped = isinstance(structured, dict) and structured.keys() == {BARE_FIELD}
        if is_wrapped and structured not in map(_json_or_text, texts.values()):
            value, pointers = edit_value(structured[BARE_FIELD], edit)
            edited["structuredContent"], prefix = {BARE_FIELD: value}, f"/structuredContent/{BARE_FIELD}"
        else:
            (edited["structuredContent"], pointers), prefix = edit(structured), "/structuredContent"
        changed += _under(prefix, pointers)
    if texts:
        edited["content"] = list(result["content"])
    for index, text in texts.items():
        text, pointers = edit_value(text, functools.partial(_edit_as_structured, edit, structured, index))
        edited["content"][index] = {**result["content"][index], "text": text}
        changed += _under(f"/content/{index}/text", pointers)
    return edited, changed


def differences(current: Any, older: Any) -> list[Change]:
    """Say how an older reply differs from the current one."""
    return [] if current == older else [Change("")]


def _under(prefix: str, changes: list[Change]) -> list[Change]:
    return [Change(prefix + change.pointer, change.before, change.after) for change in changes]


def _edit_as_structured(edit: Edit, structured: Any, index: int, document: Any) -> tuple[Any, list[Change]]:
    """Edit a text block as its structured equivalent, so that 200 and 200.0 get the same wrong value."""
    value = structured.get(BARE_FIELD) if isinstance(structured, dict) else structured
    item = value[index] if isinstance(value, list) and index < len(value) else None
    return edit(next((part for part in (structured, value, item) if part == document), document))


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def wrong_value(params: WrongValuesParams, seed: str, field: str, value: Any) -> Any:
    """Return a wrong value of the same type, or the value itself if the rule does not select the field.

    >>> [wrong_value(WrongValuesParams(), "seed", field, 0) for field in ("order_id", "qty")]
    [0, 1]
    """
    by_default = _is_number(value) and not is_identifier(field)
    if not (matches(field, params.fields) if params.fields else by_default):
        return value
    if isinstance(value, bool):
        return not value
    if _is_number(value):
        rng = _seeded_rng(seed, field, value)
        return _absurd(value, rng) if params.mode == "garble" else _nudged(value, params.magnitude, rng)
    if type(value) is str:
        rng = _seeded_rng(seed, field, value)
        return _scrambled(value, rng) if params.mode == "garble" else _mistyped(value, rng)
    return value


def wrong_confidence(params: ConfidenceParams, seed: str, field: str, value: Any) -> Any:
    """Distort a confidence within its range. Values up to 1 are fractions, and larger ones are percentages.

    >>> halfway = ConfidenceParams(magnitude=0.5)
    >>> [wrong_confidence(halfway, "seed", "confidence", score) for score in (0.6, 60, 250)]
    [0.8, 80, 250]
    """
    if not (_is_number(value) and 0 <= value <= 100 and matches(field, params.fields)):
        return value
    score, top = float(value), 1 if value <= 1 else 100
    goals = {"inflate": top, "deflate": 0, "invert": top - score}
    goal = goals[params.mode] if params.mode in goals else top * _seeded_rng(seed, field, value).random()
    moved = score + params.magnitude * (goal - score)
    # JSON often writes 1.0 as 1, so an integer 0 or 1 may become a float. An integer percentage stays whole.
    is_fraction = top == 1 and isinstance(value, int)
    new = round(moved, 4) if is_fraction else _cast_like(value, moved, max(4, _decimal_places(value)))
    return value if new == value else new


def _nudged(value: Number, magnitude: float, rng: random.Random) -> Number:
    sign, decimals = rng.choice((-1, 1)), _decimal_places(value)
    exact = Decimal(str(value))
    step = abs(exact) * Decimal(rng.uniform(magnitude / 2, magnitude))
    if value == 0:
        return type(value)(1)  # Zero becomes 1, because a negative count or amount would look implausible.
    new = _cast_like(value, exact + sign * max(step, Decimal(10) ** -decimals), decimals)
    return new if new != value and _is_number(new) else _cast_like(value, exact / 2, decimals)


def _absurd(value: Number, rng: random.Random) -> Number:
    return type(value)(rng.randrange(10**8, 10**9) * (-1 if value >= 0 else 1))


def _mistyped(text: str, rng: random.Random) -> str:
    """Replace a digit with a digit or a letter with a letter, so that a date or amount keeps its format."""
    indexes = [index for index, character in enumerate(text) if character.isalnum()]
    if not indexes:
        return text + rng.choice(string.ascii_lowercase)
    index = rng.choice(indexes)
    old = text[index]
    letters = string.ascii_uppercase if old.isupper() else string.ascii_lowercase
    new = rng.choice((string.digits if old.isdigit() else letters).replace(old, ""))
    return text[:index] + new + text[index + 1 :]


def _scrambled(text: str, rng: random.Random) -> str:
    return "".join(rng.choices("#%&?@~^$", k=min(len(text), 40) + 3))


def _cast_like(original: Number, new: float | Decimal, decimals: int) -> Number:
    """Give a number the original's type and precision, so that extra decimals do not reveal the fault."""
    if isinstance(original, int):
        return round(new)
    return type(original)(f"{new:.{decimals}f}")


def _decimal_places(value: Number) -> int:
    return 0 if isinstance(value, int) else max(2, -int(Decimal(str(value)).as_tuple().exponent))


def _is_number(value: object) -> bool:
    return type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value))


def _seeded_rng(seed: str, field: str, value: object) -> random.Random:
    return random.Random(f"{seed}:{field}:{value}".encode(errors="replace"))
