"""The Kafka headers that say which worker a record is for, and where a replay's records begin."""

from typing import Annotated

import msgspec

from faultstream.streams.kafka.cursor import Message, Positions

Headers = list[tuple[str, bytes]]

REPLAYS = "replays"
"""The group of the records that standing workers score in their process for replays."""

_GROUP = "faultstream-group"
_STARTS = "faultstream-starts"
_Starts = list[tuple[str, int, Annotated[int, msgspec.Meta(ge=0, lt=2**62)]]]


def for_group(group: str | None) -> Headers:
    """A group is `REPLAYS` or a command's own worker. The live runs of standing workers have none."""
    return [(_GROUP, group.encode())] if group else []


def group_of(message: Message) -> str | None:
    value = dict(message.headers).get(_GROUP)
    return None if value is None else value.decode(errors="replace")


def for_starts(starts: Positions) -> Headers:
    """On a `RunStarted`: offsets that the input topics had reached before it was written."""
    return [(_STARTS, msgspec.json.encode([(*where, offset) for where, offset in starts.items()]))]


def starts_of(message: Message) -> dict[str, int]:
    """Return those offsets in the message's own partition, by topic."""
    try:
        starts = msgspec.json.decode(dict(message.headers).get(_STARTS) or b"[]", type=_Starts)
    except ValueError:
        return {}
    return {topic: offset for topic, partition, offset in starts if partition == message.partition}
