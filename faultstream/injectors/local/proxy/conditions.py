"""The faults in force on one proxy, and what they mean for each piece of traffic."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable, Iterator

from faultstream.injectors.base import Report
from faultstream.injectors.local.plans import BlackHole, Effect, ProxyDelay, ProxyErrorReply, ProxyReset


def correlated_random(seed: str, correlation: float) -> Iterator[float]:
    """Yield uniform random numbers, each of which repeats the last with a chance of `correlation` percent.

    Averaging with the last, as netem does, would pull them to the middle: a correlated loss of 5% would then
    lose next to nothing.
    """
    draws = random.Random(seed)
    last = draws.random()
    while True:
        if draws.random() * 100 >= correlation:
            last = draws.random()
        yield last


class ActiveFault:
    """An effect in force, with counts of the requests that it saw and of the traffic that it hit."""

    def __init__(self, effect: Effect, seed: str, report: Report) -> None:
        self.effect = effect
        correlation = effect.correlation if isinstance(effect, ProxyDelay | ProxyReset) else 0
        self.draws = correlated_random(seed, correlation)
        self.requests = 0
        self.hits = 0
        self._report = report

    def hit(self) -> None:
        self.hits += 1
        if self.hits == 1:
            self._report("active", time.time(), "")

    def report_end(self, port: int) -> None:
        """A fault that hit no traffic has failed."""
        if self.hits:
            by_chance = isinstance(self.effect, ProxyReset | ProxyErrorReply)
            detail = f"it hit {self.hits} of {self.requests} requests" if by_chance else ""
        elif self.requests:
            detail = f"it hit none of {self.requests} requests"
        else:
            detail = f"no traffic came to its proxy; callers must use 127.0.0.1:{port}"
        self._report("cleared" if self.hits else "failed", time.time(), detail)


class Conditions:
    """The faults in force on one proxy, which all its connections consult."""

    def __init__(self) -> None:
        self._faults: list[ActiveFault] = []
        self._fault_ended = asyncio.Event()

    @contextlib.contextmanager
    def applying(self, fault: ActiveFault) -> Iterator[None]:
        self._faults.append(fault)
        try:
            yield
        finally:
            self._faults.remove(fault)
            self._fault_ended.set()
            self._fault_ended = asyncio.Event()

    def action_for(self, is_http: Callable[[], object]) -> ProxyReset | ProxyErrorReply | None:
        """Decide what becomes of a request. None lets it through."""
        for fault in self._faults:
            fault.requests += 1
            effect = fault.effect
            if isinstance(effect, ProxyErrorReply) and not is_http():
                continue
            if isinstance(effect, ProxyReset | ProxyErrorReply) and next(fault.draws) * 100 < effect.percent:
                fault.hit()
                return effect
        return None

    def delay_s(self) -> float:
        """Decide how long to hold back a piece of a reply."""
        total_s = 0.0
        for fault in self._faults:
            if isinstance(effect := fault.effect, ProxyDelay):
                fault.hit()
                total_s += max(0.0, effect.delay_s + effect.jitter_s * (2 * next(fault.draws) - 1))
        return total_s

    def is_partitioned(self) -> bool:
        return bool(self._faults and self._with(BlackHole))

    async def wait_for_partition_end(self) -> None:
        while black_holes := self._with(BlackHole):
            for fault in black_holes:
                fault.hit()
            await self._fault_ended.wait()

    async def wait_for_delay(self, due: float) -> None:
        """Wait until a time on the loop's clock, but not beyond the end of the fault."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(due):
                while self._with(ProxyDelay):
                    await self._fault_ended.wait()

    def _with(self, effect: type[Effect]) -> list[ActiveFault]:
        return [fault for fault in self._faults if isinstance(fault.effect, effect)]
