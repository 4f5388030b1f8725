"""Compares two texts word by word, with or without their bookkeeping."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from faultstream.agent.edits.names import STAMP_VERBS, Kind, kind_of_name
from faultstream.agent.edits.prose import find_numbers
from faultstream.agent.edits.revision import Note, rewrite
from faultstream.agent.edits.roles import Role
from faultstream.agent.edits.tables import find_cells

_ZONE = r"(?:\ ?(?:Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d)\b)*"
_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", rf"\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?{_ZONE}"
_STAMP = re.compile(
    rf"""(?ix)
    \b(?:(?:request|req|trace|span|correlation)[\ _-]?id\W{{1,5}}[\w-]++
  | (?:request|trace)\W{{1,3}}(?=[a-z_-]{{0,40}}\d)[\w-]{{6,}}+
  | req[_-]\w++
  | (?:(?:as[\ _]of|timestamp|{STAMP_VERBS})(?:[\ _]?(?:at|on))?\W{{1,5}})
    (?:{_DATE}(?:[T\ ]{_CLOCK})?|{_CLOCK}|\d{{10}}[\d.]*+)
  | (?:(?<=[\[(])|(?m:^))(?:{_DATE}[T\ ])?(?=\d\d:\d\d:){_CLOCK}
  | {_DATE}[T\ ](?=\d\d:\d\d:(?!00(?!\.\d{{0,8}}[1-9]))){_CLOCK})
    """
)
_SENTENCE_END = re.compile(r"\n|(?<=[.>]) (?=[A-Z<])|(?<=>)(?=<[^/])")
_TOKEN = re.compile(r"""[^\s<>|;"]+""")
_PUNCTUATION = ".,:!?()[]{}'*$€£%"
_LABEL_WORDS = 3


def text_differences(before: str, after: str) -> Iterator[Note]:
    """Yield the words that differ, apart from request ids, time stamps and timings beside other text.

    >>> [note[:2] for note in text_differences("3 left. Took 12 ms", "4 left. Took 9 ms")]
    [('3', '4')]
    """
    old, new = (_SENTENCE_END.split(_without_stamps(text)) for text in (before, after))
    if len(old) != len(new):
        yield from differing_words(" ".join(old), " ".join(new))
        return
    for pair in zip(old, new, strict=True):
        if pair[0] != pair[1]:
            first, second = map(_without_counters, pair)
            if first.split() != second.split():
                yield from differing_words(first, second)


def _without_stamps(text: str) -> str:
    columns = (Kind.BOOKKEEPING, Kind.STAMP)
    cells = ((cell.start, cell.end) for cell in find_cells(text) if kind_of_name(cell.column) in columns)
    rest = _STAMP.sub("", _without(text, cells))
    return rest if re.search(r"\w", rest) else text


def _without_counters(text: str) -> str:
    numbers = find_numbers(text)
    return _without(
        text, ((each.start, each.end) for each in numbers if each.context.role is Role.BOOKKEEPING)
    )


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    return rewrite(text, ((start, end, Note("", "")) for start, end in spans))[0]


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
