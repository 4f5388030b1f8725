"""Finds JSON inside text, and writes an edited document back with every other character as it was."""

import itertools
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

_START = re.compile(r'\A[\s\ufeff]*+(?=["\[{])|(?=\{\s{0,80}")|(?=\[\s{0,80}\{)')
_GAP = re.compile(r"[\s,:]*")
_PLAIN = re.compile(r'[\s,:]*+(?:"[^"\\]*+"|[\w.+-]++)')
"""A value that is passed faster by this than by the parser."""
_MAX_FAILURES = 20
"""A failed attempt may read all of the text, so their number is limited."""


class Embedded(NamedTuple):
    start: int
    end: int
    document: Any


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_without_duplicates, strict=False)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_SKIPPER = json.JSONDecoder(strict=False)


def find_json(text: str) -> Iterator[Embedded]:
    """Yield the text's JSON objects and arrays of objects, or the array or string that is the whole text.

    >>> [found.document for found in find_json('Found {"a": 1.50} and [2]')]
    [{'a': Decimal('1.50')}]
    """
    position = failures = 0
    while failures < _MAX_FAILURES and (found := _START.search(text, position)):
        start = found.end()
        try:
            document, end = _DECODER.raw_decode(text, start)
        except (ValueError, ArithmeticError, RecursionError):
            position, failures = start + 1, failures + 1
            continue
        of_objects = isinstance(document, dict) or (isinstance(document, list) and "{" in text[start:end])
        if of_objects or not text[end:].strip():
            yield Embedded(start, end, document)
        position = end


def rewrite_json(text: str, old: Any, new: Any) -> str:
    """Turn the text of `old` into that of `new`, writing only the values and keys that are others.

    >>> rewrite_json('{ "a":1.50,  "b": [1, 2] }', {"a": 1.5, "b": [1, 2]}, {"c": 1.5, "b": [3]})
    '{ "c":1.50,  "b": [3] }'
    """
    pieces: list[str] = []
    copied, escapes = 0, text.isascii()

    def replace(start: int, end: int, replacement: str) -> None:
        nonlocal copied
        pieces.extend((text[copied:start], replacement))
        copied = end

    def skip_gap(position: int) -> int:
        gap = _GAP.match(text, position)
        return gap.end() if gap else position

    def visit(start: int, old: Any, new: Any) -> int:
        """Rewrite the value that begins at `start`, and return where it ends."""
        if new is old or not _has_room(old, new):
            end: int = _SKIPPER.raw_decode(text, start)[1]
            if new is not old:
                replace(start, end, _dumped(new, escapes=escapes))
            return end
        position = start + 1
        for old_item, new_item in zip(_items(old), _items(new), strict=False):
            if new_item is old_item and (plain := _PLAIN.match(text, position)):
                position = plain.end()
            else:
                position = visit(skip_gap(position), old_item, new_item)
        if len(new) < len(old):
            last_kept = position
            for item in old[len(new) :]:
                position = visit(skip_gap(position), item, item)
            replace(last_kept, position, "")
        return skip_gap(position) + 1

    visit(0, old, new)
    return "".join(pieces) + text[copied:]


def _has_room(old: Any, new: Any) -> bool:
    """Whether each member of `new` can be written over one of `old`."""
    if isinstance(old, dict):
        return isinstance(new, dict) and len(new) == len(old)
    return isinstance(old, list) and isinstance(new, list) and len(new) <= len(old)


def _dumped(value: Any, *, escapes: bool) -> str:
    if isinstance(value, dict | list):  # Python's own encoder cannot write a Decimal as a number.
        return msgspec.json.format(_ENCODER.encode(value), indent=0).decode()
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=escapes)


def _items(container: dict[str, Any] | list[Any]) -> Iterator[Any]:
    return (
        itertools.chain.from_iterable(container.items()) if isinstance(container, dict) else iter(container)
    )
