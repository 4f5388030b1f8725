"""Keeps aiokafka from asking for metadata in a tight loop while a partition has no leader."""

import asyncio
import time
from collections import deque
from typing import Any

from aiokafka import AIOKafkaClient

_BURST = 8
_PAUSE_S = 0.2


def pace_metadata(client: AIOKafkaClient) -> None:
    """Let a client ask a few times at once, as it does when it starts, and then five times a second.

    aiokafka asks again as soon as it has an answer that names no leader, and has no setting for it.
    """
    update = client._metadata_update
    asked_at: deque[float] = deque(maxlen=_BURST)

    async def paced(*arguments: Any) -> Any:
        if len(asked_at) == _BURST and time.monotonic() - asked_at[0] < 2 * _BURST * _PAUSE_S:
            await asyncio.sleep(asked_at[-1] + _PAUSE_S - time.monotonic())
        asked_at.append(time.monotonic())
        return await update(*arguments)

    client._metadata_update = paced
