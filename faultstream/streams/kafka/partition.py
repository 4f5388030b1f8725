"""Takes one partition's records to its engine, so that no record harms any run but its own."""

import logging
import time
from collections import defaultdict

from faultstream.codec import DecodeError, UnknownNames
from faultstream.durations import format_duration
from faultstream.errors import InputError, quoted
from faultstream.events import (
    WORKERS,
    Alert,
    CheckpointPart,
    DeadLetter,
    Input,
    Output,
    RunStarted,
    Score,
    Stopped,
    Verdict,
)
from faultstream.streams.engine import Engine
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import headers, parts
from faultstream.streams.kafka.checkpoints import PartitionCheckpoint
from faultstream.streams.kafka.cursor import Message, Unparsable
from faultstream.streams.kafka.sender import Sender, check_size
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.state import unpack

MAX_RUN_ID_CHARS = 256
MAX_RECORD_BYTES = 16 * 2**20
MAX_HANDED_PARTS = 2000
MAX_NAMES_A_RUN = 10_000_000
_NAMES_A_LAYOUT = 100  # A frame with no series counts too, since its source and part are remembered.
_HANDOVER_PATIENCE_S = 600
_MIN_IDLE_STEPS = 10
_DEAD_LETTER_BYTES = 64_000
_WARNINGS_A_MINUTE = 20
_OUTPUT_TOPIC: dict[type[Output], str] = {Score: "scores", Alert: "alerts"}

log = logging.getLogger(__name__)


