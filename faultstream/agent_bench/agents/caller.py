"""The built-in agents' way to the services. It retries nothing, so that every retry is the agent's own."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiohttp

from faultstream.agent_bench.agents.base import Assignment


class NoReply(Exception):
    pass


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    retry_after_s: int

    @property
    def ok(self) -> bool:
        return self.status < 300


@dataclass(frozen=True)
class Caller:
    _session: aiohttp.ClientSession
    _url: str

    async def call(self, method: str, path: str, body: object = None) -> Response:
        if not path.startswith("/"):  # Anything else could carry on the URL's host, and lead elsewhere.
            raise NoReply("the path must begin with /")
        try:
            async with self._session.request(
                method, self._url + path, json=body, allow_redirects=False
            ) as reply:
                wait = reply.headers.get("Retry-After", "")
                return Response(
                    reply.status, await reply.text(errors="replace"), int(wait) if wait.isdecimal() else 0
                )
        except TimeoutError:
            raise NoReply("no reply came in time") from None
        except (aiohttp.ClientError, ValueError):
            raise NoReply("the request could not be completed") from None


@contextlib.asynccontextmanager
async def open_caller(assignment: Assignment) -> AsyncIterator[Caller]:
    timeout = aiohttp.ClientTimeout(total=assignment.patience_s)
    async with aiohttp.ClientSession(timeout=timeout, middlewares=[_once]) as session:
        yield Caller(session, assignment.url)


async def _once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Left to itself, aiohttp sends a read again when the connection drops."""
    try:
        return await send(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
        raise NoReply("the connection closed without a reply") from None
