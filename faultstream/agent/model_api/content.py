"""Collects the text and arguments of a model's reply, streamed or not, and rewrites every copy of them."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit, edit_value
from faultstream.agent.effects import NoEffect
from faultstream.agent.model_api.wire import Json, Part, Slot, WireFormat, parse_object
from faultstream.agent.rules.model import Malformation

_EXCERPT_CHARACTERS = 60


class _Span(NamedTuple):
    """The characters of its part that a slot holds."""

    slot: Slot
    start: int
    end: int
    new: int
    """How many of them no earlier slot held."""


class Content:
    """What a model has said so far. One `cut`, `malform` or `edit` then changes the added documents."""

    def __init__(self, wire: WireFormat) -> None:
        self.size = 0
        """The characters in all parts."""
        self.size_before_arguments = 0
        self._wire = wire
        self._texts: dict[Part, str] = {}
        self._spans: list[_Span] = []
        self._is_finished = False

    def add(self, document: Json) -> None:
        self._is_finished |= self._wire.finishes(document)
        for slot in self._wire.slots(document):
            known, text = self._texts.get(slot.part, ""), slot.read()
            start = len(known) if slot.is_piece else 0
            new = text[len(known) - start :]
            self._texts[slot.part] = known + new
            self._spans.append(_Span(slot, start, start + len(text), len(new)))
            if self.size == self.size_before_arguments and not slot.part.is_arguments:
                self.size_before_arguments += len(new)
            self.size += len(new)

    def check(self) -> None:
        """Raise `NoEffect` unless this is a whole reply with something in it."""
        if not self._is_finished:
            raise NoEffect("the upstream did not finish a reply")
        if not self.size:
            raise NoEffect("the reply holds no text or arguments")

    def encoded(self) -> bytes:
        return "\n".join(self._texts.values()).encode(errors="replace")

    def cut(self, characters: int) -> tuple[Part, list[Change]]:
        """Keep only the first characters, of which some must be lost. Return the last part that began."""
        kept: dict[Part, str] = {}
        for slot, _, end, new in self._spans:
            if new > characters:
                kept[slot.part] = self._texts[slot.part][: end - new + characters]
                break
            if new:
                kept[slot.part] = self._texts[slot.part][:end]
            characters -= new
        return max(kept), self._rewrite(dict.fromkeys(self._texts, "") | kept)

    def malform(self, mode: Malformation) -> list[Change]:
        """Damage the arguments of the first tool call that has any."""
        for slot, *_ in self._spans:
            text = self._texts[slot.part]
            if slot.part.is_arguments and (arguments := parse_object(text)):
                if mode == "invalid_json" and not isinstance(slot.holder[slot.key], str):
                    mode = "missing_argument"  # An object cannot be invalid JSON.
                return self._rewrite({slot.part: _malformed(text, arguments, mode)})
        raise NoEffect("the reply holds no tool call with arguments")

    def edit(self, edit: Edit) -> list[Change]:
        """Make an edit to each part, as to a tool's result."""
        texts, changes = {}, []
        for part, text in self._texts.items():
            texts[part], made = edit_value(text, edit)
            changes += [Change(part.pointer + each.pointer, each.before, each.after) for each in made]
        if not changes:
            raise NoEffect("the reply holds no field to change")
        self._rewrite(texts)
        return changes

    def _rewrite(self, texts: Mapping[Part, str]) -> list[Change]:
        """Give parts new texts. Each piece keeps its length, except that the last takes what is left."""
        texts = {part: text for part, text in texts.items() if text != self._texts[part]}
        for slot, start, end, _ in self._spans:
            if slot.part in texts and end > start:
                slot.write(texts[slot.part][start : end if end < len(self._texts[slot.part]) else None])
        changes = [_change(part, self._texts[part], text) for part, text in texts.items()]
        self._texts |= texts
        return changes


def _malformed(text: str, arguments: Json, mode: Malformation) -> str:
    """Damage a tool call's arguments, so that a client which repairs JSON cannot get the true ones back.

    >>> for mode in ("invalid_json", "missing_argument", "wrong_type"):
    ...     print(_malformed('{"id": 7, "paid": true}', {"id": 7, "paid": True}, mode))
    {"id": 7, "
    {"paid": true}
    {"id": {"value": 7}, "paid": true}
    """
    first = next(iter(arguments))
    match mode:
        case "invalid_json":
            return text.strip()[: len(text.strip()) // 2]
        case "missing_argument":
            del arguments[first]
        case "wrong_type":
            value = arguments[first]
            arguments[first] = [value] if isinstance(value, dict) else {"value": value}
    return json.dumps(arguments, ensure_ascii=False)


def _change(part: Part, before: str, after: str) -> Change:
    """Describe a change by the text around the first difference."""
    same = next(
        (index for index, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), len(after)
    )
    start = max(0, same - _EXCERPT_CHARACTERS // 2)
    return Change(part.pointer, *(text[start : start + _EXCERPT_CHARACTERS] for text in (before, after)))
