"""Defines what a fault needs to know of a model's API, which each wire format provides."""

import abc
import json
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import msgspec

Json = dict[str, Any]


class _Turn(TypedDict, total=False):
    role: object


class _Outline(TypedDict, total=False):
    """All that any format reads of a request. The conversation's text, which may be long, is skipped."""

    model: object
    stream: object
    max_tokens: object
    anthropic_version: object
    prompt: object
    messages: list[_Turn]
    input: msgspec.Raw
    previous_response_id: msgspec.Raw
    conversation: msgspec.Raw


_OUTLINE = msgspec.json.Decoder(_Outline)


class ApiError(NamedTuple):
    """An error as the provider sends it."""

    status: int
    body: Json
    headers: dict[str, str]


class Part(NamedTuple):
    """One text of a reply, or the arguments of one tool call. Parts sort in the reply's order."""

    position: tuple[int, int]
    pointer: str
    """Where the part is in a reply that is not streamed."""
    is_arguments: bool = False


@dataclass
class Slot:
    """A place in a reply or an event that holds a part, or the next piece of one."""

    part: Part
    holder: Json
    key: str
    is_piece: bool = False

    def read(self) -> str:
        value = self.holder[self.key]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def write(self, text: str) -> None:
        """Replace the text. Where the format has an object, cut JSON leaves the members that were whole."""
        value = self.holder[self.key]
        if isinstance(value, str):
            self.holder[self.key] = text
            return
        try:
            self.holder[self.key] = json.loads(text)
        except ValueError:
            while value and len(self.read().removesuffix("}")) > len(text):
                value.popitem()


@dataclass
class WireFormat(abc.ABC):
    """One call in a provider's format. A *document* is a whole reply, or the data of one event."""

    request: Json
    """The request as `outline_of` gives it."""
    is_azure: bool = False

    @property
    def asks_for_stream(self) -> bool:
        return self.request.get("stream") is True

    @staticmethod
    @abc.abstractmethod
    def serves(path: str) -> bool:
        """Return whether the API could be at this path. Compatible servers put it under any prefix."""

    @abc.abstractmethod
    def is_model_request(self) -> bool:
        """Return whether the request has this format, and so is not for a tool with the same path."""

    @abc.abstractmethod
    def slots(self, document: Json) -> list[Slot]:
        """Find the text and arguments in a document. Each document of a reply is given once, in order."""

    @abc.abstractmethod
    def finishes(self, document: Json) -> bool:
        """Return whether a document says that the model has finished its reply."""

    @abc.abstractmethod
    def truncate(self, documents: list[Json], last: Part) -> list[Json]:
        """Make the reply's remaining documents say that the output limit was reached within `last`.

        Their text has been cut already. Return those that are still sent, which include the first.
        """

    @abc.abstractmethod
    def overloaded(self) -> ApiError: ...

    @abc.abstractmethod
    def overloaded_events(self, sent: list[Json]) -> list[Json]:
        """Return the events that end a stream with an overload, after those that were sent."""

    @abc.abstractmethod
    def rate_limited(self, retry_after_s: int) -> ApiError: ...

    @abc.abstractmethod
    def timed_out(self) -> ApiError: ...

    @abc.abstractmethod
    def context_full(self, tokens: int, window_tokens: int) -> ApiError | list[Json]:
        """Return the error for a prompt that is too long, or the events of a stream that reports it."""


def outline_of(request: bytes) -> Json:
    """Return the fields of a request that say which API it is for, and how to answer it.

    >>> outline_of(b'{"model": "tiny", "messages": [{"role": "user", "content": "Hello"}], "seed": 1}')
    {'model': 'tiny', 'messages': [{'role': 'user'}]}
    """
    try:
        return dict(_OUTLINE.decode(request))
    except (ValueError, RecursionError):  # It has other types, or JSON that only a lenient parser takes.
        return parse_object(request)


def parse_object(text: str | bytes) -> Json:
    """Return the JSON object in a text, or an empty one if the text holds anything else."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def objects(items: object) -> list[tuple[int, Json]]:
    """Return the objects in a JSON array with their indexes. Servers send null for an empty array.

    >>> objects(["a", {"b": 1}]), objects(None)
    ([(1, {'b': 1})], [])
    """
    if not isinstance(items, list):
        return []
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def is_conversation(messages: object) -> bool:
    """Return whether a value is a list of messages that each have a role."""
    if not (isinstance(messages, list) and messages):
        return False
    return all(isinstance(message, dict) and "role" in message for message in messages)
