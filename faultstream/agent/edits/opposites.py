"""Finds the words of a text that state one of two things, such as "in stock", and gives their opposites."""

import enum
import re
from collections.abc import Iterator

from faultstream.agent.edits.revision import Note

_PAIRS = (
    ("true", "false"),
    ("yes", "no"),
    ("in stock", "out of stock"),
    ("in_stock", "out_of_stock"),
    ("available", "unavailable"),
    ("paid", "unpaid"),
    ("open", "closed"),
    ("active", "inactive"),
    ("enabled", "disabled"),
    ("valid", "invalid"),
    ("approved", "rejected"),
    ("allowed", "denied"),
    ("eligible", "ineligible"),
    ("verified", "unverified"),
    ("confirmed", "cancelled"),
    ("online", "offline"),
    ("healthy", "unhealthy"),
    ("locked", "unlocked"),
    ("passed", "failed"),
    ("on time", "delayed"),
    ("completed", "pending"),
    ("running", "stopped"),
    ("sunny", "rainy"),
)
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_OPPOSITES |= {"sold out": "in stock", "canceled": "confirmed", "overdue": "paid", "declined": "approved"}
_OPPOSITES |= dict.fromkeys(("delivered", "shipped"), "pending")
_STATE = "|".join(map(re.escape, _OPPOSITES))
_STATED = re.compile(
    rf"""(?ix)
    (?: \A\s*+ | (?P<label>\b\w{{1,40}}+)["'*]{{0,2}}[:=>]\ ?["'*]{{0,2}} | [|,;\t]\ ?
      | (?P<verb>\b(?:is|are|was|were|been|it's)\ (?:(?:currently|now|still|already|always|not)\ )?) )
    (?P<state>{_STATE})\b
    (?(verb)|(?=\s*+\Z|\ *+[.,;!|<)"'*\t\r\n]))
    """,
    re.ASCII,
)


def find_opposites(text: str) -> Iterator[tuple[int, int, Note]]:
    """Yield each state with its opposite, where it is a whole value or follows a label or "is".

    >>> [note.after for _, _, note in find_opposites("Tea is In stock. There is no open order. Paid: NO")]
    ['Out of stock', 'YES']
    """
    for found in _STATED.finditer(text):
        state = found["state"]
        if found["verb"] and state.lower() in ("yes", "no"):
            continue
        opposite = _OPPOSITES[state.lower()]
        if state[0].isupper():
            opposite = opposite.upper() if state.isupper() else opposite.capitalize()
        yield *found.span("state"), Note(state, opposite, found["label"] or "")


def opposite_member(member: enum.Enum) -> enum.Enum | None:
    """Return the member of the same enumeration that states the opposite, if it has one."""
    opposite = _OPPOSITES.get(str(member.name).lower(), "").replace(" ", "_")
    return next((each for each in type(member) if str(each.name).lower() == opposite), None)