class Partition:
    """The runs of one group of records in one partition, and how far the input topics have been read."""

    def __init__(
        self, state: PartitionCheckpoint, group: str | None, sender: Sender, exporter: Exporter
    ) -> None:
        self.state = state
        self.is_saved = True
        self._group = group
        self._sender = sender
        self._exporter = exporter
        self._idle_since: dict[str, float] = {}
        self._handed: dict[tuple[str, str], dict[int, bytes]] = defaultdict(dict)
        """By run and digest, the parts so far of a state that a command is handing over."""
        self._handed_since = 0.0
        self._warned = (0, 0)
        """A minute, and how many warnings it has had."""
        self.engine = Engine(state.runs, self._emit, exporter)
        while state.unreadable:
            run, cause = state.unreadable.popitem()
            self.engine.refuse(run, f"its checkpoint cannot be read: {cause}")

    @property
    def can_be_saved(self) -> bool:
        """A checkpoint does not hold the parts of a handover, so its offsets must not pass them."""
        return not self._handed

    def is_for_unknown_run(self, message: Message) -> bool:
        return headers.group_of(message) == self._group and not self.engine.knows(_run_of(message))

    def take(self, message: Message) -> None:
        if message.offset < self.state.offsets.get(message.topic, 0):
            return
        self.state.offsets[message.topic] = message.offset + 1
        self.is_saved = False
        if (group := headers.group_of(message)) != self._group:
            self.state.has_replays |= group == headers.REPLAYS
            return
        try:
            self._score(message)
        except UnknownNames:
            self._drop_unnamed(_run_of(message))
        except (DecodeError, InputError) as error:
            self._dead_letter(message, str(error))
        except Exception as error:  # The record would otherwise end each worker that took it up.
            self._dead_letter(message, f"cannot be scored: {error!r}")

    def tidy(self) -> None:
        """Free the names of runs that are over or never began, and the parts of a handover that broke off."""
        runs = self.state.runs
        wanted = {*runs.pipelines, *(event.run for event in runs.early)}
        for run, layouts in self.state.decoder.layouts.items():
            if sum(_NAMES_A_LAYOUT + len(layout.names) for layout in layouts.values()) > MAX_NAMES_A_RUN:
                wanted.discard(run)
                if run in runs.pipelines:
                    self.give_up(run, f"its frames name more than {MAX_NAMES_A_RUN:,} series")
        self.state.decoder.keep_only(wanted)
        if time.monotonic() - self._handed_since > _HANDOVER_PATIENCE_S:
            self._handed.clear()

    def end_idle_runs(self, after_s: float) -> None:
        """End the runs whose command has died."""
        now, earlier, self._idle_since = time.monotonic(), self._idle_since, {}
        for run, pipeline in self.state.runs.pipelines.items():
            timeout_s = max(after_s, _MIN_IDLE_STEPS * pipeline.started.step_s)
            if now - (since := earlier.get(run, now)) < timeout_s:
                self._idle_since[run] = since
            else:
                self.give_up(run, f"its command sent nothing for {format_duration(timeout_s)}")

    def count_idleness_anew(self) -> None:
        self._idle_since.clear()

    def give_up(self, run: str, reason: str) -> None:
        """End a run for a reason that is not in its records. This is published, so later workers agree."""
        log.warning("run %s is abandoned: %s", run, reason)
        ending = Stopped(run=run, source=WORKERS, time=time.time(), outcome="inconclusive", reason=reason)
        self._sender.put("runs", ending)

    def _score(self, message: Message) -> None:
        if isinstance(message, Unparsable):
            raise InputError("it, or a record before it in its batch, has a header whose name is not UTF-8")
        if len(record := message.value or b"") > MAX_RECORD_BYTES:
            raise InputError(f"it is larger than {MAX_RECORD_BYTES // 2**20} MiB")
        event = self.state.decoder.decode(record)
        if len(event.run) > MAX_RUN_ID_CHARS:
            raise InputError(f"its run id is longer than {MAX_RUN_ID_CHARS} characters")
        if isinstance(event, RunStarted):
            self._start(event, message)
        elif isinstance(event, Input):
            self._idle_since.pop(event.run, None)
            self.engine.push(event)
        elif isinstance(event, CheckpointPart) and event.run:
            self._take_handed(event)
        else:
            raise InputError(f"a {type(event).__name__} is not an input")

    def _start(self, started: RunStarted, message: Message) -> None:
        if self._group == headers.REPLAYS and not self.state.runs.pipelines:
            # A run's records follow its start, so no earlier record is for this run or a later one.
            for topic, offset in headers.starts_of(message).items():
                if topic != message.topic and offset > self.state.offsets.get(topic, 0):
                    self.state.offsets[topic] = offset
        try:
            self.engine.push(started)
        except Exception as error:
            self.engine.refuse(started.run, f"it cannot be started: {error!r}")
            raise

    def _take_handed(self, part: CheckpointPart) -> None:
        """Go on with a run from the state that its command sends in place of `RunStarted`."""
        if self.engine.knows(part.run):
            return
        if not self._handed:
            self._handed_since = time.monotonic()
        slices = self._handed[part.run, part.digest]
        slices[part.part] = part.data
        try:
            if (
                len(part.data) > 2 * parts.PART_BYTES
                or sum(map(len, self._handed.values())) > MAX_HANDED_PARTS
            ):
                raise ValueError("it is too large")
            if len(slices) < part.parts:
                return
            pipeline = unpack(parts.join(slices, len(slices) * parts.PART_BYTES), Pipeline)
            if pipeline.started.run != part.run:
                raise ValueError(f"it is that of {quoted(pipeline.started.run)}")
        except Exception as error:  # A plug-in may be missing here, or raise anything.
            self.engine.refuse(part.run, f"the state that its command sent cannot be used: {error}")
        else:
            self.engine.admit(pipeline)
        del self._handed[part.run, part.digest]

    def _drop_unnamed(self, run: str) -> None:
        if run in self.state.runs.finished:
            self._exporter.count_dropped("late")
            return
        self._exporter.count_dropped("unknown_names")
        if self.engine.doubt(run, "frames were dropped, since the record that named their series was lost"):
            self._warn(f"run {run}: drops frames until their series are named again")

    def _dead_letter(self, message: Message, reason: str) -> None:
        position, reason = f"{message.topic}/{message.partition}/{message.offset}", reason[:1000]
        self._warn(f"{position} goes to the dead-letter topic: {reason}")
        self._exporter.count_dropped("undecodable")
        letter = DeadLetter(
            run="",
            id=position,
            reason=reason.encode(errors="replace").decode(),
            topic=message.topic,
            partition=message.partition,
            offset=message.offset,
            payload=(message.value or b"")[:_DEAD_LETTER_BYTES],
        )
        self._sender.put("dead-letter", letter, key=position)

    def _warn(self, text: str) -> None:
        """Log only so much, since printing a flood of bad records takes far longer than reading it."""
        minute, (last_minute, count) = int(time.monotonic() // 60), self._warned
        self._warned = minute, (count := count + 1 if minute == last_minute else 1)
        if count <= _WARNINGS_A_MINUTE:
            log.warning("%s%s", text, "; no more are logged this minute" * (count == _WARNINGS_A_MINUTE))

    def _emit(self, output: Output) -> None:
        check_size(output)
        self.is_saved = False  # A finished fit changes a run's state without any input.
        if isinstance(output, Verdict):
            self._sender.barrier()  # Whoever reads the verdict can then find every score and alert.
        self._sender.put(_OUTPUT_TOPIC.get(type(output), "verdicts"), output)


def _run_of(message: Message) -> str:
    return (message.key or b"").decode(errors="replace")
