"""Writes and reads faults.jsonl, the log of an agent's calls. Its lines are defined in `records`."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from faultstream.agent.engine import FaultEngine
from faultstream.agent.records import (
    LOG_VERSION,
    CallRecord,
    DecisionRecord,
    EndRecord,
    HeldRecord,
    Record,
    StartRecord,
)
from faultstream.claim import claim_file
from faultstream.documents import convert, open_text
from faultstream.errors import InputError
from faultstream.versioned import check_version

MAX_LINE_CHARACTERS = 16 * 2**20

_LOG_PREFIX = b'{"event":"start","v":'
_VERSION_MARK = f',"v":{LOG_VERSION},'
_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
_HOLDING_FAULTS = ("hang", "timeout", "slow", "delay")

logger = logging.getLogger(__name__)


class Log(Struct, frozen=True):
    """The contents of one run's log, with the calls in order of arrival."""

    start: StartRecord
    calls: list[CallRecord]
    end: EndRecord | None
    """This is None if the run was interrupted or is still running."""
    decisions: tuple[DecisionRecord, ...] = ()

    @property
    def never_applied(self) -> list[str]:
        applied = {call.fault.id for call in self.calls if call.fault and call.fault.applied}
        configured = [rule.id for rule in self.start.config.faults]
        return [id for id in (self.end.never_applied if self.end else configured) if id not in applied]


def is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LOG_PREFIX)) == _LOG_PREFIX


@contextlib.contextmanager
def write_log(path: Path, engine: FaultEngine, *, note_holds: bool = False) -> Iterator[None]:
    """Log the engine's calls during the block. An old log at `path` is moved, and any other file is an error.

    `note_holds` also logs a call when a fault starts to delay it, in case the process is killed in the wait.
    """
    file = claim_file(path, is_log, "log")
    lock = threading.Lock()

    def write(record: Record) -> None:
        with lock:
            try:
                if not file.closed:
                    file.write(msgspec.json.encode(record) + b"\n")
            except OSError as error:  # Raising into the agent's call would inject a fault of our own.
                logger.error("%s: cannot be written: %s; it ends here", path, error.strerror)
                file.close()

    def note_hold(call: CallRecord) -> None:
        # A write that is acknowledged before its delivery is always noted, as its sender goes on.
        if call.fault and call.fault.type in _HOLDING_FAULTS and (note_holds or call.status):
            write(HeldRecord(**structs.asdict(call)))

    with file:
        run_id, calls_before = engine.run_id, engine.calls
        write(StartRecord(run_id=run_id, ts=time.time(), config=engine.config.without_credentials()))
        try:
            with engine.observed(on_hit=note_hold, on_finish=write, on_decision=write):
                yield
        finally:
            calls, idle = engine.calls - calls_before, engine.why_idle()
            unfired = {rule: reason for rule, reason in idle.items() if reason}
            write(
                EndRecord(
                    run_id=run_id, ts=time.time(), calls=calls, never_applied=tuple(idle), never_fired=unfired
                )
            )


def read_log(path: Path) -> Log:
    records = _records(path)
    _, start = next(records, ("", None))
    if not isinstance(start, StartRecord):
        raise InputError(f'{path}: does not begin with a "start" line; is it a log of agent faults?')
    calls: dict[int, CallRecord] = {}
    decisions = []
    end = None
    for where, record in records:
        if isinstance(record, StartRecord) or record.run_id != start.run_id:
            raise InputError(f"{where}: belongs to a second run; keep each run in a file of its own")
        if isinstance(record, HeldRecord):
            calls.setdefault(record.call, record)
        elif isinstance(record, CallRecord):
            calls[record.call] = record
        elif isinstance(record, DecisionRecord):
            decisions.append(record)
        else:
            end = record
    if end is None:
        logger.warning('%s: has no "end" line, so the run was cut off or goes on still', path)
    elif end.calls > len(calls):
        logger.warning("%s: holds only %d of the run's %d calls", path, len(calls), end.calls)
    return Log(start, [calls[number] for number in sorted(calls)], end, tuple(decisions))


def _records(path: Path) -> Iterator[tuple[str, Record]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), start=1):
            where = f"{path}: line {number}"
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{where}: is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            if not line.strip():
                continue
            if record := _as_written(line):
                yield where, record
                continue
            try:
                document = msgspec.json.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                if number > 1 and not line.endswith("\n"):  # The writer stopped partway through this line.
                    return
                raise InputError(f"{where}: is not JSON; a log has one JSON object on each line") from error
            version = document.get("v") if isinstance(document, dict) else None
            if version is None:
                raise InputError(f'{where}: has no version "v"; is it a log of agent faults?')
            check_version(where, convert(version, int, where, at="v"), LOG_VERSION)
            yield where, convert(document, Record, where)  # type: ignore[arg-type]


def _as_written(line: str) -> Record | None:
    """Decode a line that is as `write_log` wrote it. This is far quicker than checking it step by step."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return _DECODER.decode(line) if _VERSION_MARK in line[:40] else None
    return None
