"""Decides which values a rule's `fields` select, and which others only repeat them."""

from collections.abc import Sequence
from decimal import Decimal

from faultstream.agent.calls import matches
from faultstream.agent.edits.names import Kind, kind_of_name, words_of
from faultstream.agent.edits.parts import Part
from faultstream.agent.edits.roles import BARE_FIELD, Role
from faultstream.agent.edits.statements import Statement

_MAX_NAME_WORDS = 4


class Selection:
    """Decides what a rule's `fields` select."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = globs
        self._word_globs = [
            "*".join("_".join(words_of(piece)) for piece in glob.split("*")) for glob in globs
        ]
        self._fields: dict[str, bool] = {}
        self._labels: dict[tuple[str, ...], bool] = {}
        self._holders: dict[Part, bool] = {}

    def names(self, part: Part) -> bool:
        """Whether a glob matches the nearest name above the part."""
        named = part if part.has_own_name else next((each for each in part.lineage() if each.names), part)
        return any(map(self._matches, [*named.names, part.field]))

    def holds(self, part: Part | None) -> bool:
        """Whether a glob matches any name above the part."""
        if part is None:
            return False
        if part not in self._holders:
            names = [part.field] if part.field != BARE_FIELD else []
            self._holders[part] = any(map(self._matches, part.names or names)) or self.holds(part.parent)
        return self._holders[part]

    def selects(self, statement: Statement) -> bool:
        part, mention = statement.part, statement.mention
        if mention and self.labels(mention.context.label):
            # In "the total for invoice 7", the label names another number than the invoice's.
            return statement.role < Role.LABEL or self._is_last_word(mention.context.label)
        if self.names(part):
            return not statement.is_in_words or statement.role < Role.LABEL or part.role >= Role.LABEL
        is_label = statement.role is Role.LABEL or kind_of_name(part.field) in (Kind.IDENTIFIER, Kind.LABEL)
        return not is_label and self.holds(part.parent)

    def labels(self, words: tuple[str, ...]) -> bool:
        """Whether a glob matches some adjacent words, however either spells the gaps between them."""
        if words not in self._labels:
            runs = (
                words[start : start + length]
                for start in range(len(words))
                for length in range(1, _MAX_NAME_WORDS + 1)
            )
            self._labels[words] = any(matches("_".join(run), self._word_globs) for run in runs if all(run))
        return self._labels[words]

    def _is_last_word(self, words: tuple[str, ...]) -> bool:
        before = words[: words.index("")]
        return any(matches("_".join(before[start:]), self._word_globs) for start in range(len(before)))

    def _matches(self, name: str) -> bool:
        if name not in self._fields:
            in_words = "_".join(words_of(name))
            self._fields[name] = matches(name, self._globs) or matches(in_words, self._globs)
        return self._fields[name]


def with_repetitions(statements: list[Statement], chosen: Sequence[bool]) -> list[Statement]:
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
