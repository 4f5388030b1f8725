"""The generator's arithmetic, against a made-up target and on a clock that jumps instead of sleeping."""

import asyncio
import contextlib
import math
import selectors
from types import SimpleNamespace

import pytest

from faultstream.producers.base import TickGrid
from faultstream.producers.load.generator_loop import LoadPlan, OpenLoop
from tests.producers.servers import row

STEP_S = 0.5
NEVER = 1e6
P50, P99 = (f'load_latency_ms{{quantile="{quantile}"}}' for quantile in (0.5, 0.99))


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return super().select(0)


class Target:
    """Stands in for the HTTP session. `delay_s` takes a URL and the time, and returns a request's wait."""

    def __init__(self, delay_s):
        self.delay_s, self.arrivals = delay_s, []

    @contextlib.asynccontextmanager
    async def get(self, url, **_):
        self.arrivals.append(now := asyncio.get_running_loop().time())
        await asyncio.sleep(self.delay_s(url, now))
        yield SimpleNamespace(status=200, content=SimpleNamespace(iter_any=self._body))

    async def _body(self):
        yield b""


def frames(target, count, *, urls=("a",), rate=40, timeout_s=30, max_in_flight=100):
    async def run():
        load = OpenLoop(
            LoadPlan("run", "load", TickGrid(0, STEP_S), urls, rate, timeout_s, max_in_flight), target
        )
        load.end_step(0)
        sending, found = asyncio.create_task(load.send()), []
        for tick in (STEP_S * step for step in range(1, count + 1)):
            await asyncio.sleep(STEP_S)
            found.append(load.end_step(tick).frame("run", "load", tick))
        sending.cancel()
        return found

    selector = JumpingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(run())


def test_a_stall_is_felt_by_every_request_that_was_due_in_it():
    target = Target(lambda _, now: 2.1 - now if 0.5 < now < 2.1 else 0)
    *_, burst = map(row, frames(target, 5))
    # A closed loop would have had one slow request, and a median of nothing.
    assert burst["load_requests_per_s"] * STEP_S == 80
    assert burst[P50] == pytest.approx(600, abs=30)
    assert burst[P99] == pytest.approx(1600, abs=30)


def test_a_request_that_is_cut_off_is_an_error_with_a_latency_of_at_least_the_timeout():
    _, frame = frames(Target(lambda *_: NEVER), 2, timeout_s=0.4)
    assert row(frame)["load_error_ratio"] == 1
    assert row(frame)[P50] == pytest.approx(400)
    assert {P50, P99} <= set(frame.at_least)


def test_requests_that_still_wait_give_lower_bounds_where_they_are_many_enough():
    target = Target(lambda url, _: NEVER if url == "hang" else 0.001)
    first, *_, last = frames(target, 4, urls=("a", "a", "hang"), rate=60)
    assert 1850 < row(last)[P99] < 2000
    assert row(last)[P50] == pytest.approx(1)
    assert set(last.series) - set(last.at_least) == {"load_requests_per_s", P50}
    assert math.isclose(last.waiting_since, first.waiting_since)


def test_requests_beyond_the_bound_wait_their_turn_and_are_no_errors():
    target = Target(lambda _, now: max(0, 1.1 - now))
    steps = list(map(row, frames(target, 4, max_in_flight=3)))
    assert sum(arrival < 1 for arrival in target.arrivals) == 3
    assert steps[1][P99] >= 950
    assert not any(step["load_errors_per_s"] for step in steps)
    assert sum(step["load_requests_per_s"] for step in steps) * STEP_S == 80
