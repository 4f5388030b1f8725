"""The study's archive, read a run at a time from any mix of zips, folders and buckets."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from faultstream.clients.s3 import SCHEME
from faultstream.errors import InputError, counted
from faultstream.offline.study.archive.documents import RunFile, SampleFile, SidecarFile, decode
from faultstream.offline.study.archive.layout import Entry, PredictionFile, Sidecar, run_order, sample_order
from faultstream.offline.study.archive.places import Listed, list_place
from faultstream.offline.study.archive.playables import RunTimeline, from_run_file, from_sidecar, name_of
from faultstream.offline.study.archive.stored import READ_ERRORS, StoredFile, cause_of
from faultstream.offline.study.records import Damaged, Identity, Prediction, StudyRun
from faultstream.runs.playback import Playable

ROLES = ("benchmark", "overhead", "injection")

_Made = TypeVar("_Made")


class Archive:
    """An index of the archive's files by path. A file is read only when its run is asked for.

    Its zips stay open until `close`, or until nothing refers to the archive or to its recordings.
    """

    def __init__(self, places: Sequence[str], *, all_slots: bool = False) -> None:
        with ExitStack() as opened:
            listed = _list(places, opened)
            self.close = weakref.finalize(self, opened.pop_all().close)
        self._copies: dict[Entry, list[StoredFile]] = defaultdict(list)
        self._broken_zips: list[Damaged] = []
        for item in listed:
            if not isinstance(item, Damaged):
                self._copies[item[0]].append(item[1])
            elif item not in self._broken_zips:
                self._broken_zips.append(item)
        self._runs = sorted((entry for entry in self._copies if isinstance(entry, Identity)), key=run_order)
        with_sidecar = {entry.of for entry in self._copies if isinstance(entry, Sidecar)}
        paired = with_sidecar.intersection(self._runs)
        self._with_telemetry = {run for run in paired if all_slots or run.slot == 0}
        # A zip's members share one stream, so only one thread may read at a time.
        self._reading = threading.Lock()

        notes = []
        if foreign := len(paired - self._with_telemetry):
            notes.append(
                f"left out {counted(foreign, 'sidecar')} of slots 1 and 2, "
                "where the study recorded another run's telemetry"
            )
        if lone := len(with_sidecar - paired):
            notes.append(f"left out {counted(lone, 'sidecar')} whose run file is missing")
        if repeated := sum(len(copies) > 1 for copies in self._copies.values()):
            notes.append(f"found {counted(repeated, 'file')} more than once, and used the first sound copy")
        self.notes = tuple(notes)
        self.benchmark_sidecars = sum(run.role == "benchmark" for run in paired)

    def count(self, roles: Collection[str] = ROLES) -> int:
        """How many items `runs(roles)` yields, the damaged among them."""
        return len(self._broken_zips) + sum(identity.role in roles for identity in self._runs)

    def runs(self, roles: Collection[str] = ROLES) -> Iterator[StudyRun | Damaged]:
        """Yield the runs in the study's order. A broken zip comes first, whatever the roles."""
        yield from self._broken_zips
        for identity in self._runs:
            if identity.role in roles:
                yield self._read(identity, partial(self._run, identity))

    def predictions(self) -> Iterator[Prediction | Damaged]:
        """Yield the models' predictions by arm, candidate and sample."""
        samples = (entry for entry in self._copies if isinstance(entry, PredictionFile))
        for sample in sorted(samples, key=sample_order):
            yield self._read(sample, partial(_prediction, sample))

    def recordings(self) -> dict[str, Callable[[], Playable]]:
        """Return, by run name, a function that reads each usable sidecar or raises `InputError`."""
        broken = {zip_.path.rpartition("/")[2]: partial(_or_raise, zip_) for zip_ in self._broken_zips}
        usable = (run for run in self._runs if run in self._with_telemetry)
        return {**broken, **{name_of(run): partial(self._recording, run) for run in usable}}

    def _run(self, identity: Identity, data: bytes) -> StudyRun:
        file = decode(data, RunFile)
        timeline = RunTimeline.of(identity, file)
        telemetry = partial(self._telemetry, identity, timeline)
        return StudyRun(
            identity=timeline.identity,
            playable=from_run_file(timeline, file),
            telemetry=telemetry if identity in self._with_telemetry else None,
            error=file.error,
            signals=frozenset(name for name, fired in (file.weakness_signals or {}).items() if fired is True),
        )

    def _recording(self, identity: Identity) -> Playable:
        timeline = self._read(identity, lambda data: RunTimeline.of(identity, decode(data, RunFile)))
        return self._telemetry(identity, _or_raise(timeline))

    def _telemetry(self, identity: Identity, timeline: RunTimeline) -> Playable:
        read = self._read(Sidecar(identity), lambda data: from_sidecar(timeline, decode(data, SidecarFile)))
        return _or_raise(read)

    def _read(self, entry: Entry, make: Callable[[bytes], _Made]) -> _Made | Damaged:
        """Decode the first undamaged copy of a file, or return why the first copy is damaged."""
        failures = []
        for copy in self._copies[entry]:
            try:
                with self._reading:
                    data = copy.read()
                return make(data)
            except READ_ERRORS as error:
                failures.append(Damaged(copy.path, cause_of(error)))
        return failures[0]


def is_archive(place: str) -> bool:
    """Whether a place holds some of the archive, or is a broken zip. An S3 address is assumed to hold it."""
    if place.startswith(SCHEME):
        return True
    with ExitStack() as opened:
        try:
            listed = list_place(place, opened)
            return any(not isinstance(item, Damaged) or Path(place).is_file() for item in listed)
        except InputError:
            return False


def open_archive(places: Sequence[str], *, all_slots: bool = False) -> closing[Archive]:
    """Open the places as one archive. With `all_slots`, sidecars that describe another run are kept."""
    return closing(Archive(places, all_slots=all_slots))


def _list(places: Sequence[str], opened: ExitStack) -> list[Listed]:
    listed: list[Listed] = []
    for place in places:
        if not (here := list(list_place(place, opened))):
            raise InputError(
                f"{place}: holds nothing of the study's archive; name its zips, or a folder with "
                "paths like bench-a/litmus/p1/run-16.json"
            )
        listed += here
    if listed and all(isinstance(item, Damaged) for item in listed):
        _or_raise(listed[0])
    return listed


def _prediction(sample: PredictionFile, data: bytes) -> Prediction:
    file = decode(data, SampleFile)
    guess = file.prediction
    direction = guess.throughput_direction if guess else None
    return Prediction(
        arm=sample.arm,
        candidate=sample.candidate,
        sample=sample.number,
        valid=file.valid and direction is not None,
        throughput_direction=direction,
        weakness_present=guess.weakness_signal_present if guess else None,
    )


def _or_raise(read: _Made | Damaged) -> _Made:
    if isinstance(read, Damaged):
        raise InputError(f"{read.path}: {read.reason}")
    return read
