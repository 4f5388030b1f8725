"""Collects the changes that an edit wants, and makes those that a model would see on a copy of the reply."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from faultstream.agent.calls import Change
from faultstream.agent.edits.parts import Part
from faultstream.redaction import HIDDEN, Secrets, names_a_secret, secrets_in

MAX_CHANGES = 1000
"""An edit makes all of its changes, and reports this many."""
MAX_TEXT = 80
_MAX_SEPARATE_TRIALS = 50


class Note(NamedTuple):
    """A value before and after, as it is written, with the words that name it if it stands in prose."""

    before: str
    after: str
    label: str = ""


class Revision:
    """The changes to one reply. The reply itself is never modified, and unchanged parts are not copied."""

    def __init__(self, root: Part) -> None:
        self._root = root
        self._values: dict[Part, Any] = {}
        self._names: dict[Part, str] = {}
        self._notes: dict[Part, list[Note]] = {}
        self._touched: set[Part] = set()

    def replace(self, part: Part, value: Any, notes: Iterable[Note] = ()) -> None:
        self._values[part] = value
        if notes:
            self._notes[part] = list(islice(notes, MAX_CHANGES))
        self._touch(part)

    def rename(self, part: Part, name: str) -> None:
        self._names[part] = name
        self._touch(part)

    def apply(self) -> tuple[Any, list[Change]]:
        value, changed = self._rebuild(self._root)
        return value, list(islice(self._changes(changed), MAX_CHANGES))

    def _touch(self, part: Part | None) -> None:
        while part and part not in self._touched:
            self._touched.add(part)
            part = part.parent

    def _changes(self, parts: list[Part]) -> Iterator[Change]:
        for part in parts:
            if part in self._names:
                yield Change(part.pointer, _short(part.field), _short(self._names[part]))
            else:
                for note in self._notes.get(part) or [Note(str(part.value), str(self._values[part]))]:
                    yield change_of(part, note)

    def _rebuild(self, part: Part) -> tuple[Any, list[Part]]:
        """Return the part's new value, and the parts in it that changed."""
        if part in self._values:
            return self._values[part], [part]
        values, names, changed = {}, {}, {}
        for child in part.children:
            if child in self._touched:
                value, below = self._rebuild(child)
                if below:
                    values[child.key], changed[child.key] = value, below
                if child in self._names:
                    names[child.key], changed[child.key] = self._names[child], [child, *below]
        container = part.container
        if not (container and changed) or (part.twins and len(changed) < len(part.children)):
            return part.value, []
        try:
            if self._names and not part.is_envelope:
                copied = container.reshaped(values, names)
                is_shown = not container.may_hide or _texts_differ(part, copied)
                changed = changed if is_shown else {}
            else:
                changed = {key: changed[key] for key in shown_keys(part, values)}
                copied = container.replaced({key: values[key] for key in changed}) if changed else None
        except Exception:  # Copying runs the user's code, which may raise anything.
            return part.value, []
        return copied if changed else part.value, [each for below in changed.values() for each in below]


def rewrite(text: str, spans: Iterable[tuple[int, int, Note]]) -> tuple[str, list[Note]]:
    """Replace spans of a text, given in order, with what their notes say comes after."""
    notes: list[Note] = []
    pieces, position = [], 0
    for start, end, note in spans:
        pieces += [text[position:start], note.after]
        if len(notes) < MAX_CHANGES:
            notes.append(note)
        position = end
    return "".join(pieces) + text[position:], notes


def shown_keys(part: Part, values: Mapping[Any, Any]) -> list[Any]:
    """Return the keys whose new values show in the part's text. A custom `__str__` may leave some out."""
    container = part.container
    if container is None or not container.may_hide or part.is_envelope:
        return list(values)
    trials = [{key: values[key]} for key in values] if len(values) <= _MAX_SEPARATE_TRIALS else [values]
    true_texts = container.texts(part.value, nested=part.is_nested)
    shown: list[Any] = []
    for trial in trials:
        try:
            if _texts_differ(part, container.replaced(trial), true_texts):
                shown.extend(trial)
        except Exception:  # The container may refuse the value, as an array of bytes refuses 1000.
            continue
    return shown


def _texts_differ(part: Part, copied: Any, true_texts: list[str] | None = None) -> bool:
    assert part.container
    if type(copied) is not type(part.value):
        return True
    texts = functools.partial(part.container.texts, nested=part.is_nested)
    return all(true != new for true, new in zip(true_texts or texts(part.value), texts(copied), strict=False))


def change_of(part: Part, note: Note) -> Change:
    """Describe a change for the log, without the values if a field above it is named like a secret."""
    names = [note.label, *(name for above in part.lineage() for name in above.names)]
    if any(map(names_a_secret, names)):
        return Change(part.pointer, HIDDEN, HIDDEN)
    return Change(part.pointer, _short(note.before), _short(note.after))


def _short(text: str) -> str:
    """Cut a text between words, and hide the credentials in it."""
    if len(text) > MAX_TEXT:
        text = text[:MAX_TEXT].rpartition(" ")[0] + " …"
    text = text.encode(errors="replace").decode()
    return Secrets(secrets_in(text)).hide(text).strip()
