"""Checks a parsed document against a msgspec type, and words msgspec's errors for the document's author."""

import re
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from faultstream.documents.hints import choices_at, unknown_key
from faultstream.documents.keys import respelled
from faultstream.documents.syntax import parse_yaml
from faultstream.documents.text import read_text
from faultstream.durations import parse_duration
from faultstream.errors import InputError, printable

T = TypeVar("T")

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "date": "a date",
    "datetime": "a date",
}


class Duration(float):
    """Seconds. A field of this type takes `90`, `90s` or `1m30s` in a document."""


def seconds(value: float) -> Duration:
    """Return a default for a `Duration` field. It stays a plain float, which a JSON Schema can state."""
    return cast(Duration, float(value))


def load_yaml(path: Path, schema: type[T]) -> T:
    return convert(parse_yaml(read_text(path), str(path)), schema, str(path))


def convert(document: object, schema: type[T], origin: str, at: str = "", *, whole: object = None) -> T:
    """Check a parsed document, or the part of one that is found `at` a path, against a msgspec type.

    `whole` is the type of the file around such a part. It lets an error say where a misplaced key belongs.
    """
    document = respelled(document, schema, origin, at)
    try:
        return msgspec.convert(document, schema, strict=False, dec_hook=_decode_custom)
    except msgspec.ValidationError as error:
        # msgspec gives the cause and location only as text. A test fails if its wording changes.
        cause, _, location = printable(str(error)).partition(" - at `$")
        location = (at + location).strip(".`")
        if cause.startswith("Object contains unknown field"):
            location, cause = unknown_key(document, schema, at, whole) or (location, "has an unknown key")
        elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
            cause = f'the key "{missing[1]}" is missing'
        elif wrong := re.fullmatch(r"Invalid (?:enum )?value (.*)", cause):
            choices = choices_at(document, schema, at, location)
            cause = f"{wrong[1]} is unknown" + (f"; choose from {', '.join(choices)}" if choices else "")
        elif key := re.fullmatch(r"Expected `str`.* - at `key` in `\$(.*)`", cause):
            location = (at + key[1]).strip(".")
            cause = "YAML does not read one of the keys as text; put a key like 8080 or no in quotes"
        elif mismatch := re.fullmatch(r"Expected `([\w |]+)`, got `(\w+)`", cause):
            cause = _type_mismatch(mismatch[1].split(" | "), mismatch[2])
        raise InputError(": ".join(filter(None, (origin, location, cause)))) from error


def json_schema(schema: type[Any]) -> dict[str, Any]:
    """Return a msgspec type's JSON Schema, in which a `Duration` is text or a number."""
    return msgspec.json.schema(schema, schema_hook=lambda _: {"type": ["string", "number"]})


def _type_mismatch(wanted: list[str], found: str) -> str:
    needs = "needs " + " or ".join(_TYPE_WORDS.get(name, name) for name in wanted if name != "null")
    if found == "null":
        return f"{needs}, and has no value"
    hint = ""
    if "str" in wanted and found not in ("array", "object"):
        hint = "; put it in quotes"
    elif found == "str" and {"int", "float"} & set(wanted):
        hint = "; write it with no unit, % or comma"
    elif "array" in wanted and found != "object":
        hint = "; put it in [brackets]"
    return f"{needs}, not {_TYPE_WORDS.get(found, found)}{hint}"


def _decode_custom(kind: type[Any], value: Any) -> Duration:
    if kind is Duration:
        return Duration(parse_duration(value))
    raise NotImplementedError(kind)
