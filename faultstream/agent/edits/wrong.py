"""The edits that make values wrong: numbers, truths, confidences, and the words of a message."""

import enum
import functools
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.distortions import absurd, mistyped, moved_confidence, nudged, scrambled
from faultstream.agent.edits.opposites import find_opposites, opposite_member
from faultstream.agent.edits.parts import Part, read_parts
from faultstream.agent.edits.revision import Note, Revision, rewrite
from faultstream.agent.edits.roles import Kind, Role, kind_of_name, role_of_name, words_of
from faultstream.agent.edits.statements import (
    Selection,
    Statement,
    find_statements,
    is_boolean,
    restate,
)
from faultstream.agent.edits.texts import differing_words
from faultstream.agent.rules.tools import ConfidenceParams, WrongValuesParams

_MIN_TELLING_ID = 100
"""A smaller number in a text may equal an identifier by chance."""
_CONFIDENCE_PLACES = 4
_WORD = re.compile(r"(?<![\w/@.<-])[^\W\d_]{3,40}(?![\w/@:=-]|\.\w)")
_ADDRESSING = ("to", "from", "sender", "receiver", "recipient", "agent", "method", "action")


def wrong_values(document: Any, params: WrongValuesParams, seed: str) -> tuple[Any, list[Change]]:
    """Make the selected values wrong. By default these are the numbers that are data, or else the truths.

    >>> wrong_values({"id": 7, "note": "Order 7 has 0 left"}, WrongValuesParams(), "seed")[0]
    {'id': 7, 'note': 'Order 7 has 1 left'}
    >>> wrong_values({"id": 7, "in_stock": True}, WrongValuesParams(), "seed")[0]
    {'id': 7, 'in_stock': False}
    """
    root = read_parts(document)
    statements = [each for each in find_statements(root) if params.in_text or not each.is_in_text]
    if params.fields:
        return _wrong_fields(root, statements, params, seed)
    for role in (Role.DATA, None, Role.DOUBTFUL):
        revision = Revision(root)
        if role is None:
            _reverse_truths(revision, (part for part in root.walk() if part.role is Role.DATA))
        else:
            _change_numbers(revision, _by_default(statements, role), params, seed)
        edited, changes = revision.apply()
        if changes:
            break
    return edited, changes


def _by_default(statements: list[Statement], role: Role) -> list[Statement]:
    """Choose the numbers of a role, but not those in a text that only repeat an identifier of the reply."""
    fields = [each for each in statements if not each.is_in_words]
    identifiers = {
        each.value
        for each in fields
        if each.role is Role.LABEL
        and each.value >= _MIN_TELLING_ID
        and kind_of_name(each.part.field) is Kind.IDENTIFIER
    } - {each.value for each in fields if each.role is Role.DATA}
    chosen = [
        each.role is role
        and not (each.value in identifiers and each.mention and not each.mention.context.is_amount)
        for each in statements
    ]
    return _with_repetitions(statements, chosen)


def _with_repetitions(statements: list[Statement], chosen: Sequence[bool]) -> list[Statement]:
    """Return the chosen statements, and those in words that give one of the same numbers again."""
    facts = {each.value.copy_abs() for each, is_chosen in zip(statements, chosen, strict=True) if is_chosen}
    return [
        each
        for each, is_chosen in zip(statements, chosen, strict=True)
        if is_chosen or (each.role < Role.LABEL and each.is_in_words and _repeats(each, facts))
    ]


def _repeats(statement: Statement, facts: set[Decimal]) -> bool:
    is_percent = statement.mention is not None and statement.mention.context.is_percent
    return statement.value.copy_abs() in facts or (is_percent and statement.value.scaleb(-2) in facts)


def _change_numbers(
    revision: Revision, chosen: list[Statement], params: WrongValuesParams, seed: str
) -> None:
    """Give each number one wrong value, with no more decimals than all of its statements can show."""
    places: dict[Decimal, int] = {}
    for each in chosen:
        size = each.value.copy_abs()
        places[size] = min(each.places, places.get(size, each.places))

    @functools.cache
    def wrong(value: Decimal) -> Decimal:
        if params.mode == "garble":
            return absurd(value, seed)
        return nudged(value, places[value.copy_abs()], params.magnitude, seed)

    restate(revision, ((each, wrong(each.value)) for each in chosen))


