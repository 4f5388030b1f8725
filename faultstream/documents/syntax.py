"""Parses YAML and JSON, and refuses what their parsers would misread in silence."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import yaml

from faultstream.errors import InputError, quoted

MAX_VALUES = 1_000_000
"""How many keys and values a document may hold once its YAML aliases are expanded."""
MAX_DEPTH = 100

_TOO_DEEP = f"is nested too deeply, over the limit of {MAX_DEPTH} levels"
_SYNTAX_HINTS = {"'\\t'": "; indent with spaces", "'`'": "; remove Markdown's ``` lines"}

_JSON_HINTS = {
    **dict.fromkeys("/#", "; JSON has no comments"),
    **dict.fromkeys("'\N{LEFT DOUBLE QUOTATION MARK}", '; use straight "double quotes"'),
    "`": "; remove Markdown's ``` lines",
    "\N{NO-BREAK SPACE}": "; replace the no-break space with a plain one",
}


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


def _yaml_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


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
