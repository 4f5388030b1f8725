"""Takes one HTTP request through the fault engine as a call, and edits its bodies for the faults."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from faultstream.agent.calls import Call, Change, http_call, matches
from faultstream.agent.config import Config
from faultstream.agent.edits import Edit, with_older_payload
from faultstream.agent.effects import CallRunner, Channel, NoEffect, Reply, SyntheticReply, exchange_for
from faultstream.agent.engine import Exchange, FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.http.downstream import Client, plain_reply
from faultstream.agent.http.messages import HttpMessage
from faultstream.agent.http.upstream import ProxiedRequest, UpstreamFailed, buffer_reply
from faultstream.agent.rules.tools import CorruptedConfidence, SchemaDrift, SilentlyWrongValues, StaleData

CHECK_HEADER = "Faultstream-Check"
"""Marks a request that checks an agent's work. The proxy refuses it, as a fault could change the answer."""
BAD_GATEWAY = SyntheticReply(502, "Bad Gateway")
TEXT_WAIT_S = 3
"""How long a fault waits for the end of text that has no length, which may be a feed that never ends."""

_EDITS_THE_REPLY = (CorruptedConfidence, SchemaDrift, SilentlyWrongValues, StaleData)


class HttpChannel(Channel[HttpMessage]):
    """One plain HTTP call. Another protocol overrides `describe`, `worded` and perhaps `runner`."""

    def __init__(self, request: ProxiedRequest) -> None:
        self.request = request
        self.is_repeatable = request.message.rest is None

    def describe(self, config: Config) -> Call:
        route, message = self.request.route, self.request.message
        try:
            body = message.content()
        except NoEffect:
            body = message.body
        return http_call(
            route.service,
            self.request.method,
            route.path,
            route.query,
            body,
            read=matches(route.path, config.read_paths),
            sender=route.sender,
            to=route.upstream.receiver,
        )

    def worded(self, answer: SyntheticReply) -> HttpMessage:
        """Return what the service itself would send for this status."""
        return plain_reply(answer)

    def runner(self, engine: FaultEngine, exchange: Exchange) -> CallRunner[HttpMessage]:
        return CallRunner(engine, exchange, self)

    async def serve(self, engine: FaultEngine, client: Client) -> None:
        """Run the call and answer the agent. The exchange stays open until a streamed reply has ended."""
        with exchange_for(engine, self.describe(engine.config)) as exchange:
            exchange.forwarded = self.request.opened is not None
            if exchange.injection and isinstance(exchange.injection.rule, _EDITS_THE_REPLY):
                self._ask_for_the_body()
            runner = self.runner(engine, exchange)
            answer = await run_to_upstream(runner)
            if isinstance(answer, SyntheticReply) and answer.status is None:
                client.hang_up()
                return
            exchange.status = answer.status
            if not await client.send(self.worded(answer) if isinstance(answer, SyntheticReply) else answer):
                exchange.status = None
            elif runner.upstream_reply and not runner.upstream_reply.rest:
                await runner.remember()  # Always store the reply, as a `stale_data` rule may be added later.

    async def deliver(self) -> HttpMessage:
        reply = await self.request.send()
        self.request.relink(reply)
        return reply

    def status(self, reply: HttpMessage) -> int:
        return reply.status

    def edit_request(self, edit: Edit) -> list[Change]:
        self.request.message, changes = self.request.message.edited(edit)
        return changes

    async def edit_reply(self, reply: HttpMessage, edit: Edit) -> tuple[HttpMessage, list[Change]]:
        await self._read_whole(reply)
        return reply.edited(edit)

    async def snapshot(self, reply: HttpMessage) -> Snapshot:
        await self._read_whole(reply)
        content = reply.content()
        try:
            return Snapshot(content, reply.text().value)
        except NoEffect:
            return Snapshot(content, content)

    def restore(self, reply: HttpMessage, snapshot: Snapshot) -> HttpMessage:
        if isinstance(snapshot.value, str):
            with contextlib.suppress(NoEffect):
                current = reply.text()
                return reply.with_content(current.encode(with_older_payload(current.value, snapshot.value)))
        return reply.with_content(snapshot.content)

    def detach(self, work: Coroutine[Any, Any, None]) -> None:
        self.request = self.request.copy()  # The proxy closes the original once the agent has its answer.
        self.request.connections.start(work).add_done_callback(lambda _: self.request.close())

    def _ask_for_the_body(self) -> None:
        """Prevent a 304, with which the agent would read the truth from its cache."""
        if self.request.method == "GET":
            for name in ("If-None-Match", "If-Modified-Since"):
                self.request.message.headers.popall(name, None)

    async def _read_whole(self, reply: HttpMessage) -> None:
        if self.request.method in ("HEAD", "OPTIONS") or reply.status in (204, 206):
            raise NoEffect("the reply does not hold the whole resource")
        if not reply.rest:
            return
        if "Content-Length" in reply.headers or reply.is_json:
            await buffer_reply(reply)
        elif reply.is_text:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TEXT_WAIT_S):
                    await buffer_reply(reply)


async def run_to_upstream(runner: CallRunner[Reply]) -> Reply | SyntheticReply:
    """Run a call. If the real upstream fails, the answer is `BAD_GATEWAY`, and no fault gets the credit."""
    try:
        return await runner.run()
    except UpstreamFailed as failure:
        failure.warn(runner.exchange.call.service)
        runner.exchange.forwarded = failure.was_sent
        runner.engine.miss(runner.exchange, f"the upstream {failure}")
        return BAD_GATEWAY
