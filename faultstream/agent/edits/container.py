"""Defines `Container`, the one interface to every kind of value that holds other values."""

import re
from collections.abc import Mapping
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Container:
    """Lists the members of a value that a model can read, and makes copies of it with other members.

    A method may run the user's code and raise anything. The caller then leaves the value as it is.
    """

    __slots__ = ("members", "value")

    may_hide = False
    """Whether the value has its own way to become text, so that a change to a member may not show."""
    is_transparent = False
    """Whether the model sees the members without keys, as with JSON inside text."""

    def __init__(self, value: Any, members: Mapping[Any, Any]) -> None:
        self.value, self.members = value, members

    def name(self, key: Any) -> str | None:
        """Return the name under which the model reads a member, or None if it has only a position."""
        return key if isinstance(key, str) else None

    def replaced(self, values: Mapping[Any, Any]) -> Any:
        """Return a copy of the same type, in which some members have other values."""
        raise NotImplementedError

    def reshaped(self, values: Mapping[Any, Any], names: Mapping[Any, str]) -> Any:
        """Return a copy in which members may also have other names and types. A record becomes a dict."""
        return self.replaced(values)

    def texts(self, value: Any, *, nested: bool) -> list[str]:
        """Return each text that a framework may make of the value or of a copy of it."""
        return [without_addresses(repr(value) if nested else str(value))]


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)
