"""Lists every number that a reply states, in a field or in text, and writes other numbers in their places."""

import math
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.parts import Part
from faultstream.agent.edits.prose import Mention, find_numbers
from faultstream.agent.edits.revision import Note, Revision, rewrite
from faultstream.agent.edits.roles import Role

_MAX_EXPONENT = 400
_MIN_FLOAT_PLACES = 2


class Statement(NamedTuple):
    """One place where a reply gives a number."""

    part: Part
    value: Decimal
    places: int
    """How many decimals the place can take without looking altered."""
    role: Role
    mention: Mention | None = None

    @property
    def is_in_text(self) -> bool:
        """Whether the number is only a piece of a string."""
        return self.mention is not None and self.mention.end - self.mention.start < len(self.part.value)

    @property
    def is_in_words(self) -> bool:
        """Whether the number stands among other text, and under no key of its own."""
        if self.mention is None or self.mention.context.key:
            return False
        return self.is_in_text or not self.part.has_own_name


def find_statements(root: Part) -> list[Statement]:
    statements = []
    for part in root.walk():
        if not part.is_leaf:
            continue
        if is_text(part.value):
            for mention in find_numbers(part.value, part.field, part.role):
                value, places = mention.numeral.value, mention.numeral.places
                statements.append(Statement(part, value, places, mention.context.role, mention))
        elif (number := exact(part.value)) is not None:
            places = 0 if is_whole(part.value) else max(_MIN_FLOAT_PLACES, _places(number))
            statements.append(Statement(part, number, places, part.role))
    return statements


def exact(value: Any) -> Decimal | None:
    """Return a finite number as a Decimal, and None for anything else, booleans and enumerations included."""
    if type(value) is int:
        number = Decimal(value) if value.bit_length() < 4 * _MAX_EXPONENT else None
    elif type(value) in (float, Decimal) or _is_numpy(value, "iuf"):
        number = Decimal(str(value))
    else:
        return None
    return (
        number
        if number is not None and number.is_finite() and abs(number.adjusted()) < _MAX_EXPONENT
        else None
    )


def is_whole(value: Any) -> bool:
    return type(value) is int or _is_numpy(value, "iu")


def is_boolean(value: Any) -> bool:
    return type(value) is bool or _is_numpy(value, "b")


def _is_numpy(value: Any, kinds: str) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.generic) and value.dtype.kind in kinds


def _places(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def restate(revision: Revision, numbers: Iterable[tuple[Statement, Decimal]]) -> None:
    """Put new numbers in the places of statements, which are in the reply's order."""
    changed = ((statement, new) for statement, new in numbers if new != statement.value)
    for part, group in groupby(changed, key=lambda pair: pair[0].part):
        if is_text(part.value):
            revision.replace(part, *rewrite(part.value, _written(part.value, group)))
        else:
            [(_, new)] = group
            if str(value := _cast_like(part.value, new)) != str(part.value):
                revision.replace(part, value)


def _written(text: str, numbers: Iterable[tuple[Statement, Decimal]]) -> Iterator[tuple[int, int, Note]]:
    for statement, new in numbers:
        assert statement.mention
        start, end, numeral, context = statement.mention
        yield start, end, Note(text[start:end], numeral.write(new), context.name)


def _cast_like(original: Any, new: Decimal) -> Any:
    """Give a number the original's type and precision, so that extra decimals do not reveal the fault."""
    if isinstance(original, Decimal):
        needed = len(f"{new:f}".partition(".")[2].rstrip("0"))
        return Decimal(f"{new:.{max(needed, _places(original))}f}")
    plain = int(new) if is_whole(original) and new == int(new) else float(new)
    if isinstance(plain, float) and (plain == original or not math.isfinite(plain)):
        plain = float(original) / 2  # The change was too fine or too large for a float.
    if type(original) in (int, float):
        return plain
    numpy = sys.modules["numpy"]
    if is_whole(original):
        limits = numpy.iinfo(original.dtype)
        fits = isinstance(plain, int) and limits.min <= plain <= limits.max
    else:
        fits = abs(plain) <= float(numpy.finfo(original.dtype).max)
    return type(original)(plain) if fits else plain
