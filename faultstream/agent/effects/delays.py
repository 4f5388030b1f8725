"""Acknowledges a write at once, and delivers it later."""

import asyncio
import contextlib
import time

from faultstream.agent.calls import NoEffect
from faultstream.agent.effects.channel import Reply, was_sent
from faultstream.agent.effects.passage import RUN_ENDED, Passage
from faultstream.agent.effects.replies import ACCEPTED, SyntheticReply
from faultstream.agent.engine import CallFault, RunOver
from faultstream.agent.engine.late import DELIVERY_GRACE_S, LateDelivery, running_loop


def acknowledge_first(passage: Passage[Reply], injection: CallFault, delay_s: float) -> SyntheticReply:
    late = LateDelivery(running_loop())
    if not passage.engine.postpone(passage.exchange, late, ACCEPTED.status):
        raise NoEffect(RUN_ENDED)
    passage.channel.detach(_deliver_later(passage, late, injection, delay_s))
    return ACCEPTED


async def _deliver_later(
    passage: Passage[Reply], late: LateDelivery, injection: CallFault, delay_s: float
) -> None:
    late.loop = running_loop()
    late.task = asyncio.current_task() if late.loop else None
    try:
        try:
            await passage.channel.wait(delay_s, injection.lifted)
        except asyncio.CancelledError:  # The event loop is ending, so this is the last chance.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(DELIVERY_GRACE_S):
                    await _deliver_unseen(passage)
            raise
        await _deliver_unseen(passage)
    finally:
        passage.engine.end_delivery(passage.exchange)


async def _deliver_unseen(passage: Passage[Reply]) -> None:
    """Deliver a delayed write. Only the log learns of a failure, as the sender has had its answer."""
    if passage.engine.start_delivery(passage.exchange, time.time()):
        try:
            passage.channel.confirm(await passage.deliver())
        except NoEffect:
            passage.exchange.forwarded, passage.exchange.upstream_status = False, None
        except ConnectionError as error:
            passage.exchange.forwarded = was_sent(error)
        except RunOver:
            pass
