"""Applies the faults that change what a receiver gets: copies of a request, half of it, or wrong values."""

from typing import Any

import msgspec

from faultstream.agent.calls import Change, NoEffect
from faultstream.agent.edits import Edit
from faultstream.agent.effects.channel import Reply, was_sent
from faultstream.agent.effects.passage import Passage
from faultstream.agent.engine import CallFault
from faultstream.agent.records import succeeded

_NOT_READ = (401, 403, 404, 405, 408, 413, 415, 429)
"""Statuses by which a receiver turns a request away whatever values it holds."""


async def duplicate(passage: Passage[Reply], injection: CallFault, copies: int) -> None:
    await passage.successful_reply()
    if not passage.channel.is_repeatable:
        raise NoEffect("the request cannot be sent again")
    statuses: list[int | None] = []
    for _ in range(copies - 1):
        if injection.lifted.done():
            break
        try:
            passage.alter("request", [])  # A sender that leaves now does not undo the copy.
            statuses.append(passage.channel.status(await passage.channel.deliver()))
        except ConnectionError as error:  # The agent must not see a duplicate's error.
            statuses += [None] * was_sent(error)
    if all(status in _NOT_READ for status in statuses):
        raise NoEffect("no copy reached the upstream")
    injection.copies_landed = sum(map(succeeded, statuses))
    passage.hit()


async def halve(passage: Passage[Reply], edit: Edit) -> None:
    if not (changes := passage.channel.edit_request(edit)):
        raise NoEffect("the request holds no batch of two or more")
    passage.alter("request", changes)
    await passage.successful_reply()
    passage.hit()


async def corrupt(passage: Passage[Reply], edits: list[Edit]) -> None:
    """Deliver the message as the first edit that changes something leaves it."""
    sent: list[object] = []

    def edit_and_keep(document: Any) -> tuple[Any, list[Change]]:
        edited, changes = next((result for edit in edits if (result := edit(document))[1]), (document, []))
        sent.append(edited)
        return edited, changes

    if not (changes := passage.channel.edit_request(edit_and_keep)):
        raise NoEffect("the message holds no value to change")
    passage.alter("request", changes)
    passage.engine.trace_changes(passage.exchange, "request", passage.exchange.call.body, _as_bytes(sent))
    status = passage.channel.status(await passage.deliver())
    # An agent that objects to a message, or acts on it and then fails, has read it all the same.
    objects = passage.exchange.call.to == "agent" and 400 <= status < 500 and status not in _NOT_READ
    if not (objects or passage.engine.receiver_has_acted(passage.exchange)):
        await passage.successful_reply()
    passage.hit()


def _as_bytes(document: object) -> bytes:
    try:
        return msgspec.json.encode(document, enc_hook=repr)
    except (TypeError, ValueError, RecursionError):
        return repr(document).encode(errors="replace")
