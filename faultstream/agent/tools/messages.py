"""Edits and copies a message that one agent sends to another as a function's argument."""

import copy
import enum
from collections.abc import Iterable
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, edit_value

_CONTAINER_PARAMETERS = ("item", "object", "args[0]")
"""What a queue, a list and a deque call a message. To `edits`, a field named `item` is an identifier."""


def edit_message(name: str, message: Any, edit: Edit) -> tuple[Any, list[Change]]:
    """Edit a sender's only argument, which is the message itself even if it is of a plain class."""
    name = "message" if name in _CONTAINER_PARAMETERS else name
    is_other = isinstance(message, Iterable | enum.Enum) or callable(message)
    is_plain = hasattr(message, "__dict__") and not (is_other or _is_record(message))
    edited, changes = edit_value({name: public_attributes(message) if is_plain else message}, edit)
    if not (is_plain and changes):
        return edited[name], changes
    copied = copy.copy(message)
    vars(copied).update(edited[name])
    return copied, changes


def _is_record(value: object) -> bool:
    return hasattr(type(value), "model_fields") or hasattr(type(value), "__dataclass_fields__")


def public_attributes(value: object) -> dict[str, Any]:
    return {name: each for name, each in getattr(value, "__dict__", {}).items() if not name.startswith("_")}


def copy_of(value: Any) -> Any:
    """Copy containers and records, but not a queue or a future by which a message asks for its reply."""
    if type(value) in (list, set):
        return type(value)(map(copy_of, value))
    if type(value) is dict:
        return {key: copy_of(each) for key, each in value.items()}
    if _is_record(value):
        copied = copy.copy(value)
        getattr(copied, "__dict__", {}).update(copy_of(getattr(value, "__dict__", {})))
        return copied
    return value
