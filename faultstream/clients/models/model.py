"""`Model` wraps a language model's API with retries, a budget of calls and a transcript of every exchange."""

import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import tenacity

from faultstream.clients.models.api import Adapted, Api, ModelError, ModelUnreachable, Transient, Unusable
from faultstream.clients.models.conversation import ModelReply, Request
from faultstream.clients.models.names import ModelName
from faultstream.errors import InputError
from faultstream.writing import writing

TRANSCRIPT_VERSION = 1
TRIES = 3
FIRST_WAIT_S = 1.0
MAX_WAIT_S = 60.0

log = logging.getLogger(__name__)


@dataclass
class CallBudget:
    """The most requests that a command may send, counting retries and failures. Models may share one."""

    limit: int
    spent: int = 0

    def spend(self) -> None:
        if self.spent >= self.limit:
            raise InputError(
                f"--max-calls: the budget of {self.limit} is spent; what is finished is kept, "
                "so give the same --out again to go on"
            )
        self.spent += 1


class Transcript:
    """A file of JSON lines that holds every exchange. It never sees a header or a key."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: str, **details: object) -> None:
        line = msgspec.json.encode(
            {"version": TRANSCRIPT_VERSION, "time": time.time(), "event": event, **details}
        )
        with writing(self.path), self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A crash cut the last line short.
                    file.write(b"\n")
            file.write(line + b"\n")


@dataclass
class Model:
    """A named model. Every request that it sends is charged to the budget and added to the transcript."""

    name: ModelName
    api: Api
    budget: CallBudget
    transcript: Transcript
    _has_replied: bool = False

    @classmethod
    def open(cls, name: ModelName, budget: CallBudget, transcript: Transcript) -> "Model":
        try:
            return cls(name, name.connect(), budget, transcript)
        except Unusable as error:
            raise InputError(f"{name}: {error}") from None

    async def ask(self, request: Request, about: str = "") -> ModelReply:
        """Return the reply, trying again after throttling and outages. `about` is for the transcript.

        `ModelError` means that this request failed and another may not. `InputError` means that there is no
        use in going on: the budget is spent, or the credentials, the name or the address are wrong.
        """
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=_wait_s,
            reraise=True,
        )
        try:
            reply: ModelReply = await retrying(self._send, request, about)
        except ModelError as error:
            if isinstance(error, Unusable) or (isinstance(error, ModelUnreachable) and not self._has_replied):
                raise InputError(f"{self.name}: {error}") from None
            raise
        self._has_replied = True
        return reply

    def note(self, event: str, about: str, **details: object) -> None:
        self.transcript.add(event, model=str(self.name), about=about, **details)

    async def _send(self, request: Request, about: str) -> ModelReply:
        while True:
            self.budget.spend()
            try:
                reply = await self.api.send(request)
            except ModelError as error:
                self.note("call", about, request=request, error=str(error))
                if not isinstance(error, Adapted):
                    raise
                log.warning("%s: %s", self.name, error)
            else:
                self.note("call", about, request=request, reply=reply)
                return reply


def _wait_s(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked_s = error.wait_s if isinstance(error, Transient) else 0
    return min(max(asked_s, tenacity.wait_exponential(multiplier=FIRST_WAIT_S)(state)), MAX_WAIT_S)
