"""Tells from the words around a number in a text whether it is an amount, a label or bookkeeping."""

import functools
import re
from itertools import takewhile
from typing import NamedTuple

from faultstream.agent.edits.names import Kind, kind_of_name, words_of
from faultstream.agent.edits.roles import Role, role_of_name

CURRENCY = r"(?:[$€£¥₹₩₽₺₪]|\b(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|MXN|Rs\.?|kr\.?))"
UNITS = (
    r"%|°|[kKMBx]\b|(?i:bn|[kmc]?m|[km]?g|m?l|lbs?|oz|ft|mi|mph|km/?h|[mn]?s|secs?|mins?|h|hrs?|d|[kmgt]i?b|"
    r"[km]?wh?|[kmg]?hz|[hk]pa|psi|[kmg]bps|mah|kcal|db|pcs|e[-+]?\d+|usd|eur|gbp)\b"
)
_COUNTED = (
    r"(?i:percent|dollars?|euros?|pounds?|cents?|units?|items?|pieces?|left|remaining|available|more|"
    r"in stock|points?|(?:second|minute|hour|day|night|week|month|year)s?|people|seats|times|degrees)\b"
)
_MONEY_BEFORE, _MONEY_AFTER = re.compile(rf"{CURRENCY} ?\Z"), re.compile(rf"\s?{CURRENCY}(?! ?\d)")
_MEASURE = re.compile(rf"\s?(?:{UNITS})|\s{_COUNTED}")
_NAME_AHEAD = re.compile(
    r"(?: (?:to|and|until) \d\d?(?::\d\d)?)? ?(?i:[ap]\.?m\b|o'clock|uhr\b)"
    r"| (?:Pro|Plus|Mini|Ultra)\b"
    r"| (?:[A-Z]\w+\.? ){1,3}(?:St|Street|Ave|Avenue|Rd|Road|Lane|Blvd|Drive|Way)\b"
)
_NUMBER_SIGN = re.compile(r"\b([Nn][or])\.")
_TEXT_CELL_AHEAD = re.compile(r", ['\"]")
_SECONDS = re.compile(r" ?(?:m?s|secs?|seconds)\b")
_RATE = re.compile(r" [A-Z]{3} (?:=|is|equals) ")
_SHOWN_OF = re.compile(r"\d[-\u2013]\d+ of \Z")
_KEY = re.compile(rf"""(?:["'*`]*\s?[:=]|>|</t[hd]>\s*<td>)[\s"'*`\[]*(?:{CURRENCY} ?)?\Z""")
_CLAUSE_END = re.compile(r"(?s).*(?:[\n;,|{}!?<\"']|\.\s)")
_NEXT_WORDS = re.compile(
    r"[% \xa0]{1,2}(?!and\b|or\b)([^\W\d]+)\b(?![:=])(?: (?!and\b)([^\W\d]+)\b(?![:=]))?"
)
_SERIES = re.compile(r",? ?(?:and |or |of |to |& )?")
_SERIES_AHEAD = re.compile(r"(?:,| and| or| to| &) \d")
_QUANTITIES = frozenset(
    {"amount", "total", "subtotal", "sum", "balance", "price", "cost", "count", "qty", "quantity", "value"}
    | {"population", "revenue", "salary", "budget", "size", "bytes", "cents", "due", "stock", "score"}
    | {"result", "answer", "equals", "limit", "usage", "volume", "views"}
)
_PERIODS = ("year", "quarter", "month", "day", "hour", "minute")
_DETERMINERS = frozenset({"per", "this", "that", "last", "next", "each", "every", "a", "to", "for", "of"})
_LINKS = ("is", "was", "are", "were")
_BEFORE_A_YEAR = ("in", "since", "until", "by", "from", "during", "copyright", "fy", "founded", "born", "the")
_VERSIONED = ("version", "v", "release", "section", "chapter", "figure", "python", "java", "node", "ubuntu")
_MIN_SERIAL_DIGITS = 7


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

    @property
    def name(self) -> str:
        """The number's key, or else the last word before it that may name it."""
        return self.key or _last_word(self.label)


@functools.lru_cache(maxsize=4096)
def _last_word(label: tuple[str, ...]) -> str:
    return next((word for word in reversed([*takewhile(bool, label)]) if word not in _LINKS), "")


