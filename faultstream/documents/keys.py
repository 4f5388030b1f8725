"""Matches the keys of records in any letter case, and leaves the user's own keys as they are written."""

from collections.abc import Iterable, Mapping
from typing import Any

from faultstream.documents import shapes
from faultstream.errors import InputError, printable, quoted

_SEPARATORS = str.maketrans("", "", "_- ")


def folded(key: object) -> str:
    """Return what all spellings of a key have in common.

    >>> {folded(key) for key in ("token_file", "TOKEN_FILE", "tokenFile", "token-file", "Token file")}
    {'tokenfile'}
    """
    return str(key).lower().translate(_SEPARATORS)


def respelled(document: object, schema: object, origin: str, at: str = "") -> Any:
    """Return a document with its records' keys as a msgspec type spells them. It need not be valid or whole.

    >>> from msgspec import defstruct
    >>> Load = defstruct("Load", [("read_delay", int), ("env", dict[str, str])])
    >>> respelled({"ReadDelay": 5, "ENV": {"Path": "/bin"}, "Other": 1}, Load, "load.yaml")
    {'read_delay': 5, 'env': {'Path': '/bin'}, 'Other': 1}
    """
    return _respelled(document, shapes.shape_of(schema), origin, at)


def _respelled(value: object, shape: shapes.Shape, origin: str, at: str) -> Any:
    if not isinstance(value, Mapping | list | tuple) or shape == shapes.ANYTHING:
        return value
    if not isinstance(value, Mapping):
        item = shapes.item_shape(shape)
        return [_respelled(each, item, origin, f"{at}[{index}]") for index, each in enumerate(value)]
    mapping = _renamed(value, shapes.tag_shapes(shape), origin, at)  # The tag decides which keys there are.
    record = shapes.record_for(mapping, shape)
    own, other = shapes.field_shapes(record) if record else {}, shapes.value_shape(shape)
    return {
        key: _respelled(each, own.get(key, other), origin, shapes.joined(at, key))
        for key, each in _renamed(mapping, own, origin, at).items()
    }


def _renamed(mapping: Mapping[Any, Any], names: Iterable[str], origin: str, at: str) -> Mapping[Any, Any]:
    if mapping.keys() <= (known := set(names)) or not known:
        return mapping
    written_as: dict[Any, Any] = {}
    for key in mapping:
        matches = [name for name in known if folded(name) == folded(key)]
        name = matches[0] if len(matches) == 1 else key
        if name in written_as:
            cause = f"{quoted(str(written_as[name]))} and {quoted(str(key))} are the same key; keep one"
            raise InputError(": ".join(filter(None, (origin, printable(at), cause))))
        written_as[name] = key
    return {name: mapping[key] for name, key in written_as.items()}
