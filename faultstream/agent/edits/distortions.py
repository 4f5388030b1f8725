"""Computes wrong numbers and words. Each depends only on the seed and the true one, so that reads agree."""

import decimal
import hashlib
import math
import random
import string
from decimal import Decimal

from faultstream.agent.rules.tools import ConfidenceParams, WrongValuesParams

_EXACT = decimal.Context(prec=2000)
"""The thread's own context may round, or trap."""


def _draws(seed: str, value: Decimal) -> tuple[float, bool]:
    """Draw a share and a direction from a number's digits, so that 12050 cents moves as $120.50 does."""
    digits = f"{value.copy_abs():f}".replace(".", "").strip("0")
    digest = hashlib.sha256(f"{seed}:{digits}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48, digest[6] < 128


def nudged(value: Decimal, places: int, magnitude: float, seed: str) -> Decimal:
    """Move a number by a share from half of `magnitude` to all of it, or else by one in its last place.

    >>> str(nudged(Decimal(0), 2, 0.1, "seed")), 180 <= nudged(Decimal(200), 0, 0.1, "seed") <= 220
    ('1', True)
    """
    if not value:
        return Decimal(1)  # A negative count or amount would look implausible.
    share, is_up = _draws(seed, value)
    units = int(value.copy_abs().scaleb(places, _EXACT))
    parts, whole = Decimal(str(magnitude)).as_integer_ratio()
    least, most = max(1, -(-units * parts // (2 * whole))), units * parts // whole
    step = least + max(0, most - least + 1) * int(share * 2**48) // 2**48
    # A share stays at or below 1, and a percentage at or below 100, so that neither looks impossible.
    tops = (100 * 10**places, 10**places) if places else (100,)
    if step < units and any(units <= top < units + step for top in tops):
        is_up = False
    moved = units + step if is_up else units - step
    return Decimal(-moved if value < 0 else moved).scaleb(-places, _EXACT)


def absurd(value: Decimal, seed: str) -> Decimal:
    return Decimal(math.floor(10**8 * (1 + 9 * _draws(seed, value)[0])) * (-1 if value >= 0 else 1))


def moved_confidence(score: Decimal, top: int, places: int, params: ConfidenceParams, seed: str) -> Decimal:
    """Move a confidence, which lies between 0 and `top`, towards the goal of the mode.

    >>> str(moved_confidence(Decimal(60), 100, 0, ConfidenceParams(magnitude=0.5), "seed"))
    '80'
    """
    true = float(score)
    goals = {"inflate": top, "deflate": 0, "invert": top - true, "random": top * _draws(seed, score)[0]}
    return Decimal(f"{true + params.magnitude * (goals[params.mode] - true):.{places}f}")


def misspelt(text: str, params: WrongValuesParams, seed: str) -> str:
    return _scrambled(text, seed) if params.mode == "garble" else _mistyped(text, seed)


def _mistyped(text: str, seed: str) -> str:
    """Replace a digit with a digit or a letter with a letter, so that a date or a code keeps its format."""
    rng = _seeded(seed, text)
    indexes = [index for index, character in enumerate(text) if character.isalnum()]
    if not indexes:
        return text + rng.choice(string.ascii_lowercase)
    index = rng.choice(indexes)
    old = text[index]
    letters = string.ascii_uppercase if old.isupper() else string.ascii_lowercase
    new = rng.choice((string.digits if old.isdigit() else letters).replace(old, ""))
    return text[:index] + new + text[index + 1 :]


def _scrambled(text: str, seed: str) -> str:
    return "".join(_seeded(seed, text).choices("#%&?@~^$", k=min(len(text), 40) + 3))


def _seeded(seed: str, text: str) -> random.Random:
    return random.Random(f"{seed}:{text}".encode(errors="replace"))
