"""Finds what the author of a document could have written in place of an unknown key or value."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import inspect

from faultstream.documents import shapes
from faultstream.documents.keys import folded
from faultstream.errors import printable, quoted
from faultstream.redaction import names_a_secret

_MIN_LIKENESS = 0.75
_MAX_HOMES = 3


def unknown_key(document: object, schema: object, at: str, whole: object) -> tuple[str, str] | None:
    """Return the path of the first mapping that has an unknown key, and the cause with its hints."""
    root = shapes.shape_of(schema)
    for path, value, shape in shapes.walk(document, root, at):
        if not isinstance(value, Mapping):
            continue
        record = shapes.record_for(value, shape)
        if not (isinstance(record, inspect.StructType) and record.forbid_unknown_fields):
            continue
        allowed = list(shapes.field_shapes(record))
        if unknown := [key for key in value if key not in allowed]:
            key = unknown[0]
            home = (
                _other_kinds(key, shape)
                or _homes(key, record, path)
                or _homes(key, shapes.shape_of(whole) if whole else root, "" if whole else at, but=path)
            )
            return printable(path), _cause(str(key), allowed, home, _may_be_a_secret(key, value, path))
    return None


def choices_at(document: object, schema: object, at: str, location: str) -> list[str]:
    """Return the values allowed at a location as msgspec writes it, with [...] for a key of the user's."""
    pattern = re.escape(location).replace(re.escape("[...]"), r"\.?.+")
    for path, value, shape in shapes.walk(document, shapes.shape_of(schema), at):
        if re.fullmatch(pattern, path):
            literals = [form for form in shapes.forms_of(shape) if isinstance(form, inspect.LiteralType)]
            if (choices := [each for form in literals for each in form.values]) and value not in choices:
                return list(map(str, choices))
    return []


def _cause(written: str, allowed: list[str], home: str, may_be_a_secret: bool) -> str:
    key, *value = re.split(r"[:=]", written, maxsplit=1)  # In {braces}, YAML reads `token:abc` as one key.
    by_fold = {folded(name): name for name in allowed}
    close = difflib.get_close_matches(folded(key), by_fold, n=1, cutoff=_MIN_LIKENESS)
    listing = f"the keys here are {', '.join(allowed)}" if allowed else "no key is allowed here"
    if value and (close or not may_be_a_secret):
        return f"{quoted(key)} needs a colon and a space before its value"
    if may_be_a_secret and not (home or (close and len(key.split()) == 1)):
        return f"has an unknown key; put a secret in quotes; {listing}"
    if close:
        return f'unknown key {quoted(key)}; did you mean "{by_fold[close[0]]}"?{home and " If not, "}{home}'
    return "; ".join(filter(None, (f"unknown key {quoted(key)}", home, listing)))


def _may_be_a_secret(key: object, mapping: Mapping[Any, Any], path: str) -> bool:
    """In {braces}, YAML reads the part of a password after a comma as a key with no value."""
    return "access" in path or (mapping[key] is None and any(names_a_secret(str(each)) for each in mapping))


def _other_kinds(key: object, shape: shapes.Shape) -> str:
    """Name the other records of a union that have this key."""
    tags = [tag for each in shapes.records_of(shape) if _has(each, key) and (tag := shapes.tag_of(each))]
    return f"it belongs to the {tags[0][0]} {' or '.join(str(name) for _, name in tags)}" if tags else ""


def _homes(key: object, shape: shapes.Shape, at: str, but: str | None = None) -> str:
    """Name the places in and under a shape that have this key."""
    here = but and re.sub(r"\[\d+]", "[]", but)
    found = (path for path, record in _records_under(shape, at, ()) if _has(record, key))
    homes = [path for path in dict.fromkeys(found) if path not in (but, here)]
    places = [f"under {printable(path).removesuffix('[]')}" if path else "at the top level" for path in homes]
    return f"it belongs {' or '.join(places[:_MAX_HOMES])}" if places else ""


def _has(record: shapes.Record, key: object) -> bool:
    return folded(key) in map(folded, shapes.field_shapes(record))


def _records_under(
    shape: shapes.Shape, at: str, above: tuple[type, ...]
) -> Iterator[tuple[str, shapes.Record]]:
    for form in shapes.forms_of(shape):
        if isinstance(form, inspect.CollectionType):
            yield from _records_under(form.item_type, f"{at}[]", above)
        elif isinstance(form, inspect.DictType):
            yield from _records_under(form.value_type, shapes.joined(at, "NAME"), above)
        elif isinstance(form, shapes.Record) and form.cls not in above:  # A plug-in's type may hold itself.
            yield at, form
            for name, field in shapes.field_shapes(form).items():
                yield from _records_under(field, shapes.joined(at, name), (*above, form.cls))
