"""Reads users' text, YAML and JSON files into typed records, with errors that give the location and a fix."""

import contextlib
import difflib
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import chardet
import msgspec
import yaml

from faultstream.durations import parse_duration
from faultstream.errors import InputError, printable, quoted, reading

T = TypeVar("T")

MAX_BYTES = 4 * 2**20
MAX_VALUES = 1_000_000
"""How many keys and values a document may hold once its YAML aliases are expanded."""
MAX_DEPTH = 100

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_TOO_DEEP = f"is nested too deeply, over the limit of {MAX_DEPTH} levels"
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
_SYNTAX_HINTS = {"'\\t'": "; indent with spaces", "'`'": "; remove Markdown's ``` lines"}

_JSON_HINTS = {
    **dict.fromkeys("/#", "; JSON has no comments"),
    **dict.fromkeys("'\N{LEFT DOUBLE QUOTATION MARK}", '; use straight "double quotes"'),
    "`": "; remove Markdown's ``` lines",
    "\N{NO-BREAK SPACE}": "; replace the no-break space with a plain one",
}


class Duration(float):
    """Seconds. A field of this type takes `90`, `90s` or `1m30s` in a document."""


def seconds(value: float) -> Duration:
    """Return a default for a `Duration` field. It stays a plain float, which a JSON Schema can state."""
    return cast(Duration, float(value))


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, drop a byte-order mark, and end every line in a line feed."""
    return io.TextIOWrapper(io.BytesIO(data), _encoding_of(data, "cp1252"), errors="replace").read()


def _encoding_of(data: bytes, otherwise: str) -> str:
    if data.isascii() and b"\0" not in data:  # chardet needs half a second to say so of a large export.
        return "utf-8"
    found = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=(*_UNICODE, otherwise), no_match_encoding=otherwise
    )
    if found["mime_type"] == "application/octet-stream":  # Non-UTF-8 text with control codes looks binary.
        return otherwise
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 2**20} MiB; is it the right file?")
    return decode_text(data)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a large file as UTF-8 or UTF-16. Only its start is sampled, too little to detect Windows-1252."""
    with reading(path), path.open("rb") as file:
        yield io.TextIOWrapper(file, _encoding_of(file.peek(), "utf-8"), errors="replace")


def parse_json(text: str, origin: str) -> Any:
    """Parse JSON, and refuse a repeated key. `origin` names the input in errors."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{origin}: the key {quoted(key)} is given twice in one object")
        return mapping

    if not text.strip():
        raise InputError(f"{origin}: is empty")
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
        if re.search(r"\\u[dD]", text):  # Refuse half of a surrogate pair, which no output could hold.
            json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        hint = _JSON_HINTS.get(text[error.pos : error.pos + 1], "")
        if text[: error.pos].rstrip().endswith(",") and text.startswith(("]", "}"), error.pos):
            hint = "; remove the comma before it"
        location = f"line {error.lineno}, column {error.colno}"
        raise InputError(
            f"{origin}: {location}: is not JSON: {error.msg.removesuffix(' at')}{hint}"
        ) from None
    except ValueError:
        raise InputError(f"{origin}: holds half of a Unicode character, or too long a number") from None
    except RecursionError as error:
        raise InputError(f"{origin}: is nested too deeply") from error
    return document


def load_yaml(path: Path, schema: type[T]) -> T:
    return convert(parse_yaml(read_text(path), str(path)), schema, str(path))


def parse_yaml(text: str, origin: str) -> Any:
    """Parse one document by YAML 1.1, under which `yes` is true and `1e3` is text."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # Text from web pages often has no-break spaces.
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
        if not documents:
            raise InputError(f"{origin}: is empty")
        if len(documents) > 1:
            raise InputError(f"{origin}: holds {len(documents)} YAML documents; it needs exactly one")
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        # The cause is dropped because PyYAML's error shows the line, which may hold a password.
        raise InputError(f"{origin}: {location}{_reworded(str(error.problem))}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{origin}: is not YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{origin}: {_TOO_DEEP}") from error
    return documents[0]


