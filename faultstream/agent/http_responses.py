"""What the proxy writes back to the agent."""

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict

from faultstream.agent.effects import Substitute
from faultstream.agent.http_channel import HttpMessage, HttpReply


class CutShort(Exception):
    """The agent got no whole reply, and its connection is closed."""

    def __init__(self, response: web.StreamResponse) -> None:
        self.response = response


class _Streamed(web.StreamResponse):
    """aiohttp would add its own name and guess at a type, where the upstream gave none."""

    async def _prepare_headers(self) -> None:
        absent = [name for name in ("Server", "Content-Type") if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.popall(name, None)


class _Whole(_Streamed, web.Response):
    """The same, with the headers and the body in one write."""


async def respond(request: web.BaseRequest, answer: HttpReply | Substitute) -> web.StreamResponse:
    if isinstance(answer, Substitute):
        if answer.status is None:
            raise _hang_up(request, web.Response())
        answer = HttpReply(answer.status, None, _message(answer))
    message = answer.message
    if not message.rest:
        return _Whole(status=answer.status, reason=answer.reason, headers=message.headers, body=message.body)
    response = _Streamed(status=answer.status, reason=answer.reason, headers=message.headers)
    try:
        await response.prepare(request)
        async for chunk in message.chunks():
            await response.write(chunk)
    except (aiohttp.ClientError, ConnectionError):
        # Ending the stream in good order would pass half a reply off as a whole one.
        raise _hang_up(request, response) from None
    return response


def _message(substitute: Substitute) -> HttpMessage:
    headers = CIMultiDict({"Content-Type": "application/json"})
    if substitute.retry_after_s is not None:
        headers["Retry-After"] = str(substitute.retry_after_s)
    body = {"error": substitute.message} if substitute.is_error else {}
    return HttpMessage(headers, msgspec.json.encode(body), None)


def _hang_up(request: web.BaseRequest, response: web.StreamResponse) -> CutShort:
    if request.transport:
        request.transport.close()
    return CutShort(response)
