"""Relays a local proxy's connections, and applies the active network and HTTP faults to them.

Traffic is not parsed, which keeps it cheap and lets any protocol through. A request is what a caller
sends first, or first after each reply. Faults therefore also reach connections that are already open.
"""

import asyncio
import contextlib
import functools
import random
import re
import socket
import struct
import time
from collections.abc import Callable, Iterator
from http.client import responses

import h11

from faultstream.injectors.base import Report
from faultstream.injectors.local.plans import BlackHole, Effect, ProxyDelay, ProxyErrorReply, ProxyReset
from faultstream.tasks import first_of

CHUNK_BYTES = 2**16
MAX_DELAYED_CHUNKS = 256

_HTTP_CONTINUE = b"HTTP/1.1 100 "
REQUEST_LINE = re.compile(rb"[A-Z-]{3,20} \S+ HTTP/1\.[01]\r?\n")
ERROR_BODY = b"This error was injected by faultstream.\n"
MAX_HEAD_BYTES = 2**20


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
        """Report the fault as cleared, or as failed if it affected no traffic."""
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
        return bool(self._faults and self._faults_with(BlackHole))

    async def wait_for_partition_end(self) -> None:
        while black_holes := self._faults_with(BlackHole):
            for fault in black_holes:
                fault.hit()
            await self._fault_ended.wait()

    async def wait_for_delay(self, due: float) -> None:
        """Wait until a time on the loop's clock, but not beyond the end of the fault."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(due):
                while self._faults_with(ProxyDelay):
                    await self._fault_ended.wait()

    def _faults_with(self, effect: type[Effect]) -> list[ActiveFault]:
        return [fault for fault in self._faults if isinstance(fault.effect, effect)]


class ConnectionRelay:
    """Copies bytes between a caller and the service, applying the proxy's faults on the way."""

    def __init__(
        self, conditions: Conditions, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._conditions = conditions
        self._from_caller = reader
        self._to_caller = writer
        self._expects_request = True
        self._delayed = asyncio.Queue[tuple[float, bytes]](MAX_DELAYED_CHUNKS)
        self._undelivered = 0

    async def run(self, upstream: int) -> None:
        writers = [self._to_caller]
        try:
            early = await self._hold_during_partition(b"")
            from_service, to_service = await asyncio.open_connection("127.0.0.1", upstream)
            writers.append(to_service)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._carry_requests(early, to_service))
                tasks.create_task(self._carry_replies(from_service))
                tasks.create_task(self._deliver_delayed())
        except* OSError:
            for writer in writers:
                _reset(writer)
        finally:
            for writer in writers:
                writer.close()

    async def _carry_requests(self, data: bytes, to_service: asyncio.StreamWriter) -> None:
        while data := data or await self._read():
            if self._expects_request:
                match self._conditions.action_for(functools.partial(REQUEST_LINE.match, data)):
                    case ProxyReset():
                        raise ConnectionResetError
                    case ProxyErrorReply(status=status):
                        rest = await self._answer_with_error(data, status)
                        if rest is None:
                            break
                        data = rest
                        continue
                self._expects_request = False
            to_service.write(data)
            await to_service.drain()
            data = b""
        to_service.write_eof()

    async def _carry_replies(self, from_service: asyncio.StreamReader) -> None:
        while data := await from_service.read(CHUNK_BYTES):
            # After a bare "100 Continue" comes the body of the same request.
            if not (data.startswith(_HTTP_CONTINUE) and data.count(b"HTTP/1.1 ") == 1):
                self._expects_request = True
            await self._reply(data)
        await self._delayed.put((0, b""))

    async def _read(self) -> bytes:
        data = await self._from_caller.read(CHUNK_BYTES)
        return await self._hold_during_partition(data) if data else data

    async def _hold_during_partition(self, data: bytes) -> bytes:
        """Keep what the caller sends until the partition is over."""
        if not self._conditions.is_partitioned():
            return data
        kept = bytearray(data)

        async def notice_hangup() -> None:
            # Without this, callers that gave up would use up our sockets, and flood the service afterwards.
            while len(kept) < CHUNK_BYTES:
                if not (more := await self._from_caller.read(CHUNK_BYTES)):
                    raise ConnectionAbortedError
                kept.extend(more)
            await self._conditions.wait_for_partition_end()

        await first_of(self._conditions.wait_for_partition_end(), notice_hangup())
        return bytes(kept)

    async def _reply(self, data: bytes) -> None:
        delay_s = self._conditions.delay_s()
        if delay_s or self._undelivered or self._conditions.is_partitioned():
            # A piece's delay counts from its own arrival, so the delays of a long reply do not add up.
            self._undelivered += 1
            await self._delayed.put((asyncio.get_running_loop().time() + delay_s, data))
        else:
            self._to_caller.write(data)
            await self._to_caller.drain()

    async def _answer_with_error(self, start: bytes, status: int) -> bytes | None:
        """Read the whole request that begins with `start`, and answer it in the service's place.

        Return what the caller sent beyond it, or None if the connection is not to be used again.
        """
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        http.receive_data(start)
        method = b""
        try:
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Request):
                    method = event.method
                elif event is h11.NEED_DATA:
                    if http.they_are_waiting_for_100_continue:
                        go_on = h11.InformationalResponse(status_code=100, headers=[])
                        await self._reply(http.send(go_on) or b"")
                    http.receive_data(await self._read())
        except h11.RemoteProtocolError as error:
            raise ConnectionAbortedError(error) from error
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(ERROR_BODY)))]
        head = h11.Response(status_code=status, reason=responses.get(status, "Error"), headers=headers)
        events = (head, h11.Data(b"" if method == b"HEAD" else ERROR_BODY), h11.EndOfMessage())
        await self._reply(b"".join(http.send(event) or b"" for event in events))
        return http.trailing_data[0] if http.our_state is h11.DONE else None

    async def _deliver_delayed(self) -> None:
        while True:
            due, data = await self._delayed.get()
            await self._conditions.wait_for_delay(due)
            await self._conditions.wait_for_partition_end()
            if not data:
                self._to_caller.write_eof()
                return
            self._to_caller.write(data)
            self._undelivered -= 1
            await self._to_caller.drain()


def _reset(writer: asyncio.StreamWriter) -> None:
    """Close with RST, so that the peer cannot take a broken stream for a complete one."""
    with contextlib.suppress(OSError):
        no_linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    writer.transport.abort()
