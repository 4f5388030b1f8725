"""Runs servers on a thread with its own event loop, so that the agent beside them may block."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """Holds async contexts open on a daemon thread until `close`, which leaves the last one first."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._contexts = contextlib.AsyncExitStack()
        self._closed = asyncio.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def enter(self, context: contextlib.AbstractAsyncContextManager[T]) -> T:
        with self._lock:
            if not self._thread.is_alive():
                raise RuntimeError(f"{self._thread.name}: has been closed")
            return self._call(self._contexts.enter_async_context(context))

    def close(self) -> None:
        with self._lock:
            if self._thread.is_alive():
                try:
                    self._call(self._contexts.aclose())
                finally:
                    self._loop.call_soon_threadsafe(self._closed.set)
                    self._thread.join()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _run(self) -> None:
        # We do not use asyncio.run, which at its end starts a thread. An exiting interpreter may refuse that.
        with contextlib.closing(self._loop) as loop:
            loop.run_until_complete(self._closed.wait())
            for task in (tasks := asyncio.all_tasks(loop)):
                task.cancel()
            if tasks:
                loop.run_until_complete(asyncio.wait(tasks))
            loop.run_until_complete(loop.shutdown_asyncgens())