@functools.lru_cache(maxsize=4096)
def context_of(before: str, after: str, field: str, digits: int, is_year: bool) -> Context:
    """Judge a number. `digits` is their count if it is written as a plain whole number, and otherwise 0."""
    is_money = bool(_MONEY_BEFORE.search(before[-5:]) or _MONEY_AFTER.match(after))
    is_measure = is_money or bool(_MEASURE.match(after))
    keyed = _KEY.search(before, max(0, len(before) - 20))
    clause = before[: keyed.start()] if keyed else before
    if ended := _CLAUSE_END.match(_NUMBER_SIGN.sub(r"\1 ", clause)):  # "No. 12" is one clause.
        clause = clause[ended.end() :]
    words = words_of(clause)
    following = None if keyed else _NEXT_WORDS.match(after)
    label = (*_naming_words(words), "", *words_of(following[0] if following else ""))
    kind, key = _kind(clause, words, is_keyed=bool(keyed))
    if words and not keyed and _SERIES_AHEAD.match(after) and kind_of_name(words[-1][:-1]) is Kind.ENTITY:
        kind = Kind.ENTITY  # "Invoices 7 and 8"
    if _NAME_AHEAD.match(after) or (digits == 1 and _RATE.match(after)):
        role = Role.LABEL
    elif is_money:
        role = Role.DATA
    elif _SHOWN_OF.search(before[-12:]) or (
        before.endswith("ed in ") and not digits and _SECONDS.match(after)
    ):
        role = Role.BOOKKEEPING
    elif keyed and kind is not Kind.PLAIN:
        role = role_of_name(key, 10 ** (digits - 1) if digits else 0.5)
        role = Role.DATA if is_measure and role is Role.LABEL else role
    elif kind in (Kind.BOOKKEEPING, Kind.STATUS_CODE, Kind.STAMP):
        role = Role.BOOKKEEPING
    elif is_measure:
        role = Role.DATA
    elif digits and before.endswith(("(", "[")) and _TEXT_CELL_AHEAD.match(after):
        role = Role.DOUBTFUL  # The first cell of a printed row is often its key.
    elif is_year and words and not (keyed or following) and _QUANTITIES.isdisjoint(words[-3:]):
        role = Role.LABEL if words[-1] in _BEFORE_A_YEAR else Role.DOUBTFUL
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
        is_stray = "per" in words[-2:] or (not is_keyed and name.rpartition("_")[2] in ("at", "on", "now"))
        if (is_keyed or is_linked) and (kind is Kind.ENTITY or name in _PERIODS):  # "Stock of this item: 4"
            is_stray = not _QUANTITIES.isdisjoint(words) or not _DETERMINERS.isdisjoint(words[-2:])
        if kind is not Kind.PLAIN and not is_stray and not (is_linked and kind is Kind.ENTITY):
            return kind, name
    return Kind.PLAIN, "_".join(words[-3:])


def _role_of_whole_number(
    before: str, clause: str, words: list[str], kind: Kind, digits: int, is_year: bool
) -> Role:
    if kind in (Kind.IDENTIFIER, Kind.LABEL, Kind.ENTITY) or (
        kind in (Kind.STATUS, Kind.OUTCOME) and digits == 3
    ):
        return Role.LABEL
    if kind is Kind.PAGING and words[-1] in ("page", "offset"):
        return Role.BOOKKEEPING
    after_a_preposition = bool(words) and words[-1] in _BEFORE_A_YEAR
    if is_year and (after_a_preposition or re.search(r"(?:\(|© ?|[QH]\d )\Z", before)):
        return Role.LABEL
    if words[-1:] in (["payment"], ["refund"], ["claim"]) and clause and before.endswith(clause):
        return Role.LABEL  # With a colon, or as a field's name, these name an amount.
    if not _QUANTITIES.isdisjoint(words[-3:]):
        return Role.DATA
    if digits == 5 and re.search(r", [A-Z]{2} \Z", before):  # A postal code.
        return Role.LABEL
    if digits >= _MIN_SERIAL_DIGITS or re.search(r"(?:\b[A-Z]{2}|[a-z][A-Z]\w*|[a-z] [A-Z]\w+) \Z", clause):
        return Role.DOUBTFUL  # It may be a serial number, or a part of a name such as Boeing 747.
    return Role.DATA


def continued(previous: Context, between: str, context: Context) -> Context:
    """Give a number the role of the one before it in "orders 7 and 8" and in "page=2, limit=20"."""
    if previous.kind is Kind.PAGING and context.kind in (Kind.PAGING, Kind.LIMIT, Kind.COUNTER):
        return context._replace(role=Role.BOOKKEEPING, kind=Kind.PAGING)
    if previous.role < Role.LABEL or not _SERIES.fullmatch(between) or context.is_amount:
        return context
    is_one = not "".join(previous.label).endswith(("s", "and", "or")) and previous.label[0] != ""
    if "," in between and (is_one or context.label[-1] not in ("", "is", "are", "have", "were")):
        return context
    return context._replace(role=previous.role, kind=previous.kind)
