"""The contract of a model's API: one request sent once, and what each kind of failure calls for."""

from typing import Protocol

from faultstream.clients.models.conversation import ModelReply, Request
from faultstream.redaction import Secrets, secrets_in_environment

TIMEOUT_S = 300
_MAX_QUOTED = 300


class ModelError(Exception):
    """This request got no reply. The message is one line, and holds no credentials."""


class Transient(ModelError):
    """The same request may succeed after a wait."""

    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s
        """The least that the server asked for."""


class ModelUnreachable(Transient):
    pass


class Adapted(ModelError):
    """The model refused a setting, which the API will not send again. Repeat the request at once."""


class Unusable(ModelError):
    """No request will succeed until the user mends the credentials, the address or the model's name."""


class Api(Protocol):
    async def send(self, request: Request) -> ModelReply:
        """Raise only `ModelError`."""


def quoted(text: object) -> str:
    r"""Return another party's words, less any secret, and cut down to fit in a message.

    >>> quoted("Too many requests,\n  please wait")
    'Too many requests, please wait'
    """
    line = (
        " ".join(Secrets(secrets_in_environment()).hide(str(text)).split()).encode(errors="replace").decode()
    )
    return line if len(line) <= _MAX_QUOTED else f"{line[:_MAX_QUOTED]}..."
