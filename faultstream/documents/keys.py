"""Matches records' keys and keywords in any letter case, and leaves the user's own as they are written."""

from collections.abc import Collection, Mapping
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
    if isinstance(value, str):
        return _match(value, shapes.keywords_of(shape))
    if not isinstance(value, Mapping | list | tuple) or shape == shapes.ANYTHING:
        return value
    if not isinstance(value, Mapping):
        item = shapes.item_shape(shape)
        return [_respelled(each, item, origin, f"{at}[{index}]") for index, each in enumerate(value)]
    # The tag comes first, since it decides which other keys there are.
    mapping = _with_fields(value, shapes.tag_shapes(shape), shapes.ANYTHING, origin, at)
    record = shapes.record_for(mapping, shape)
    return _with_fields(
        mapping, shapes.field_shapes(record) if record else {}, shapes.value_shape(shape), origin, at
    )


def _with_fields(
    mapping: Mapping[Any, Any], fields: Mapping[str, shapes.Shape], other: shapes.Shape, origin: str, at: str
) -> dict[Any, Any]:
    """Respell the keys that are among `fields`, and all values. Other keys hold the shape `other`."""
    written_as: dict[Any, Any] = {}
    for key in mapping:
        if (name := _match(key, fields)) in written_as:
            cause = f"{quoted(str(written_as[name]))} and {quoted(str(key))} are the same key; keep one"
            raise InputError(": ".join(filter(None, (origin, printable(at), cause))))
        written_as[name] = key
    return {
        name: _respelled(mapping[key], fields.get(name, other), origin, shapes.joined(at, name))
        for name, key in written_as.items()
    }


def _match(written: object, names: Collection[str]) -> Any:
    """Return the one name that is spelled like this, or else what was written."""
    matches = [] if written in names else [name for name in names if folded(name) == folded(written)]
    return matches[0] if len(matches) == 1 else written
