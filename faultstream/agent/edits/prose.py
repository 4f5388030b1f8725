"""Finds the numbers in a text, apart from the digits of dates, codes, addresses and markup."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from faultstream.agent.edits.context import CURRENCY, UNITS, Context, context_of, continued
from faultstream.agent.edits.names import words_of
from faultstream.agent.edits.numerals import Numeral, read_numeral
from faultstream.agent.edits.roles import BARE_FIELD, Role, role_of_name
from faultstream.agent.edits.tables import Cell, find_cells

_MONTH = (
    r"(?:Jan(?:uary?)?|Feb(?:ruary?)?|Mar(?:ch)?|Apr(?:il)?|Ma[yi]|Jun[ei]?|Jul[yi]?|Aug(?:ust)?|März|"
    r"Sep(?:t|tember)?|O[ck]t(?:ober)?|Nov(?:ember)?|De[cz](?:ember)?)\b"
)
_HTML_TAGS = (
    "a|body|br|button|circle|col|div|font|form|h[1-6]|hr|html|iframe|img|input|li|link|meta|ol|option|p|path|"
    "rect|section|select|span|svg|table|td|textarea|th|tr|ul|video"
)
_NOT_AMOUNTS = rf"""
    (?:://|www\.|\?(?=\w{{1,40}}=)|(?<![^\s("'])/(?=\w)|;base64,)[^\s"'<>]*+  # A URL or a path
  | <(?i:(?:script|style)\b(?:[^<]|<(?!/))*+|(?:{_HTML_TAGS})\s[^<>]*+)|<[?!][^<>]*+|&\#\w+;
  | \b(?:date|datetime|time)\([\d,\ ]++
  | \b{_MONTH}\.?\ \ ?\d{{1,2}}(?![\d%]|[.,]\d)(?:(?:st|nd|rd|th)?,?\ \ ?\d{{4}}\b)?|\b{_MONTH},?\ \d{{4}}\b
  | \b[0-3]?\d\.?\ (?:de\ )?(?:mars|(?u:[^\W\d]{{3,12}})(?<!s))  # A date in another language
    \.?\ (?:de\ )?(?:19|20)\d\d(?![.,]?\d)
  | (?:\.[a-z]{{2,20}}|localhost):\d++|\(\d++\ rows?\)|\d++\ rows?\ in\ set\b.*  # A port, a query's footer
  | \b\d{{1,2}}(?:\.|\ of)?\ {_MONTH}(?:,?\ \d{{4}}\b)?
  | \+\d(?:[\ ().-]{{0,2}}\d){{8,14}}(?![.,]?\d)|\(\d{{2,4}}\)\ ?\d{{3,4}}[\ -]\d{{4}} # A telephone
  | \b\d{{3}}\ \d{{3}}\ \d{{4}}\b|\b0\d{{1,4}}(?:\ \d{{2,8}}){{1,4}}\b
  | \b(?:[A-Z]{{2}}\d\d|\d{{4}})(?:\ \d{{4}}){{3,6}}(?:\ \d{{1,3}}\b)?  # A card or an account
  | (?m:^[\ \t>*]{{0,12}}(?:\(?\d{{1,3}}[.)]|\#{{1,6}}\ \d[\d.]{{0,9}}(?=\ [A-Z]))(?=\**\ +\S))  # A list
  | (?<=\w)\[\d{{1,3}}\]|\[\d{{1,3}}\](?=\ \w|[.\n])|\(\d\)(?=\ \w)
"""
_TOKEN = re.compile(
    rf"""(?<![\w+/])[\w+/]{{40}}[\w+/]*+  # Base64
  | (?![a-ce-su-vx-z,])(?:{_NOT_AMOUNTS})  # Most characters of a text begin none of these.
  | (?=[\d.])(?P<digits>
        [1-9]\d{{0,2}}(?:\ \d{{3}}){{1,4}}(?:,\d\d?\b|(?=\ ?{CURRENCY}))
      | (?:(?<![\w.)])\.)?\d++(?:[.,'\u2019\u00a0\u202f]\d++)*+
    )""",
    re.VERBOSE | re.ASCII,
)
_GLUED_BEFORE = re.compile(
    r"(?:[A-Za-z_@/\\^]|[A-Za-z0-9][-\u2013]|\d:|[A-Za-z0-9]\.|\*\*\*)\Z"
    r"|(?:[#№]|\b[Nn][°º]|[号號][:\uff1a]?) ?\Z"
)
_GLUED_AFTER = re.compile(r"[A-Za-z_@年月日时時号]|[-\u2013/:]\d|\.[A-Za-z]{2,4}\b(?<![A-Z]..)|-\w*\d")
_FREE_BEFORE = re.compile(rf"(?:{CURRENCY}|\bx|\\[nt])\Z")
_FREE_AFTER = re.compile(rf"(?:{UNITS}|[CFTV]\b)(?!-\w)|/(?:5|10|100)\b(?![/.-]\d)")
_DIGIT = re.compile(r"[0-9]")
_BARE = re.compile(r" *(-?[0-9]+(?:\.[0-9]+)?) *")
_BEFORE, _AFTER = 60, 30
_ALIKE = str.maketrans("123456789", "0" * 9)
"""The digits near a number say nothing about it, and without them most contexts are in the cache."""


class Mention(NamedTuple):
    start: int
    end: int
    numeral: Numeral
    context: Context


def find_numbers(text: str, field: str = BARE_FIELD, role: Role = Role.DATA) -> Iterator[Mention]:
    """Yield the numbers in the text of a field that has this role. Dates, URLs and the like are no numbers.

    >>> text = "Invoice 7 of 2027-01-03 totals $1,204.50"
    >>> [(text[each.start : each.end], each.context.role.name) for each in find_numbers(text)]
    [('7', 'LABEL'), ('1,204.50', 'DATA')]
    """
    if not _DIGIT.search(text):
        return
    position = 0
    for cell in find_cells(text):
        if cell.start - position > 1:
            yield from _scan(text, position, cell.start, field, role)
        if not cell.is_heading:
            yield from _scan_cell(text, cell, role)
        position = cell.end
    yield from _scan(text, position, len(text), field, role)


def _scan_cell(text: str, cell: Cell, role: Role) -> Iterator[Mention]:
    row = cell.row if cell.row[:1].isalpha() else ""
    role = max(role, role_of_name(cell.column, 0.5 if "." in text[cell.start : cell.end] else 1))
    if (bare := _BARE.fullmatch(text, cell.start, cell.end)) and (numeral := read_numeral(bare[1])):
        yield Mention(
            *bare.span(1), numeral, _of_bare_cell(cell.column, row, role, _digits(numeral, len(bare[1])))
        )
    else:
        for start, end, numeral, context in _scan(text, cell.start, cell.end, cell.column, role):
            yield Mention(start, end, numeral, _in_table(context, cell.column, row))


@functools.lru_cache(maxsize=1024)
def _of_bare_cell(column: str, row: str, role: Role, digits: int) -> Context:
    return _in_table(_within(context_of("", "", column, digits, False), role), column, row)


@functools.lru_cache(maxsize=1024)
def _in_table(context: Context, column: str, row: str) -> Context:
    label = (*words_of(column), "", *words_of(row), "", *context.label)
    return context._replace(label=label, key=context.key or column)


def _within(context: Context, role: Role) -> Context:
    """Apply the role of the field or column that holds the text. Money is data even in a label."""
    is_kept = role <= context.role or (role is Role.LABEL and context.is_money)
    return context if is_kept else context._replace(role=role)


def _digits(numeral: Numeral, length: int) -> int:
    return 0 if numeral.places or numeral.group or numeral.value < 0 else length


def _scan(text: str, start: int, end: int, field: str, role: Role) -> Iterator[Mention]:
    previous: Mention | None = None
    claimed = start  # The words before this belong to an earlier number.
    for first, last, numeral in _numerals(text, start, end):
        before = text[max(claimed, first - _BEFORE) : first]
        after = text[last : min(end, last + _AFTER)]
        if _is_glued(text[max(start, first - 4) : first], after[:8]):
            continue
        digits = _digits(numeral, last - first)
        is_year = digits == 4 and 1500 <= numeral.value < 2100
        context = context_of(before.translate(_ALIKE), after.translate(_ALIKE), field, digits, is_year)
        if previous and digits and context.role is not Role.BOOKKEEPING:
            context = continued(previous.context, text[max(previous.end, first - _BEFORE) : first], context)
        context = _within(context, role)
        if context.role is Role.DATA and not before.endswith(" for "):
            claimed = last
        yield (previous := Mention(first, last, numeral, context))


def _numerals(text: str, start: int, end: int) -> Iterator[tuple[int, int, Numeral]]:
    for token in _TOKEN.finditer(text, start, end):
        if not (digits := token["digits"]):
            continue
        first = token.start()
        is_list = "," in digits and text[first - 1 : first] == "[" and first > 0
        pieces = [digits] if read_numeral(digits) and not is_list else digits.split(",")
        for piece in pieces:
            has_sign = first > start and text[first - 1] == "-"
            has_sign = has_sign and not (first > start + 1 and re.match(r"[\w%-]", text[first - 2]))
            if numeral := read_numeral("-" * has_sign + piece):
                yield first - has_sign, first + len(piece), numeral
            first += len(piece) + 1


@functools.lru_cache(maxsize=4096)
def _is_glued(before: str, after: str) -> bool:
    """Whether the digits are a piece of something longer, such as INV-2041, 12:30 or 3rd."""
    return bool(
        (_GLUED_BEFORE.search(before) and not _FREE_BEFORE.search(before))
        or (_GLUED_AFTER.match(after) and not _FREE_AFTER.match(after))
    )
