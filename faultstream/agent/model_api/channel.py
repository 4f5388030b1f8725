"""Recognises a request to a model's API, and takes it through the proxy as a call to a model."""

import zlib

from msgspec import structs

from faultstream.agent.calls import Call, http_call
from faultstream.agent.config import Config
from faultstream.agent.effects import NoEffect, SyntheticReply
from faultstream.agent.engine import Exchange, FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.http.channel import HttpChannel
from faultstream.agent.http.messages import HttpMessage
from faultstream.agent.http.upstream import ProxiedRequest
from faultstream.agent.model_api.chat_completions import ChatCompletions
from faultstream.agent.model_api.messages import Messages
from faultstream.agent.model_api.responses import Responses
from faultstream.agent.model_api.runner import ModelRunner
from faultstream.agent.model_api.stream import is_stream
from faultstream.agent.model_api.wire import WireFormat, outline_of

FORMATS: tuple[type[WireFormat], ...] = (ChatCompletions, Responses, Messages)


class ModelChannel(HttpChannel):
    """One call to a model."""

    def __init__(self, request: ProxiedRequest, wire: WireFormat, body: bytes) -> None:
        super().__init__(request)
        self._wire, self._body = wire, body

    def describe(self, config: Config) -> Call:
        """Describe a read whose resource is the model, so that a fault lasts whatever the agent asks next."""
        route = self.request.route

        def read_of(body: bytes) -> Call:
            place = route.service, self.request.method, route.path, route.query
            return http_call(*place, body, read=True, sender=route.sender, to="model")

        model = str(self._wire.request.get("model", "")).encode(errors="replace")
        # A checksum tells a retry from another prompt, and takes much less time than a hash.
        checksum = f"{len(self._body)} {zlib.crc32(self._body)}".encode()
        return structs.replace(read_of(checksum), resource=read_of(model).resource, body=self._body)

    def worded(self, answer: SyntheticReply) -> HttpMessage:
        match answer.status:
            case 429:
                return HttpMessage.of_json(*self._wire.rate_limited(answer.retry_after_s or 0))
            case 504:
                return HttpMessage.of_json(*self._wire.timed_out())
        return super().worded(answer)

    def runner(self, engine: FaultEngine, exchange: Exchange) -> ModelRunner:
        return ModelRunner(engine, exchange, self, wire=self._wire)

    async def snapshot(self, reply: HttpMessage) -> Snapshot:
        if is_stream(reply, self._wire):
            raise NoEffect("the reply is a stream")
        return await super().snapshot(reply)


def channel_for(request: ProxiedRequest) -> ModelChannel | None:
    """Return a channel if the request has both the path and the body of a model's API."""
    url = request.route.url
    wire_format = next((each for each in FORMATS if each.serves(url.path.rstrip("/"))), None)
    if wire_format is None or request.method != "POST":
        return None
    try:
        body = request.message.content()
    except NoEffect:
        return None
    is_azure = "api-version" in url.query or (url.host or "").endswith(".azure.com")
    wire = wire_format(outline_of(body), is_azure)
    return ModelChannel(request, wire, body) if wire.is_model_request() else None
