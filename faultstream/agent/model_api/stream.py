"""Passes a model's streamed reply on as it arrives, and holds back only what a fault may yet change.

A reply's length is known only at its end. So a fault that acts halfway lets one character pass for every two
that arrive, and acts when the upstream has finished. It then loses half of a reply of any length.
"""

import json
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from faultstream.agent.http.events import Event, read_events
from faultstream.agent.http.messages import EVENT_STREAM, HttpMessage
from faultstream.agent.model_api.content import Content
from faultstream.agent.model_api.wire import Json, WireFormat, parse_object

Allowance = Callable[[Content], int]
"""Says how many characters of the content so far are sure to come before the fault."""


class _Held(NamedTuple):
    event: Event
    document: Json
    """The event's data, which is empty for a comment or for `[DONE]`."""
    size: int
    """The characters of content up to the end of this event."""


def is_stream(reply: HttpMessage, wire: WireFormat) -> bool:
    """Return whether a reply is a stream of events, which some servers send under another media type."""
    return reply.media_type == EVENT_STREAM or (wire.asks_for_stream and not reply.is_json)


class Stream:
    """The events of one reply."""

    def __init__(self, reply: HttpMessage, wire: WireFormat) -> None:
        self.content = Content(wire)
        self.sent: list[Json] = []
        self.sent_size = 0
        self._events = read_events(reply)
        self._held: deque[_Held] = deque()

    @property
    def held(self) -> list[Json]:
        return [held.document for held in self._held if held.document]

    async def flow(self, allowance: Allowance) -> AsyncIterator[Event]:
        """Read the whole reply, and yield each event as soon as the allowance covers it."""
        async for event in self._events:
            document = parse_object(event.data)
            self.content.add(document)
            self._held.append(_Held(event, document, self.content.size))
            while self._held and self._held[0].size <= allowance(self.content):
                free, document, self.sent_size = self._held.popleft()
                if document:
                    self.sent.append(document)
                yield free

    def unchanged_rest(self) -> list[Event]:
        return [held.event for held in self._held]

    def rest(self, documents: list[Json]) -> list[Event]:
        """Return the held events of these documents, as they have been edited, and those without one."""
        kept = set(map(id, documents))
        return [
            event if document == parse_object(event.data) else _rewritten(event, document)
            for event, document, _ in self._held
            if not document or id(document) in kept
        ]


def event_of(document: Json) -> Event:
    """Write an event, which is named after its `type` in the formats that have one."""
    return Event.of(_compact(document), document.get("type", ""))


def _rewritten(event: Event, document: Json) -> Event:
    is_renamed = event.name and document.get("type") != parse_object(event.data).get("type")
    return event_of(document) if is_renamed else event.with_data(_compact(document))


def _compact(document: Json) -> str:
    return json.dumps(document, separators=(",", ":"))
