"""Defines the replies that a fault sends in place of the real service's."""

from msgspec import Struct


class SyntheticReply(Struct, frozen=True):
    """A reply that we send instead of the real service's. Its text must not reveal that it is injected."""

    status: int | None
    """An HTTP status, or None to close the connection."""
    message: str
    retry_after_s: int | None = None

    @property
    def is_error(self) -> bool:
        return self.status is None or self.status >= 400

    @property
    def text(self) -> str:
        """The message with any Retry-After in words, for tools, which have no headers."""
        advice = "" if self.retry_after_s is None else f"; retry after {self.retry_after_s} s"
        return self.message + advice


ACCEPTED = SyntheticReply(202, "Accepted")
REFUSED = SyntheticReply(None, "Connection refused")
RESET = SyntheticReply(None, "Connection reset by peer")
SERVER_ERROR = SyntheticReply(500, "Internal Server Error")
TIMED_OUT = SyntheticReply(504, "The request timed out")
