"""Lets a plug-in's author check, with any test framework, that an injector behaves as runs require."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec

from faultstream.injectors.base import Injector, PreparedFault
from faultstream.injectors.faults import BaseFault
from faultstream.registry import require


async def check_injector(
    injector: Injector[Any],
    fault: BaseFault,
    in_effect: Callable[[], object],
    *,
    outlives_process: bool = True,
    timeout_s: float = 30.0,
) -> None:
    """Really inject a fault three times, and raise `AssertionError` at the first broken rule.

    The fault ends by its duration, by a stop, and by `remove` as `cleanup` calls it. The last is skipped for
    a fault that cannot outlive this process. `in_effect` probes the system, and runs in a thread.
    """
    require(isinstance(fault, injector.FAULTS), f"FAULTS must list {type(fault).__name__}")

    async def inject_until(ending: str, duration_s: float) -> None:
        timed = msgspec.structs.replace(fault, duration=duration_s)
        injection = await injector.prepare(timed, f"faultstream-conformance-{ending}")
        require(not await asyncio.to_thread(in_effect), "`prepare` must change nothing")
        entry = msgspec.json.encode(injection).decode()
        written = entry + injector.describe(injection)
        require(not injector.leaks_secret(written), "the details and the description must hold no secret")
        journalled = msgspec.json.decode(entry, type=PreparedFault)

        states: list[str] = []
        stop, began = asyncio.Event(), time.monotonic()
        task = asyncio.create_task(injector.inject(injection, stop, lambda state, *_: states.append(state)))
        try:
            while not (await asyncio.to_thread(in_effect) and "active" in states):
                waiting = not task.done() and time.monotonic() < began + timeout_s
                require(waiting, f"the fault must take effect and be reported; the reports were {states}")
                await asyncio.sleep(0.02)
            if ending == "cleanup":
                await type(injector).remove(journalled)
                require(not await asyncio.to_thread(in_effect), "`remove` must need only the journal entry")
            if ending != "duration":
                stop.set()
            await asyncio.wait([task], timeout=timeout_s)
            require(task.done(), f"`inject` must return when the fault is ended by its {ending}")
            require(not task.exception(), f"`inject` must not raise {task.exception()!r}")
            require(stop.is_set() or time.monotonic() - began > duration_s / 2, "the fault must last")
            require(not await asyncio.to_thread(in_effect), "the fault must be gone once `inject` returns")
            require(states == ["active", "cleared"], f"it must report active, then cleared, not {states}")
        finally:
            stop.set()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            [again] = await asyncio.gather(type(injector).remove(journalled), return_exceptions=True)
        require(again is None, f"removing a fault that is gone must not raise {again!r}")

    await inject_until("duration", fault.duration or 1)
    for ending in ("stop", "cleanup") if outlives_process else ("stop",):
        await inject_until(ending, 3 * timeout_s)
