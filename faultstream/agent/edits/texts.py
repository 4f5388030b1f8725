"""Compares two texts word by word, with or without their bookkeeping."""

import re
from collections.abc import Iterator
from itertools import takewhile

from faultstream.agent.edits.prose import find_numbers
from faultstream.agent.edits.revision import Note
from faultstream.agent.edits.roles import STAMP_VERBS, Kind, Role, kind_of_name
from faultstream.agent.edits.tables import find_cells

_ZONE = r"(?:\ ?(?:Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d)\b)*"
_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", rf"\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?{_ZONE}"
_STAMP = re.compile(
    rf"""(?ix)
    \b(?:request|req|trace|span|correlation)[\ _-]?id\W{{1,5}}[\w-]++
  | \b(?:request|trace)\W{{1,3}}(?=[a-z_-]{{0,40}}\d)[\w-]{{6,}}+
  | \breq[_-]\w++
  | (?:\b(?:as[\ _]of|timestamp|{STAMP_VERBS})(?:[\ _]?(?:at|on))?\W{{1,5}})
    (?:{_DATE}(?:[T\ ]{_CLOCK})?|{_CLOCK}|\d{{10}}[\d.]*+)
  | (?:(?<=[\[(])|(?m:^))(?:{_DATE}[T\ ])?(?=\d\d:\d\d:){_CLOCK}
  | {_DATE}[T\ ](?=\d\d:\d\d:\d\d\.\d{{0,8}}[1-9]){_CLOCK}
    """
)
_TOKEN = re.compile(r"""[^\s<>|;"]+""")
_PUNCTUATION = ".,:!?()[]{}'*$€£%"
_LABEL_WORDS = 3


def without_bookkeeping(text: str) -> str:
    """Remove the request ids, time stamps and timings of a text, unless they are all that it says.

    >>> without_bookkeeping("3 left (as of 10:00:02, took 12 ms)")
    '3 left (, took  ms)'
    """
    spans = [found.span() for found in _STAMP.finditer(text)]
    spans += [(each.start, each.end) for each in find_numbers(text) if each.context.role is Role.BOOKKEEPING]
    spans += [
        (cell.start, cell.end)
        for cell in find_cells(text)
        if kind_of_name(cell.column) in (Kind.BOOKKEEPING, Kind.STAMP)
    ]
    pieces, position = [], 0
    for start, end in sorted(spans):
        pieces.append(text[position:start])
        position = max(position, end)
    rest = "".join(pieces) + text[position:]
    return rest if re.search(r"\w", rest) else text


def differing_words(before: str, after: str) -> Iterator[Note]:
    """Yield each word that differs, or the whole differing stretch if the texts have not as many words.

    >>> [note[:2] for note in differing_words("Total: $1,204.50.", "Total: $980.")]
    [('1,204.50', '980')]
    """
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    if len(old) == len(new) and old != new:
        for index, pair in enumerate(zip(old, new, strict=True)):
            if pair[0] != pair[1]:
                first, second = (word.strip(_PUNCTUATION) for word in pair)
                yield Note(*(pair if first == second else (first, second)), _label(old, index))
        return
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    yield Note(
        " ".join(old[head : len(old) - tail]), " ".join(new[head : len(new) - tail]), _label(old, head)
    )


def _label(words: list[str], index: int) -> str:
    return " ".join(words[max(0, index - _LABEL_WORDS) : index])


def _common_length(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
