"""Reads the published study's data set (the "archive") one run at a time, from zips, folders and buckets.

A run's "sidecar" is its file of 5 s telemetry. The study ran three copies ("slots") of its application, and
only the sidecars of slot 0 hold their own run's telemetry.
"""

import pickle
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from faultstream.clients.s3 import SCHEME
from faultstream.errors import InputError, counted
from faultstream.offline.study.archive.documents import RunFile, SampleFile, SidecarFile, decode
from faultstream.offline.study.archive.layout import Entry, PredictionFile, Sidecar, run_order, sample_order
from faultstream.offline.study.archive.places import Listed, list_place
from faultstream.offline.study.archive.playables import RunTimeline, from_run_file, from_sidecar, name_of
from faultstream.offline.study.archive.stored import READ_ERRORS, StoredFile, cause_of
from faultstream.offline.study.records import Damaged, Identity, Prediction, StudyRun, UnreadRun
from faultstream.runs.playback import Playable

ROLES = ("benchmark", "overhead", "injection")

_Parsed = TypeVar("_Parsed")


class Archive:
    """An index of the archive's files by path. A file is read only when its run is asked for.

    Its zips stay open until `close`, or until nothing refers to the archive or to its recordings.
    """

    def __init__(self, locations: Sequence[str], *, all_slots: bool = False) -> None:
        self._opened_with = tuple(locations), all_slots
        with ExitStack() as exit_stack:
            listed = _list_all(locations, exit_stack)
            self.close = weakref.finalize(self, exit_stack.pop_all().close)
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
        self._read_lock = threading.Lock()

        notes = []
        if wrong_slot := len(paired - self._with_telemetry):
            notes.append(
                f"left out {counted(wrong_slot, 'sidecar')} of slots 1 and 2, "
                "where the study recorded another run's telemetry"
            )
        if orphaned := len(with_sidecar - paired):
            notes.append(f"left out {counted(orphaned, 'sidecar')} whose run file is missing")
        if repeated := sum(len(copies) > 1 for copies in self._copies.values()):
            notes.append(f"found {counted(repeated, 'file')} more than once, and used the first sound copy")
        self.notes = tuple(notes)
        self.benchmark_sidecars = sum(run.role == "benchmark" for run in paired)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process that gets one of the recordings opens the archive for itself."""
        if any(location.startswith(SCHEME) for location in self._opened_with[0]):
            raise pickle.PicklingError("a bucket would be listed and downloaded twice")
        return _opened_once, self._opened_with

    def runs(self, roles: Collection[str] = ROLES) -> Iterator[StudyRun | Damaged]:
        """Yield any broken zips, whatever the roles, and then the runs in the study's order."""
        return (read() for read in self.unread_runs(roles))

    def unread_runs(self, roles: Collection[str]) -> list[UnreadRun]:
        """Return a function for each item of `runs(roles)`, which another process can call too."""
        broken = [partial(replace, zip_) for zip_ in self._broken_zips]
        return [*broken, *(partial(self._read_run, each) for each in self._runs if each.role in roles)]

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

    def _read_run(self, identity: Identity) -> StudyRun | Damaged:
        return self._read(identity, partial(self._run, identity))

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

    def _read(self, entry: Entry, parse: Callable[[bytes], _Parsed]) -> _Parsed | Damaged:
        """Decode the first undamaged copy of a file, or return why the first copy is damaged."""
        failures = []
        for copy in self._copies[entry]:
            try:
                with self._read_lock:
                    data = copy.read()
                return parse(data)
            except READ_ERRORS as error:
                failures.append(Damaged(copy.path, cause_of(error)))
        return failures[0]


def is_archive(location: str) -> bool:
    """Whether a location holds archive files or is a broken zip. Any S3 address is assumed to hold some."""
    if location.startswith(SCHEME):
        return True
    with ExitStack() as exit_stack:
        try:
            listed = list_place(location, exit_stack)
            return any(not isinstance(item, Damaged) or Path(location).is_file() for item in listed)
        except InputError:
            return False


def open_archive(locations: Sequence[str], *, all_slots: bool = False) -> closing[Archive]:
    """Open the locations as one archive. With `all_slots`, sidecars that describe another run are kept."""
    return closing(Archive(locations, all_slots=all_slots))


@cache
def _opened_once(locations: tuple[str, ...], all_slots: bool) -> Archive:
    return Archive(locations, all_slots=all_slots)


def _list_all(locations: Sequence[str], exit_stack: ExitStack) -> list[Listed]:
    listed: list[Listed] = []
    for location in locations:
        if not (found := list(list_place(location, exit_stack))):
            raise InputError(
                f"{location}: holds nothing of the study's archive; name its zips, or a folder with "
                "paths like bench-a/litmus/p1/run-16.json"
            )
        listed += found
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


def _or_raise(read: _Parsed | Damaged) -> _Parsed:
    if isinstance(read, Damaged):
        raise InputError(f"{read.path}: {read.reason}")
    return read
