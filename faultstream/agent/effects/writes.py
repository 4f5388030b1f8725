"""Applies the faults that change what a receiver gets: copies of a request, half of it, or wrong values."""

from typing import Any

import msgspec

from faultstream.agent.calls import Change, NoEffect
from faultstream.agent.edits import Edit
from faultstream.agent.effects.channel import Reply, was_sent
from faultstream.agent.effects.passage import Passage
from faultstream.agent.engine import CallFault
from faultstream.agent.records import succeeded, was_read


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
    if not any(status is None or was_read(status) for status in statuses):
        raise NoEffect("no copy reached the upstream")
    injection.copies_landed = sum(map(succeeded, statuses))
    passage.hit()


async def halve(passage: Passage[Reply], edit: Edit) -> None:
    if not (changes := passage.channel.edit_request(edit)):
        raise NoEffect("the request holds no batch of two or more")
    passage.alter("request", changes)
    reply = await _deliver_changed(passage)
    if passage.exchange.call.to != "agent" and (status := passage.channel.status(reply)) >= 400:
        raise NoEffect(f"the upstream answered {status}")  # A tool that refuses the batch stores no part.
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
    await _deliver_changed(passage)
    passage.hit()


async def _deliver_changed(passage: Passage[Reply]) -> Reply:
    """Deliver a changed request, and raise `NoEffect` if its receiver never read it."""
    try:
        reply = await passage.deliver()
    except ConnectionError as error:
        if was_sent(error):  # The receiver broke off, perhaps because of what it read.
            passage.hit()
        raise
    if not passage.engine.receiver_has_acted(passage.exchange):
        passage.channel.confirm_read(reply)
    return reply


def _as_bytes(document: object) -> bytes:
    try:
        return msgspec.json.encode(document, enc_hook=repr)
    except (TypeError, ValueError, RecursionError):
        return repr(document).encode(errors="replace")
