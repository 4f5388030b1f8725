"""The edit of `silently_wrong_values`, which changes numbers, truths, and the strings that a rule names."""

import enum
import functools
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.distortions import absurd, misspelt, nudged
from faultstream.agent.edits.names import Kind, kind_of_name, words_of
from faultstream.agent.edits.opposites import find_opposites, opposite_member
from faultstream.agent.edits.parts import Part, read_parts
from faultstream.agent.edits.revision import Revision, rewrite
from faultstream.agent.edits.roles import Role, role_of_name
from faultstream.agent.edits.selection import Selection, with_repetitions
from faultstream.agent.edits.statements import Statement, find_statements, is_boolean, restate
from faultstream.agent.edits.texts import differing_words
from faultstream.agent.rules.tools import WrongValuesParams

_MIN_TELLING_ID = 100
"""A smaller number in a text may equal an identifier by chance."""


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
    return with_repetitions(statements, chosen)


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
    chosen = with_repetitions(statements, [selection.selects(each) for each in statements])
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
        new = misspelt(part.value, params, seed)
        revision.replace(part, new, differing_words(part.value, new))
    elif spans := [
        each for each in find_opposites(part.value) if selection.labels((*words_of(each[2].label),))
    ]:
        revision.replace(part, *rewrite(part.value, spans))
