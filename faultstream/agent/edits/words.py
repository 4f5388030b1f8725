"""The edit that corrupts a message which has nothing but words."""

import re
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.distortions import misspelt
from faultstream.agent.edits.parts import read_parts
from faultstream.agent.edits.revision import Note, Revision, rewrite
from faultstream.agent.edits.roles import Role
from faultstream.agent.rules.tools import WrongValuesParams

_WORD = re.compile(r"(?<![\w/@.<-])[^\W\d_]{3,40}(?![\w/@:=-]|\.\w)")
_ADDRESSING = ("to", "from", "sender", "receiver", "recipient", "agent", "method", "action")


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
        note = Note(best[0], misspelt(best[0], params, seed))
        for part in texts:
            if spans := [(*word.span(), note) for word in _WORD.finditer(part.value) if word[0] == best[0]]:
                revision.replace(part, *rewrite(part.value, spans))
    return revision.apply()


def _is_name(word: re.Match[str]) -> bool:
    before = word.string[max(0, word.start() - 2) : word.start()]
    return word[0].istitle() and before[:1].isalnum() and before.endswith(" ")
