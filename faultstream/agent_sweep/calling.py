"""Calls the user's sync and async functions, and stops an agent whose time is up.

They all run on the caller's thread and share one event loop, so that a database connection or an async client
that the user made once works in every run.
"""

import asyncio
import contextlib
import inspect
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from faultstream.agent.engine import RunOver

_GRACE_S = 1
"""How long an agent has to end by itself, before it is interrupted again."""


class Caller(contextlib.AbstractContextManager["Caller"]):
    """Calls functions to their end. Async ones run on another thread's `loop`, or else on a new one."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._task: asyncio.Task[Any] | None = None
        self._abandoned = False
        self._interrupt: Callable[[], None] | None = None

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        if self._abandoned:
            raise asyncio.CancelledError
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        if self._loop:
            return asyncio.run_coroutine_threadsafe(self._watched(result), self._loop).result()
        return self._runner.run(self._watched(result))

    def call_at_home(self, function: Callable[..., Any], *arguments: object) -> Any:
        """As `call`, but even a sync function runs on the thread on which the sweep was started."""

        async def on_loop() -> Any:
            result = function(*arguments)
            return await result if inspect.isawaitable(result) else result

        return self.call(on_loop) if self._loop else self.call(function, *arguments)

    def abandon(self) -> None:
        """From another thread, stop the agent's run and refuse further calls."""
        self._abandoned = True
        if interrupt := self._interrupt:
            interrupt()

    @contextlib.contextmanager
    def time_limit(self, seconds: float, abort: Callable[[], None]) -> Iterator[threading.Event]:
        """If the block overruns, set the event that this yields, call `abort`, and interrupt the block."""
        expired, ended = threading.Event(), threading.Event()

        def interrupt() -> None:
            expired.set()
            if task := self._task:
                task.get_loop().call_soon_threadsafe(task.cancel)
            abort()

        def watch(break_in: Callable[[], None]) -> None:
            if not ended.wait(seconds):
                interrupt()
                while not ended.wait(_GRACE_S):
                    break_in()

        with _breakable(until=ended) as break_in:
            watchdog = threading.Thread(target=watch, args=[break_in], daemon=True)
            watchdog.start()
            self._interrupt = interrupt
            try:
                yield expired
            finally:
                ended.set()
                self._interrupt = None
                watchdog.join()

    async def _watched(self, work: Awaitable[Any]) -> Any:
        self._task = asyncio.current_task()
        try:
            return await work
        finally:
            self._task = None


@contextlib.contextmanager
def _breakable(until: threading.Event) -> Iterator[Callable[[], None]]:
    """Yield a function that raises `RunOver` in this thread, even inside a blocking call.

    Only the main thread can be reached that way. On another, an agent runs on until its next call to a tool.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return

    def raise_run_over(*_: object) -> None:
        if not until.is_set():
            raise RunOver

    thread, earlier = threading.get_ident(), signal.signal(signal.SIGUSR2, raise_run_over)
    try:
        yield lambda: signal.pthread_kill(thread, signal.SIGUSR2)
    finally:
        signal.signal(signal.SIGUSR2, earlier)
