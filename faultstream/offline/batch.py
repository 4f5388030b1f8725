"""Scores many recordings for `replay` and `study`, in whichever way keeps the machine or the broker busy."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from faultstream.detectors import registry
from faultstream.offline.cores import on_all_cores
from faultstream.streams.runner import EmbeddedRunner, Runner
from faultstream.streams.runners import open_runner
from faultstream.tasks import in_order

T = TypeVar("T")
R = TypeVar("R")

OnProgress = Callable[[int, int], object]
"""It is called with the number of recordings done, and their total."""

_RUNS_AT_ONCE = 3  # One run can be read while another fits its detectors or waits for Kafka.


async def score_all(
    score: Callable[[Runner, T], Coroutine[Any, Any, R]],
    recordings: Sequence[T],
    runner: Runner,
    on_progress: OnProgress,
    *,
    uses_plug_ins: bool = False,
    at_once: int = _RUNS_AT_ONCE,
) -> AsyncGenerator[R, None]:
    """Yield each recording's result in order. Without a broker, other processes share the work.

    Plug-ins stay in this process, since the caller may have set them up in ways that another would miss.
    With a plug-in or a broker, this process has `at_once` runs going.
    """
    if uses_plug_ins or not isinstance(runner, EmbeddedRunner):
        results = in_order(partial(score, runner), recordings, at_once)
    else:
        results = on_all_cores(partial(_with_own_runner, score), recordings)
    done = 0
    async with contextlib.aclosing(results):
        async for result in results:
            yield result
            on_progress(done := done + 1, len(recordings))


def names_a_plug_in(detectors: Iterable[str]) -> bool:
    """Whether a detector's code is not faultstream's own.

    >>> names_a_plug_in(["default", "ewma:alpha=0.5"]), names_a_plug_in(["default", "mine"])
    (False, True)
    """
    locations = (registry.DETECTORS.built_in.get(name.partition(":")[0], "") for name in detectors)
    return not all(location.startswith("faultstream.") for location in locations)


async def _with_own_runner(score: Callable[[Runner, T], Coroutine[Any, Any, R]], recording: T) -> R:
    async with open_runner(None) as runner:
        return await score(runner, recording)
