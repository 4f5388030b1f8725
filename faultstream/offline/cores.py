"""Shares a list of jobs between this process and assistant processes on the other cores.

    waiting items --> this process, from the start       --> results, in the items' order
                  '-> assistants, once the work is long  -'

An assistant is a new interpreter. A fork would be unsafe beside the caller's threads, and `multiprocessing`
would run the caller's script again. This process does any item that an assistant fails at, for any reason.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_PROCESSES = 4
"""Each process holds one item in memory, and an item may be a recording of gigabytes."""
WORTH_SHARING_S = 3.0
"""An assistant takes a second or two to start, so none starts until the waiting items promise this long."""

_POLL_S = 0.1
_CLEAN_UP_S = 2.0

log = logging.getLogger(__name__)


async def on_all_cores(
    job: Callable[[T], Coroutine[Any, Any, R]], items: Sequence[T]
) -> AsyncGenerator[R, None]:
    """Yield each item's result in order. Sharing needs a job, items and results that can be pickled.

    Closing the generator interrupts the assistants, and waits until they have gone.
    """
    work = _Work(job, items)
    assistants = [_Assistant(work) for _ in range(min(usable_cores(), MAX_PROCESSES, len(items)) - 1)]
    try:
        for item, outcome in zip(items, work.outcomes, strict=True):
            while not outcome.done() and (taken := work.take()) is not None:
                work.outcomes[taken].set_result(_Done(await job(items[taken])))
            done = await asyncio.wrap_future(outcome) or _Done(await job(item))
            for record in done.records:
                if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                    logger.handle(record)
            yield done.result
    finally:
        work.has_ended.set()
        for assistant in assistants:
            assistant.dismiss()
        for assistant in assistants:
            assistant.wait()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class _Done(Generic[R]):
    result: R
    records: Sequence[logging.LogRecord] = ()
    """What an assistant logged meanwhile."""


@dataclass
class _Work(Generic[T, R]):
    """What this process's event loop shares with the threads that talk to its assistants."""

    job: Callable[[T], Coroutine[Any, Any, R]]
    items: Sequence[T]
    began: float = field(default_factory=time.monotonic)
    has_ended: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.waiting = deque(range(len(self.items)))
        self.outcomes = [Future[_Done[R] | None]() for _ in self.items]  # None gives an item back.

    def take(self) -> int | None:
        with contextlib.suppress(IndexError):
            index = self.waiting.popleft()
            self.outcomes[index].set_running_or_notify_cancel()  # Then no cancellation reaches it.
            return index
        return None

    def is_worth_sharing(self) -> bool:
        """Judge the waiting items by how long the others have taken so far."""
        each_s = (time.monotonic() - self.began) / max(1, len(self.items) - len(self.waiting))
        return bool(self.waiting) and each_s * len(self.waiting) >= WORTH_SHARING_S


class _Assistant(Generic[T, R]):
    """One other process. A thread feeds it, since a job may keep the event loop busy for seconds."""

    def __init__(self, work: _Work[T, R]) -> None:
        self._work = work
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def dismiss(self) -> None:
        with self._starting:
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def wait(self) -> None:
        """Give an interrupted job a moment to close its files."""
        if self._process:
            try:
                self._thread.join(_CLEAN_UP_S)
            finally:
                self._process.kill()
                self._process.wait()

    def _feed(self) -> None:
        work = self._work
        while not work.is_worth_sharing():
            if work.has_ended.wait(_POLL_S):
                return
        try:
            pickle.dumps((work.job, work.items[-1]))  # Start no process for work that cannot be sent to it.
            with self._start() as connection:
                connection.send(work.job)
                connection.recv()  # Until its imports are done, this process is quicker to take an item.
                while not work.has_ended.is_set() and (index := work.take()) is not None:
                    self._hand_over(index, connection)
        except Exception as error:
            log.debug("an assistant process takes no more work: %r", error)

    def _hand_over(self, index: int, connection: Connection) -> None:
        done = None
        try:
            connection.send(self._work.items[index])
            done = connection.recv()
        finally:
            self._work.outcomes[index].set_result(done)

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        with theirs, self._starting:
            if not self._work.has_ended.is_set():
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"import {__name__} as m; m.assist({theirs.fileno()})"],
                    stdin=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the caller, which then dismisses its assistants.
                )
        return ours


def assist(descriptor: int) -> None:
    """Be an assistant, until the items run out, one fails, or standard input closes."""
    logged: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[QueueHandler(logged)])
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_interrupt_when_dismissed, daemon=True).start()
        connection: Connection = Connection(descriptor)
        job = connection.recv()
        connection.send("ready")
        while True:
            result = asyncio.run(job(connection.recv()))
            connection.send(_Done(result, [logged.get() for _ in range(logged.qsize())]))
    finally:
        os._exit(0)  # With no traceback: the caller does a failed item again, and reports what goes wrong.


def _interrupt_when_dismissed() -> None:
    """Standard input closes even if the caller is killed."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)