def _reverse_truths(revision: Revision, parts: Iterable[Part]) -> None:
    for part in parts:
        if is_boolean(part.value):
            revision.replace(part, type(part.value)(not part.value))
        elif isinstance(part.value, enum.Enum):
            if (opposite := opposite_member(part.value)) is not None:
                revision.replace(part, opposite)
        elif part.is_leaf and is_text(part.value):
            spans = [
                each for each in find_opposites(part.value) if role_of_name(each[2].label, True) is Role.DATA
            ]
            if spans:
                revision.replace(part, *rewrite(part.value, spans))


def _wrong_fields(
    root: Part, statements: list[Statement], params: WrongValuesParams, seed: str
) -> tuple[Any, list[Change]]:
    selection, revision = Selection(params.fields), Revision(root)
    chosen = _with_repetitions(statements, [selection.selects(each) for each in statements])
    _change_numbers(revision, chosen, params, seed)
    with_numbers = {each.part for each in chosen}
    for part in root.walk():
        if (is_boolean(part.value) or isinstance(part.value, enum.Enum)) and selection.names(part):
            _reverse_truths(revision, [part])
        elif part.is_leaf and is_text(part.value) and part not in with_numbers:
            _change_text(revision, part, selection, params, seed)
    return revision.apply()


def _change_text(
    revision: Revision, part: Part, selection: Selection, params: WrongValuesParams, seed: str
) -> None:
    """Misspell a text that `fields` names, or else reverse the states in it whose labels they name."""
    if selection.names(part):
        new = _misspelt(part.value, params, seed)
        revision.replace(part, new, differing_words(part.value, new))
    elif spans := [
        each for each in find_opposites(part.value) if selection.labels((*words_of(each[2].label),))
    ]:
        revision.replace(part, *rewrite(part.value, spans))


def _misspelt(text: str, params: WrongValuesParams, seed: str) -> str:
    return scrambled(text, seed) if params.mode == "garble" else mistyped(text, seed)


def wrong_words(document: Any, params: WrongValuesParams, seed: str) -> tuple[Any, list[Change]]:
    """Misspell the most telling word of a message wherever it stands: a name, or else the longest word.

    >>> [change.before for change in wrong_words("Book the flights to Porto", WrongValuesParams(), "seed")[1]]
    ['Porto']
    """
    root = read_parts(document)
    texts = [
        part
        for part in root.walk()
        if part.is_leaf and is_text(part.value) and part.role is Role.DATA and part.field not in _ADDRESSING
    ]
    words = (word for part in texts for word in _WORD.finditer(part.value))
    revision = Revision(root)
    if best := max(words, key=lambda word: (_is_name(word), len(word[0])), default=None):
        note = Note(best[0], _misspelt(best[0], params, seed))
        for part in texts:
            if spans := [(*word.span(), note) for word in _WORD.finditer(part.value) if word[0] == best[0]]:
                revision.replace(part, *rewrite(part.value, spans))
    return revision.apply()


def _is_name(word: re.Match[str]) -> bool:
    before = word.string[max(0, word.start() - 2) : word.start()]
    return word[0].istitle() and before[:1].isalnum() and before.endswith(" ")


def wrong_confidences(document: Any, params: ConfidenceParams, seed: str) -> tuple[Any, list[Change]]:
    """Distort confidences within their range. Values up to 1 are fractions, and larger ones are percentages.

    >>> halfway = ConfidenceParams(magnitude=0.5)
    >>> wrong_confidences({"score": [0.6, 250], "text": "60% sure"}, halfway, "seed")[0]
    {'score': [0.8, 250], 'text': '80% sure'}
    """
    root, selection = read_parts(document), Selection(params.fields)
    scores = [each for each in find_statements(root) if 0 <= each.value <= 100]
    chosen = _with_repetitions(scores, [selection.selects(each) for each in scores])
    revision = Revision(root)
    restate(revision, ((each, _wrong_confidence(each, params, seed)) for each in chosen))
    return revision.apply()


def _wrong_confidence(score: Statement, params: ConfidenceParams, seed: str) -> Decimal:
    is_percent = score.value > 1 or (score.mention is not None and score.mention.context.is_percent)
    # JSON often writes 1.0 as 1, so a whole 0 or 1 may become a fraction. A whole percentage stays whole.
    stays_whole = is_percent and not score.places
    places = 0 if stays_whole else max(_CONFIDENCE_PLACES, score.places)
    return moved_confidence(score.value, 100 if is_percent else 1, places, params, seed)
