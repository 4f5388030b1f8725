"""Coroutines as ordinary functions, for scripts and for notebooks, where an event loop is already running."""

import asyncio
import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Return a function that runs `function` to its end. Ctrl-C cancels it, and waits for its clean-up."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        coroutine = function(*args, **kwargs)
        return _run_in_thread(coroutine) if _loop_is_running() else asyncio.run(coroutine)

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


async def interrupt_on_cancel(job: Coroutine[Any, Any, None], interrupt: asyncio.Event) -> None:
    """Await a job that must end in good order. A cancellation sets `interrupt`, and is raised once it has."""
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
    """A thread can have only one running loop, so the coroutine gets a thread and a loop of its own."""
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(coroutine))
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as thread:  # Leaving the block waits for the thread.
        result = thread.submit(asyncio.run, main())
        try:
            return result.result()
        except KeyboardInterrupt:
            if not result.done():
                task = started.result()
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