def convert(document: object, schema: type[T], origin: str, at: str = "") -> T:
    """Check a parsed document, or the part of one that is found `at` a path, against a msgspec type."""
    try:
        return msgspec.convert(document, schema, strict=False, dec_hook=_decode_custom)
    except msgspec.ValidationError as error:
        # msgspec gives the cause and location only as text. A test fails if its wording changes.
        cause, _, location = printable(str(error)).partition(" - at `$")
        location = (at + location).strip(".`")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
            cause = _unknown_key(unknown[1], schema, location)
        elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
            cause = f'the key "{missing[1]}" is missing'
        elif wrong := re.fullmatch(r"Invalid (?:enum )?value (.*)", cause):
            choices = _choices_for(schema, location.rpartition(".")[2].partition("[")[0])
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


class _Loader(yaml.SafeLoader):
    """A loader that refuses what PyYAML would silently misread: repeated keys, and base 8 or 60."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_size(node)  # The size is checked first, because building a merge key copies its target.
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as error:  # PyYAML lets these escape on a bad value.
            raise _yaml_error(
                node, f"is not a valid {node.tag.rpartition(':')[2]}; put it in quotes"
            ) from error
        if type(value) is int and re.fullmatch(r"[-+]?0\d+", node.value) and value != int(node.value):
            raise _yaml_error(
                node, "YAML reads this as octal; leave out the leading zero, or put it in quotes"
            )
        if type(value) in (int, float) and ":" in node.value:
            raise _yaml_error(
                node, "YAML reads this in base 60; write a duration like 1m30s, or put it in quotes"
            )
        if isinstance(value, str):  # A program that writes JSON escapes an emoji as two surrogates.
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _yaml_error(key, f'"{key.value}" is given twice')
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _reworded(problem: str) -> str:
    # PyYAML's message would repeat the value, which may be a password that begins with * or !.
    if problem.startswith("found undefined alias"):
        return "YAML reads * as an alias, and no anchor has this name; put text in quotes"
    if problem.startswith(("could not determine a constructor", "found undefined tag handle")):
        return "YAML reads this as a tag; put text in quotes"
    return problem + next((hint for sign, hint in _SYNTAX_HINTS.items() if sign in problem), "")


def _unknown_key(written: str, schema: type[Any], location: str) -> str:
    # In {braces}, YAML reads `token:abc` as a key, and likewise the part of a password after a comma.
    key, *value = re.split(r"[:=]", written, maxsplit=1)
    if value:
        return f'"{key}" needs a colon and a space before its value'
    others = sorted(dict(_properties(schema)).keys() - {key})
    if close := difflib.get_close_matches(
        key.lower(), others, n=1, cutoff=0.75 if "access" in location else 0.6
    ):
        return f'unknown key "{key}"; did you mean "{close[0]}"?'
    return "has an unknown key; put a secret in quotes" if "access" in location else f'unknown key "{key}"'


def _yaml_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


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


def _check_size(root: yaml.Node) -> None:
    level, values = [root], 0
    for _ in range(MAX_DEPTH + 1):
        children = (child for node in level for child in _children(node))
        level = list(itertools.islice(children, MAX_VALUES + 1))
        values += len(level)
        if values > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"expands to more than the limit of {MAX_VALUES:,} values")
        if not level:
            return
    raise yaml.MarkedYAMLError(problem=_TOO_DEEP)


def _children(node: yaml.Node) -> Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return itertools.chain.from_iterable(node.value)
    return node.value if isinstance(node, yaml.SequenceNode) else ()


def _decode_custom(kind: type[Any], value: Any) -> Duration:
    if kind is Duration:
        return Duration(parse_duration(value))
    raise NotImplementedError(kind)


def _properties(schema: type[Any]) -> Iterator[tuple[str, Any]]:
    for definition in json_schema(schema).get("$defs", {}).values():
        yield from definition.get("properties", {}).items()


def _choices_for(schema: type[Any], key: str) -> list[str]:
    forms = [
        form for name, value in _properties(schema) if name == key for form in value.get("anyOf", [value])
    ]
    return list(dict.fromkeys(str(choice) for form in forms for choice in form.get("enum", ())))
