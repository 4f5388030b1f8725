"""Finds the numbers and words in what an agent sends or reads, each in one spelling, for `tracing`."""

import json
import re
from collections.abc import Iterator
from decimal import Context, Decimal
from urllib.parse import unquote_plus

_LETTER = r"[^\W\u2e80-\U0010ffff]"  # East Asian scripts put no space around a number.
_CHUNK = re.compile(
    rf"{_LETTER}+(?:(?:[-.,@]|(?<=\d)[:'\u2019\u00a0\u202f](?=\d)){_LETTER}+)*"
    r"|[\u2e80-\U0010ffff]+|[#%&?@~^$]{4,}"
)
_AMOUNT = re.compile(r"(?:[A-Z]{3})?([0-9][0-9.,_'\u2019\u00a0\u202f]*(?:[eE]-?[0-9]{1,2})?)[A-Za-z]{0,3}")
_GROUP_MARKS = str.maketrans("", "", "_'\u2019\u00a0\u202f")
_SPACED = re.compile(r"(?<![\w.,])[0-9]{1,3}(?: [0-9]{3}){1,5}(?:[.,][0-9]+)?(?!\w)")
_WITH_POINT = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3})(\.[0-9]+)?([eE]-?[0-9]+)?")
_WITH_COMMA = re.compile(r"[0-9]+,[0-9]{1,2}|[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_FORM = re.compile(r"[\w.%\[\]-]+=\S*")
_MAX_CHARACTERS = 100
_FLOAT = Context(prec=12)
"""Rounds away the error of floating-point arithmetic."""

_COMMON = frozenset(
    """
    101 123 128 201 202 204 255 256 301 302 360 365 401 403 404 409 422 429 443 502 503 504 512 999 1024 1234
    2048 3600 4096 8080 8192 9999 12345 86400
    about accept accepted active after again agent amount answer approve approved available because before
    being between cancel canceled cancelled check closed complete completed confirm confirmed content could
    created default denied disabled enabled error every failed failure false first found hello inactive
    invalid items message might never number order other pending please ready reject rejected reply request
    result right should since start status still success thank thanks their there these thing think those
    three today total under unknown until update updated valid value where which while would wrong
    """.split()  # noqa: SIM905
    + [str(year) for year in range(1970, 2051)]
)


def terms_in(text: str) -> set[str]:
    """Return the numbers and words of JSON, a form or prose. A number has no sign, grouping or unit.

    >>> sorted(terms_in('{"note": "Pay $1,234.50 (1.234,50 EUR) for INV-7", "rows": [120,345]}'))
    ['120', '1234.5', '345', 'eur', 'for', 'inv-7', 'pay']
    """
    try:
        prose = "\n".join(_texts(text))
    except RecursionError:
        prose = text
    chunks = {*_CHUNK.findall(prose), *(spaced.replace(" ", "") for spaced in _SPACED.findall(prose))}
    return {term for chunk in chunks for term in _terms(chunk)}


def is_telling(term: str) -> bool:
    """Return whether a term is unlikely to turn up in a call by chance.

    >>> [term for term in ("42", "0.95", "500", "2024", "120", "4.87", "error", "lisbon") if is_telling(term)]
    ['120', '4.87', 'lisbon']
    """
    if term in _COMMON:
        return False
    if digits := digits_of(term):
        return len(digits) >= 3 and len(digits.rstrip("0")) >= 2
    return len(term) >= (5 if term.isalpha() and term.isascii() else 4)


def digits_of(term: str) -> str:
    """Return a number's digits from the first that is not 0, or nothing for a word."""
    return term.replace(".", "").lstrip("0") if _NUMBER.fullmatch(term) else ""


def _texts(node: object) -> Iterator[str]:
    """Yield the values of a document as text. A string may hold a document in turn."""
    if isinstance(node, dict | list):
        for member in node.values() if isinstance(node, dict) else node:
            yield from _texts(member)
    elif isinstance(node, str):
        if node.lstrip().startswith(("{", "[", '"')):
            try:
                yield from _texts(json.loads(node, parse_int=str, parse_float=str))
            except ValueError:
                yield re.sub(r"\\[nrt]", " ", node)
        else:
            yield unquote_plus(node) if _FORM.fullmatch(node) else node


def _terms(chunk: str) -> Iterator[str]:
    if number := _number(chunk):
        yield number
    elif "," in chunk:
        for part in chunk.split(","):
            yield from _terms(part)
    elif len(chunk) <= _MAX_CHARACTERS:
        yield chunk.casefold()


def _number(chunk: str) -> str | None:
    if len(chunk) > _MAX_CHARACTERS or not (amount := _AMOUNT.fullmatch(chunk)):
        return None
    written = amount[1].translate(_GROUP_MARKS)
    if written.isdigit():
        return str(int(written))
    if _WITH_POINT.fullmatch(written):
        value = Decimal(written.replace(",", ""))
    elif _WITH_COMMA.fullmatch(written):
        value = Decimal(written.replace(".", "").replace(",", "."))
    else:
        return None
    return str(int(value)) if value == int(value) else f"{value.normalize(_FLOAT):f}"
