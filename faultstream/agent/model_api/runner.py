"""Applies the faults that are particular to a model's API, and data faults to a streamed reply."""

import json
import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from multidict import CIMultiDict

from faultstream.agent.calls import Change
from faultstream.agent.edits import Edit
from faultstream.agent.effects import CallRunner, NoEffect, SyntheticReply
from faultstream.agent.engine import VALUE_RULES, CallFault, Episode
from faultstream.agent.http.events import Event, with_events
from faultstream.agent.http.messages import EVENT_STREAM, HttpMessage
from faultstream.agent.http.upstream import BROKEN, buffer_reply
from faultstream.agent.model_api.content import Content
from faultstream.agent.model_api.stream import Allowance, Stream, event_of, is_stream
from faultstream.agent.model_api.wire import ApiError, Json, WireFormat, parse_object
from faultstream.agent.rules import model

BYTES_PER_TOKEN = 4
"""A rough size for a token of English, as the proxy has no tokenizer."""

_windows_tokens: WeakKeyDictionary[Episode, int] = WeakKeyDictionary()
"""The size of the context in each episode of a `context_overflow` whose rule gives none."""

_Rewrite = Callable[[Content, list[Json]], tuple[list[Json], list[Change]]]
"""Edits a reply's unsent documents, and returns those to send, with the changes."""


class _Ending(NamedTuple):
    """What a stream does from the place of the fault on."""

    changes: Sequence[Change] = ()
    events: Sequence[Event] = ()
    delay_s: float = 0
    is_broken: bool = False


@dataclass
class ModelRunner(CallRunner[HttpMessage]):
    """Sends one call to a model. The rules that any call can get are left to `CallRunner`."""

    wire: WireFormat = field(kw_only=True)

    async def _inject(self, injection: CallFault) -> HttpMessage | SyntheticReply:
        match rule := injection.rule:
            case model.Overloaded() if rule.params.mid_stream:
                return await self._streamed(_share(rule.params.keep), self._overload)
            case model.Overloaded():
                return self._refuse(self.wire.overloaded())
            case model.ContextOverflow():
                return self._overflow(injection.episode, rule.params.window_tokens)
            case model.StreamCut():
                is_broken = rule.params.mode == "broken"
                return await self._streamed(
                    _share(rule.params.keep), lambda stream: _Ending(_losses(stream), is_broken=is_broken)
                )
            case model.StreamStall() if not rule.params.delay_s:
                raise NoEffect("the delay is zero")
            case model.StreamStall():
                delay_s = rule.params.delay_s
                return await self._streamed(
                    _share(rule.params.keep),
                    lambda stream: _Ending(events=stream.unchanged_rest(), delay_s=delay_s),
                )
            case model.TruncatedReply():
                return await self._truncate(_share(rule.params.keep))
            case model.MalformedToolCall():
                mode = rule.params.mode
                return await self._rewritten(
                    lambda content: content.size_before_arguments,
                    lambda content, documents: (documents, content.malform(mode)),
                )
        return await super()._inject(injection)

    async def _edit(self, edit: Edit) -> HttpMessage:
        if not is_stream(await self.successful_reply(), self.wire):
            return await super()._edit(edit)

        def edit_content(content: Content, documents: list[Json]) -> tuple[list[Json], list[Change]]:
            true, changes = content.encoded(), content.edit(edit)
            if self.exchange.injection and isinstance(self.exchange.injection.rule, VALUE_RULES):
                self.alter("reply", changes)
                self.engine.trace_changes(self.exchange, "reply", true, content.encoded())
            return documents, changes

        # A value may span several events, so the content is held until it is whole.
        return await self._rewritten(lambda _: 0, edit_content)

    def _refuse(self, error: ApiError | list[Json]) -> HttpMessage:
        self.hit()
        if isinstance(error, ApiError):
            return HttpMessage.of_json(*error)
        events = b"".join(event_of(document).raw for document in error)
        return HttpMessage(CIMultiDict({"Content-Type": EVENT_STREAM}), events, status=200)

    def _overflow(self, episode: Episode, window_tokens: int | None) -> HttpMessage:
        tokens = math.ceil(len(self.exchange.call.body) / BYTES_PER_TOKEN)
        window_tokens = window_tokens or _windows_tokens.setdefault(episode, tokens - 1)
        if tokens <= window_tokens:
            raise NoEffect(f"the request has about {tokens} tokens, and {window_tokens} fit")
        return self._refuse(self.wire.context_full(tokens, window_tokens))

    def _overload(self, stream: Stream) -> _Ending:
        return _Ending(_losses(stream), [event_of(each) for each in self.wire.overloaded_events(stream.sent)])

    async def _truncate(self, allowance: Allowance) -> HttpMessage:
        def truncate(content: Content, documents: list[Json]) -> tuple[list[Json], list[Change]]:
            last, changes = content.cut(allowance(content))
            return self.wire.truncate(documents, last), changes

        return await self._rewritten(allowance, truncate)

    async def _rewritten(self, allowance: Allowance, rewrite: _Rewrite) -> HttpMessage:
        """Return the reply, streamed or not, with its content changed from the allowance on."""

        def end(stream: Stream) -> _Ending:
            documents, changes = rewrite(stream.content, stream.held)
            return _Ending(changes, stream.rest(documents))

        reply = await self.successful_reply()
        if is_stream(reply, self.wire):
            return await self._streamed(allowance, end)
        await buffer_reply(reply)
        document, content = parse_object(reply.content()), Content(self.wire)
        content.add(document)
        content.check()
        [document], changes = rewrite(content, [document])
        self.alter("reply", changes)
        return reply.with_content(json.dumps(document).encode())

    async def _streamed(self, allowance: Allowance, end: Callable[[Stream], _Ending]) -> HttpMessage:
        """Return the streamed reply, which flows as far as the allowance and then ends as `end` says."""
        reply = await self.successful_reply()
        if not is_stream(reply, self.wire):
            raise NoEffect("the reply is not a stream")
        return with_events(reply, self._events(Stream(reply, self.wire), allowance, end))

    async def _events(
        self, stream: Stream, allowance: Allowance, end: Callable[[Stream], _Ending]
    ) -> AsyncIterator[Event]:
        try:
            async for event in stream.flow(allowance):
                yield event
            stream.content.check()
            ending = end(stream)
            self.alter("reply", list(ending.changes))
            self.hit()  # This cannot wait for the call's end, as a stream that is cut has no status.
        except NoEffect as reason:
            self.engine.miss(self.exchange, str(reason))
            ending = _Ending(events=stream.unchanged_rest())
        except BROKEN:
            self.engine.miss(self.exchange, "the upstream broke off its reply")
            ending = _Ending(events=stream.unchanged_rest(), is_broken=True)
        if ending.delay_s and self.exchange.injection:
            await self.channel.wait(ending.delay_s, self.exchange.injection.lifted)
        for event in ending.events:
            yield event
        if ending.is_broken:
            raise ConnectionResetError


def _share(keep: float) -> Allowance:
    return lambda content: min(int(content.size * keep), max(0, content.size - 1))


def _losses(stream: Stream) -> list[Change]:
    return stream.content.cut(stream.sent_size)[1]
