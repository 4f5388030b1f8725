"""Asks a language model for a JSON object, validates the reply against a type, and asks again if it fails."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec import structs

from faultstream.clients.models.api import ModelError, excerpt
from faultstream.clients.models.conversation import Prompt, Request
from faultstream.clients.models.model import Model

T = TypeVar("T")

ATTEMPTS = 3


class Rejected(Exception):
    """The reply is not a valid answer. The model is shown this message, so it should say what to fix."""


@dataclass(frozen=True)
class ModelResult(Generic[T]):
    """The outcome of asking for a typed answer, over all attempts."""

    value: T | None
    """None if every attempt failed."""
    failures: tuple[str, ...]
    """The reason for each failed attempt."""
    replied: bool
    """False if the server never returned a reply, in which case the failures say nothing about the model."""


async def answer(model: Model, request: Request, read: Callable[[str], T], about: str) -> ModelResult[T]:
    """Ask until `read` accepts a reply, showing the model each one that it rejects and why."""
    failures: list[str] = []
    replied = False
    for _ in range(ATTEMPTS):
        try:
            reply = await model.ask(request, about)
        except ModelError as error:
            failures.append(str(error))
            continue
        replied = True
        try:
            return ModelResult(read(reply.text), tuple(failures), replied)
        except Rejected as rejection:
            cut = f", and it was cut off at {request.max_tokens} tokens" if reply.stop == "length" else ""
            reason = excerpt(rejection) + cut
        failures.append(reason)
        model.note("rejection", about, reason=reason)
        again = Prompt(f"That reply was rejected: {reason}. Answer again, with the JSON object alone.")
        said = structs.replace(reply, tool_calls=())  # No tool was offered, so none will give a result.
        request = structs.replace(request, messages=(*request.messages, said, again))
    return ModelResult(None, tuple(failures), replied)


def read_object(text: str, schema: type[T]) -> T:
    """Return the one JSON object in a reply, whatever code fence, reasoning or politeness surrounds it.

    >>> read_object('<think>{"a": 1}?</think> Here you are: ```json {"a": 2} ```', dict[str, int])
    {'a': 2}
    """
    text = text.rpartition("</think>")[2]
    start, end = text.find("{"), text.rfind("}")
    if not 0 <= start < end:
        raise Rejected("it holds no whole JSON object")
    try:
        value = msgspec.json.decode(text[start : end + 1], type=schema)
        json.loads(text[start : end + 1], object_pairs_hook=_refuse_repeats, parse_int=str)
    except msgspec.ValidationError as error:
        raise Rejected(re.sub(r" - at `\$\.", " in `", str(error))) from None
    except (msgspec.DecodeError, RecursionError):
        raise Rejected("it is not exactly one well-formed JSON object") from None
    return value


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """Reject duplicate keys. Small models give several answers that way, and a decoder keeps the last."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise Rejected(f'it gives "{key[:40]}" {times} times')
