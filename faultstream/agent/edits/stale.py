"""Compares a reply with an older one by what the model reads, and serves the older one's data."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.container import without_addresses
from faultstream.agent.edits.containers import is_text
from faultstream.agent.edits.parts import Part, read_parts
from faultstream.agent.edits.revision import MAX_CHANGES, Note, Revision, change_of, shown_keys
from faultstream.agent.edits.roles import Role
from faultstream.agent.edits.statements import exact, is_boolean
from faultstream.agent.edits.texts import differing_words, text_differences

Difference = tuple[Part, Note]


def differences(current: Any, older: Any) -> list[Change]:
    """Say how an older reply differs from the current one, bookkeeping aside. `after` is the old value.

    >>> differences({"qty": 2, "request_id": "b"}, {"qty": 3, "request_id": "a"})
    [Change(pointer='/qty', before='2', after='3')]
    """
    now, then = read_parts(current), read_parts(older)
    has_data = any(
        part.role is Role.DATA and (is_boolean(part.value) or exact(part.value) is not None)
        for part in now.walk()
    )
    ignored = {Role.BOOKKEEPING, Role.DOUBTFUL} if has_data else {Role.BOOKKEEPING}
    return [change_of(*found) for found in _compare(now, then, ignored)]


def _compare(now: Part, then: Part, ignored: set[Role]) -> list[Difference]:
    if now.role in ignored and then.role in ignored:
        return []
    if type(now.value) is not type(then.value):
        now, then = _decoded(now), _decoded(then)
    if now.container is None or then.container is None:
        return [(now, note) for note in islice(_compare_leaves(now, then), MAX_CHANGES)]
    older = {child.key: child for child in then.children}
    found, older_values = {}, {}
    for child in now.children:
        if (twin := older.pop(child.key, None)) is None:
            if child.role not in ignored:
                found[child.key] = [(child, Note(_describe(child), ""))]
        elif below := _compare(child, twin, ignored):
            found[child.key], older_values[child.key] = below, twin.value
    if type(now.value) is type(then.value) and _keeps_its_shape(now, then):
        with contextlib.suppress(Exception):  # Rendering runs the user's code, which may raise anything.
            for key in older_values.keys() - shown_keys(now, older_values):
                del found[key]
    found |= {
        key: [(gone, Note("", _describe(gone)))] for key, gone in older.items() if gone.role not in ignored
    }
    if now.twins and then.twins and len(found) < len(now.children):
        return []
    return list(islice((each for below in found.values() for each in below), MAX_CHANGES))


def _decoded(part: Part) -> Part:
    while isinstance(part.value, str | bytes | bytearray) and len(part.children) == 1:
        part = part.children[0]
    return part


def _keeps_its_shape(now: Part, then: Part) -> bool:
    """Whether one value can take the other's members, which frames and arrays of two sizes cannot."""
    return getattr(now.value, "shape", None) == getattr(then.value, "shape", None)


def _compare_leaves(now: Part, then: Part) -> Iterator[Note]:
    if is_text(now.value) and is_text(then.value):
        if now.value != then.value:
            yield from (text_differences if now.role is Role.DATA else differing_words)(now.value, then.value)
    elif (number := exact(now.value)) is None or number != exact(then.value):
        before, after = _describe(now), _describe(then)
        if before != after:
            yield Note(before, after)


def _describe(part: Part) -> str:
    """Describe a value. A container's contents are left out, because a secret may be among them."""
    if part.container is not None:
        noun = "field" if any(each.name for each in part.children) else "item"
        return f"{len(part.children)} {noun}{'s' * (len(part.children) != 1)}"
    try:
        return without_addresses(str(part.value))
    except Exception:  # It is the user's code, which may raise anything.
        return ""


def with_older_payload(current: Any, older: Any) -> Any:
    """Return the older reply, but in the current one's envelope, which ties it to the call that it answers.

    >>> with_older_payload({"jsonrpc": "2.0", "id": 2, "result": 5}, {"jsonrpc": "2.0", "id": 1, "result": 4})
    {'jsonrpc': '2.0', 'id': 2, 'result': 4}
    """
    if not _wraps(now := read_parts(current)):
        return older
    _put_back(revision := Revision(now), now, read_parts(older))
    served, changes = revision.apply()
    return served if changes else older


def _put_back(revision: Revision, now: Part, then: Part) -> None:
    is_alike = type(now.value) is type(then.value) and len(now.children) == len(then.children)
    pairs = list(zip(now.children, then.children, strict=False))
    if is_alike and pairs and _wraps(now) and all(first.name == second.name for first, second in pairs):
        for first, second in pairs:
            _put_back(revision, first, second)
    else:
        revision.replace(now, then.value, [Note("", "")])


def _wraps(part: Part) -> bool:
    """Whether the part is an envelope, or a list or a text of nothing but envelopes."""
    children = part.children
    return part.is_envelope or (bool(children) and all(not each.name and _wraps(each) for each in children))
