"""Runs coroutines and blocking calls concurrently, and gives up those whose results are no longer needed."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, int, int], None]
"""Is told what is being done, how much of it is done, and how much there is."""


async def first_of(*jobs: Awaitable[object]) -> None:
    """Wait for the first job to end, cancel the others, and wait for them to clean up."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Wait for every job. If one raises, cancel the others, and wait for them to clean up.

    Leaving the cancellation to `asyncio.run` can hang, if a job is starting a process at that moment.
    """
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def in_order(
    job: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int
) -> AsyncGenerator[R, None]:
    """Yield each item's result in order, with up to `at_once` jobs running. Items are taken lazily."""
    running: deque[asyncio.Future[R]] = deque()
    try:
        for item in items:
            running.append(asyncio.ensure_future(job(item)))
            if len(running) >= at_once:
                yield await running.popleft()
        while running:
            yield await running.popleft()
    finally:
        for task in running:
            task.cancel()


async def in_daemon_thread(call: Callable[[], T]) -> T:
    """Run a blocking call. Unlike `asyncio.to_thread`, a call that hangs does not keep the process alive."""
    result: Future[T] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)
