"""Makes plausible wrong values. A field's true value always maps to the same wrong one, so re-reads agree."""

import math
import random
import string
from decimal import Decimal
from typing import Any

from faultstream.agent.calls import matches
from faultstream.agent.edits import is_identifier
from faultstream.agent.rules import ConfidenceParams, WrongValuesParams

Number = int | float | Decimal


def wrong_value(params: WrongValuesParams, seed: str, field: str, value: Any) -> Any:
    """Return a wrong value of the same type, or the value itself if the rule does not select the field.

    >>> [wrong_value(WrongValuesParams(), "seed", field, 0) for field in ("order_id", "qty")]
    [0, 1]
    """
    by_default = _is_number(value) and not is_identifier(field)
    if not (matches(field, params.fields) if params.fields else by_default):
        return value
    if isinstance(value, bool):
        return not value
    if _is_number(value):
        draws = _draws(seed, field, value)
        return _absurd(value, draws) if params.mode == "garble" else _nudged(value, params.magnitude, draws)
    if type(value) is str:
        draws = _draws(seed, field, value)
        return _scrambled(value, draws) if params.mode == "garble" else _mistyped(value, draws)
    return value


def wrong_confidence(params: ConfidenceParams, seed: str, field: str, value: Any) -> Any:
    """Move a score from 0 to 1, or a percentage above 1, and keep it in its range.

    >>> halfway = ConfidenceParams(magnitude=0.5)
    >>> [wrong_confidence(halfway, "seed", "confidence", score) for score in (0.6, 60, 250)]
    [0.8, 80, 250]
    """
    if not (_is_number(value) and 0 <= value <= 100 and matches(field, params.fields)):
        return value
    score, top = float(value), 1 if value <= 1 else 100
    goals = {"inflate": top, "deflate": 0, "invert": top - score}
    goal = goals[params.mode] if params.mode in goals else top * _draws(seed, field, value).random()
    moved = score + params.magnitude * (goal - score)
    # JSON writes a score of 1.0 as 1 as often as not, so a whole number is kept whole only as a percentage.
    is_fraction = top == 1 and isinstance(value, int)
    new = round(moved, 4) if is_fraction else _cast_like(value, moved, max(4, _places(value)))
    return value if new == value else new


def _nudged(value: Number, magnitude: float, draws: random.Random) -> Number:
    sign, places = draws.choice((-1, 1)), _places(value)
    exact = Decimal(str(value))
    step = abs(exact) * Decimal(draws.uniform(magnitude / 2, magnitude))
    if value == 0:
        return type(value)(1)  # Up, as few counts and amounts can be negative.
    new = _cast_like(value, exact + sign * max(step, Decimal(10) ** -places), places)
    return new if new != value and _is_number(new) else _cast_like(value, exact / 2, places)


def _absurd(value: Number, draws: random.Random) -> Number:
    return type(value)(draws.randrange(10**8, 10**9) * (-1 if value >= 0 else 1))


def _mistyped(text: str, draws: random.Random) -> str:
    """Replace one character with another of its class, so that a date or an amount keeps its shape."""
    places = [index for index, character in enumerate(text) if character.isalnum()]
    if not places:
        return text + draws.choice(string.ascii_lowercase)
    index = draws.choice(places)
    old = text[index]
    letters = string.ascii_uppercase if old.isupper() else string.ascii_lowercase
    new = draws.choice((string.digits if old.isdigit() else letters).replace(old, ""))
    return text[:index] + new + text[index + 1 :]


def _scrambled(text: str, draws: random.Random) -> str:
    return "".join(draws.choices("#%&?@~^$", k=min(len(text), 40) + 3))


def _cast_like(original: Number, new: float | Decimal, places: int) -> Number:
    """Give a number the original's type and precision, so that extra decimals do not reveal the fault."""
    if isinstance(original, int):
        return round(new)
    return type(original)(f"{new:.{places}f}")


def _places(value: Number) -> int:
    return 0 if isinstance(value, int) else max(2, -int(Decimal(str(value)).as_tuple().exponent))


def _is_number(value: object) -> bool:
    return type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value))


def _draws(seed: str, field: str, value: object) -> random.Random:
    return random.Random(f"{seed}:{field}:{value}".encode(errors="replace"))
