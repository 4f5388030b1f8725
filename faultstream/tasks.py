"""asyncio functions that run jobs concurrently, clean up after cancellation, and make coroutines blocking."""

import asyncio
import contextlib
import functools
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

Progress = Callable[[str, int, int], None]
"""A progress callback. Its arguments are the activity's name, the number of items done, and the total."""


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


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Make a coroutine function block, even in a notebook. Ctrl-C cancels it, and waits for its clean-up."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        coroutine = function(*args, **kwargs)
        return _run_in_thread(coroutine) if _loop_is_running() else asyncio.run(coroutine)

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


async def interrupt_on_cancel(job: Coroutine[Any, Any, None], interrupt: asyncio.Event) -> None:
    """Await a job without cancelling it. If cancelled, set `interrupt`, wait for the job, and re-raise."""
    task = asyncio.create_task(job)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        interrupt.set()
        await task
        raise


def _loop_is_running() -> bool:
    with contextlib.suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False


def _run_in_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine in a new thread and event loop, because this thread's loop is already running."""
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(coroutine))
        return await task

    with ThreadPoolExecutor(1) as thread:  # Leaving the block waits for the thread.
        result = thread.submit(asyncio.run, main())
        try:
            return result.result()
        except KeyboardInterrupt:
            if not result.done():
                task = started.result()
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
