"""Finds the numbers in a text, and tells from the words around each whether it is an amount or a label."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from faultstream.agent.edits.numerals import Numeral, read_numeral
from faultstream.agent.edits.roles import BARE_FIELD, Kind, Neighbours, Role, kind_of_name, words_of
from faultstream.agent.edits.tables import find_cells

_MONTH = (
    r"(?:Jan(?:uary?)?|Feb(?:ruary?)?|Mar(?:ch)?|Apr(?:il)?|Ma[yi]|Jun[ei]?|Jul[yi]?|Aug(?:ust)?|März|"
    r"Sep(?:t|tember)?|O[ck]t(?:ober)?|Nov(?:ember)?|De[cz](?:ember)?)\b"
)
_HTML_TAGS = (
    "a|body|br|button|circle|col|div|font|form|h[1-6]|hr|html|iframe|img|input|li|link|meta|ol|option|p|path|"
    "rect|section|select|span|svg|table|td|textarea|th|tr|ul|video"
)
_CURRENCY = r"(?:[$€£¥₹₩₽₺₪]|\b(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|MXN|Rs\.?|kr\.?))"
_NOT_AMOUNTS = rf"""
    (?:://|www\.|\?(?=\w{{1,40}}=)|(?<![^\s("'])/(?=\w)|;base64,)[^\s"'<>]*+  # A URL or a path
  | <(?i:(?:script|style)\b(?:[^<]|<(?!/))*+|(?:{_HTML_TAGS})\s[^<>]*+)|<[?!][^<>]*+|&\#\w+;
  | \b(?:date|datetime|time)\([\d,\ ]++
  | \b{_MONTH}\.?\ \d{{1,2}}(?![\d%]|[.,]\d)(?:(?:st|nd|rd|th)?,?\ \d{{4}}\b)?|\b{_MONTH},?\ \d{{4}}\b
  | \b\d{{1,2}}(?:\.|\ of)?\ {_MONTH}(?:,?\ \d{{4}}\b)?
  | \+\d(?:[\ ().-]{{0,2}}\d){{8,14}}(?![.,]?\d)|\(\d{{2,4}}\)\ ?\d{{3,4}}[\ -]\d{{4}} # A telephone
  | \b\d{{3}}\ \d{{3}}\ \d{{4}}\b|\b0\d{{1,4}}(?:\ \d{{2,8}}){{1,4}}\b
  | \b(?:[A-Z]{{2}}\d\d|\d{{4}})(?:\ \d{{4}}){{3,6}}(?:\ \d{{1,3}}\b)?  # A card or an account
  | (?m:^[\ \t>*]{{0,12}}(?:\(?\d{{1,3}}[.)]|\#{{1,6}}\ \d[\d.]{{0,9}}(?=\ [A-Z]))(?=\**\ +\S))  # A list
  | (?<=\w)\[\d{{1,3}}\]|\[\d{{1,3}}\](?=\ \w|\.)|\(\d\)(?=\ \w)
"""
_TOKEN = re.compile(
    rf"""{_NOT_AMOUNTS}
  | (?P<digits>
        [1-9]\d{{0,2}}(?:\ \d{{3}}){{1,4}}(?:,\d\d?\b|(?=\ ?{_CURRENCY}))
      | (?:(?<![\w.)])\.)?\d++(?:[.,'\u2019\u00a0\u202f]\d++)*+
    )""",
    re.VERBOSE | re.ASCII,
)
_UNITS = (
    r"%|°|[kKMBx]\b|(?i:bn|[kmc]?m|[km]?g|m?l|lbs?|oz|ft|mi|mph|km/?h|[mn]?s|secs?|mins?|h|hrs?|d|[kmgt]i?b|"
    r"[km]?wh?|[kmg]?hz|pcs|e[-+]?\d+|usd|eur|gbp)\b"
)
_COUNTED = (
    r"(?i:percent|dollars?|euros?|pounds?|cents?|units?|items?|pieces?|left|remaining|available|more|"
    r"in stock|points?|(?:second|minute|hour|day|night|week|month|year)s?|people|seats|times|degrees)\b"
)
_GLUED_BEFORE = re.compile(r"(?:[A-Za-z_#№@/\\^]|[A-Za-z0-9][-\u2013]|\d:|[A-Za-z0-9]\.|\*\*\*|\# )\Z")
_GLUED_AFTER = re.compile(r"[A-Za-z_@年月日时時号]|[-\u2013/:]\d|\.[A-Za-z]{2,4}\b(?<![A-Z]..)|-\w*\d")
_FREE_BEFORE = re.compile(rf"(?:{_CURRENCY}|\bx|\\[nt])\Z")
_FREE_AFTER = re.compile(rf"(?:{_UNITS})(?!-\w)|/(?:5|10|100)\b(?![/.-]\d)")
_MONEY_BEFORE, _MONEY_AFTER = re.compile(rf"{_CURRENCY} ?\Z"), re.compile(rf"\s?{_CURRENCY}(?! ?\d)")
_MEASURE = re.compile(rf"\s?(?:{_UNITS})|\s{_COUNTED}")
_CLOCK_OR_STREET = re.compile(
    r" ?(?i:[ap]\.?m\b|o'clock|uhr\b)"
    r"| (?:[A-Z]\w+\.? ){1,3}(?:St|Street|Ave|Avenue|Rd|Road|Lane|Blvd|Drive|Way)\b"
)
_KEY = re.compile(rf"""(?:["'*`]*\s?[:=]|>|</t[hd]>\s*<td>)[\s"'*`\[]*(?:{_CURRENCY} ?)?\Z""")
_CLAUSE_END = re.compile(r"(?s).*(?:[\n;,|{}!?<\"']|\.\s)")
_NEXT_WORDS = re.compile(r"[%\s]{1,2}(?!and\b|or\b)([^\W\d]+)\b(?![:=])(?: (?!and\b)([^\W\d]+)\b(?![:=]))?")
_SERIES = re.compile(r",? ?(?:and |or |of |to |& )?")
_SERIES_AHEAD = re.compile(r"(?:,| and| or| to| &) \d")
_QUANTITIES = frozenset(
    {"amount", "total", "subtotal", "sum", "balance", "price", "cost", "count", "qty", "quantity", "value"}
    | {
        "population",
        "revenue",
        "salary",
        "budget",
        "size",
        "bytes",
        "cents",
        "due",
        "stock",
        "score",
        "result",
    }
    | {"answer", "equals", "limit", "usage", "volume", "views"}
)
_LINKS = ("is", "was", "are", "were")
_BEFORE_A_YEAR = ("in", "since", "until", "by", "from", "during", "copyright", "fy", "founded", "born")
_VERSIONED = ("version", "v", "release", "section", "chapter", "figure", "python", "java", "node", "ubuntu")
_MIN_SERIAL_DIGITS = 7
_BEFORE, _AFTER = 60, 30
_ALONE = Neighbours({"": None})


class Context(NamedTuple):
    """What the words around a number say about it."""

    role: Role
    label: tuple[str, ...] = ()
    """The words that may name the number, with an empty one between those before it and those after it."""
    key: str = ""
    """The name in `name: 12`, a tag's name, or a column's."""
    kind: Kind = Kind.PLAIN
    is_money: bool = False
    is_amount: bool = False
    """Whether the number has a currency or a unit."""
    is_percent: bool = False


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
    if not re.search(r"[0-9]", text):
        return
    position = 0
    for cell in find_cells(text):
        yield from _scan(text, position, cell.start, field, role)
        if not cell.is_heading:
            value = 0.5 if "." in text[cell.start : cell.end] else 1
            column_role = max(role, _ALONE.role(cell.column, value))
            for start, end, numeral, context in _scan(text, cell.start, cell.end, cell.column, column_role):
                label = _joined(cell.column, cell.row, context.label)
                yield Mention(
                    start, end, numeral, context._replace(label=label, key=context.key or cell.column)
                )
        position = cell.end
    yield from _scan(text, position, len(text), field, role)


@functools.lru_cache(maxsize=1024)
def _joined(column: str, row: str, label: tuple[str, ...]) -> tuple[str, ...]:
    return (*words_of(column), "", *words_of(row), "", *label)


def _scan(text: str, start: int, end: int, field: str, role: Role) -> Iterator[Mention]:
    if end - start < 2 and not text[start:end].isdigit():
        return
    previous: Mention | None = None
    claimed = start  # The words before this belong to an earlier number.
    for first, last, numeral in _numerals(text, start, end):
        before, after = text[max(claimed, first - _BEFORE) : first], text[last : min(end, last + _AFTER)]
        if _is_glued(text[max(start, first - 4) : first], after[:8]):
            continue
        digits = last - first if not (numeral.places or numeral.group or numeral.value < 0) else 0
        is_year = digits == 4 and 1900 <= numeral.value < 2100
        context = _context(before, after, field, digits, is_year)
        if previous and context.role is not Role.BOOKKEEPING and digits:
            context = _continued(previous.context, text[max(previous.end, first - _BEFORE) : first], context)
        if role is not Role.DATA and not (role is Role.LABEL and context.is_money):
            context = context._replace(role=max(role, context.role))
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


@functools.lru_cache(maxsize=4096)
def _context(before: str, after: str, field: str, digits: int, is_year: bool) -> Context:
    """Judge a number. `digits` is their count if it is written as a plain whole number, and otherwise 0."""
    is_money = bool(_MONEY_BEFORE.search(before[-5:]) or _MONEY_AFTER.match(after))
    is_measure = is_money or bool(_MEASURE.match(after))
    keyed = _KEY.search(before, max(0, len(before) - 20))
    clause = before[: keyed.start()] if keyed else before
    if ended := _CLAUSE_END.match(clause.replace("o. ", "o  ")):  # "No. 12" is one clause.
        clause = clause[ended.end() :]
    words = words_of(clause)
    following = None if keyed else _NEXT_WORDS.match(after)
    label = (*_naming_words(words), "", *words_of(following[0] if following else ""))
    kind, key = _kind(clause, words, is_keyed=bool(keyed))
    if words and not keyed and _SERIES_AHEAD.match(after) and kind_of_name(words[-1][:-1]) is Kind.ENTITY:
        kind = Kind.ENTITY  # "Invoices 7 and 8"
    if is_money:
        role = Role.DATA
    elif _CLOCK_OR_STREET.match(after):
        role = Role.LABEL
    elif keyed and kind is not Kind.PLAIN:
        role = _ALONE.role(key, 10 ** (digits - 1) if digits else 0.5)
        role = Role.DATA if is_measure and role is Role.LABEL else role
    elif kind in (Kind.BOOKKEEPING, Kind.STATUS_CODE, Kind.STAMP):
        role = Role.BOOKKEEPING
    elif is_measure:
        role = Role.DATA
    elif not digits:
        role = Role.LABEL if words and words[-1] in _VERSIONED else Role.DATA
    else:
        role = _role_of_whole_number(before, clause, words or words_of(field), kind, digits, is_year)
    is_percent = after.lstrip().startswith(("%", "percent"))
    return Context(
        role,
        label,
        key if keyed else "",
        Kind.PLAIN if is_measure else kind,
        is_money,
        is_measure,
        is_percent,
    )


def _naming_words(words: list[str]) -> list[str]:
    """Leave out the words that name another number, as in "invoice 7 totals 9" and "total for 3 items"."""
    if words[-1:] == ["for"]:
        return []
    return [
        word
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if not (word.isdigit() or following.isdigit())
    ]


def _kind(clause: str, words: list[str], *, is_keyed: bool) -> tuple[Kind, str]:
    """Return what the last words before a number suggest, and those words."""
    if is_keyed and re.search(r"(?:\A|\s)\w*(?:_|[a-z][A-Z])\w*\Z", clause):  # The key is a name from code.
        name = clause.split()[-1]
        return kind_of_name(name), name
    is_linked = bool(words) and words[-1] in _LINKS
    words = words[:-1] if is_linked else words
    if not is_keyed and words[-2:] in (["ending", "in"], ["ends", "in"], ["ending", "with"]):
        return Kind.LABEL, ""
    for name in ("_".join(words[-2:]), "".join(words[-1:])):
        kind = kind_of_name(name)
        is_stray = "per" in words[-2:] or (not is_keyed and name.endswith(("at", "on", "now")))
        if kind is not Kind.PLAIN and not is_stray and not (is_linked and kind is Kind.ENTITY):
            return kind, name
    return Kind.PLAIN, "_".join(words[-3:])


def _role_of_whole_number(
    before: str, clause: str, words: list[str], kind: Kind, digits: int, is_year: bool
) -> Role:
    if kind in (Kind.IDENTIFIER, Kind.LABEL, Kind.ENTITY) or (kind is Kind.STATUS and digits == 3):
        return Role.LABEL
    if kind is Kind.PAGING and words[-1] in ("page", "offset"):
        return Role.BOOKKEEPING
    if not _QUANTITIES.isdisjoint(words[-3:]):
        return Role.DATA
    after_a_preposition = bool(words) and words[-1] in _BEFORE_A_YEAR
    if is_year and (after_a_preposition or re.search(r"(?:\(|© ?|[QH]\d )\Z", before)):
        return Role.LABEL
    if digits >= _MIN_SERIAL_DIGITS or re.search(r"(?:\b[A-Z]{2}|[a-z][A-Z]\w*|[a-z] [A-Z]\w+) \Z", clause):
        return Role.DOUBTFUL  # It may be a serial number, or a part of a name such as Boeing 747.
    return Role.DATA


def _continued(previous: Context, between: str, context: Context) -> Context:
    """Give a number the role of the one before it in "orders 7 and 8" and in "page=2, limit=20"."""
    if previous.kind is Kind.PAGING and context.kind in (Kind.PAGING, Kind.LIMIT, Kind.COUNTER):
        return context._replace(role=Role.BOOKKEEPING, kind=Kind.PAGING)
    if previous.role < Role.LABEL or not _SERIES.fullmatch(between) or context.is_amount:
        return context
    is_one = not "".join(previous.label).endswith(("s", "and", "or")) and previous.label[0] != ""
    if "," in between and (is_one or context.label[-1] not in ("", "is", "are", "have", "were")):
        return context
    return context._replace(role=previous.role, kind=previous.kind)
