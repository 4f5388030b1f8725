"""Implements `faultstream replay`: finds recordings, scores them like a live run, and writes the results.

Beside each result, input.json says where the recording was, so that its telemetry can be read again.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from faultstream.claim import Claim
from faultstream.detectors import registry
from faultstream.errors import InputError
from faultstream.events import SourceEvent
from faultstream.offline.batch import OnProgress, names_a_plug_in, score_all
from faultstream.offline.readers.base import CollectionReader, Reader, RecordingRef
from faultstream.offline.readers.options import NO_OPTIONS, ReadOptions
from faultstream.offline.readers.search import find_recordings
from faultstream.redaction import Secrets, secrets_in_environment
from faultstream.reports.summary import write_summary
from faultstream.runs.evaluation import Summary, summarise
from faultstream.runs.out_folder import claim_out, latest_results, refuse_measurements, under
from faultstream.runs.own_files import REPLAY_INPUT, REPORTS, RESULTS
from faultstream.runs.playback import Checksum, Overrides, play
from faultstream.runs.results import RunResult, Unscored
from faultstream.runs.upload import Destination, uploading
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner
from faultstream.streams.stages.scoring import cause_of
from faultstream.versioned import read_record, write_record

_VERSION = 1


@dataclass(frozen=True)
class ReplayResult:
    """What a replay wrote. Each result's files are in the folder `out / result.name`."""

    results: list[RunResult]
    summary: Summary
    unscored: list[Unscored]
    """The recordings that could not be read or replayed, each with the reason."""


async def replay(
    paths: Sequence[Path],
    out: Path,
    *,
    readers: Sequence[Reader],
    overrides: Overrides,
    options: ReadOptions = NO_OPTIONS,
    broker: Broker | None = None,
    destination: Destination | None = None,
    on_progress: OnProgress = lambda done, total: None,
    on_note: Callable[[str, str], object] = lambda recording, note: None,
    on_unscored: Callable[[Unscored], object] = lambda unscored: None,
) -> ReplayResult:
    """Replay every recording at or under `paths`, write the results to `out`, and upload them if asked.

    Raises `InputError` if a path holds no recording or `out` cannot be used. A recording that fails later
    is listed as unscored, and does not stop the others. The callbacks are called in the recordings' order.
    """
    recordings = find_recordings(paths, readers)
    results: list[RunResult] = []
    unscored: list[Unscored] = []
    with claim_out(out, "a live run") as claim:
        _set_aside_earlier_results(claim, recordings)
        async with open_runner(broker) as runner:
            on_progress(0, len(recordings))
            options = msgspec.structs.replace(options, window_s=overrides.hop_s or overrides.window_s)
            score = partial(_score, paths, out, overrides, options)
            uses_plug_ins = _uses_plug_ins(recordings, overrides)
            outcomes = score_all(score, recordings, runner, on_progress, uses_plug_ins=uses_plug_ins)
            async with contextlib.aclosing(outcomes):
                async for outcome, notes in outcomes:
                    for note in notes:
                        on_note(outcome.name, note)
                    if isinstance(outcome, Unscored):
                        unscored.append(outcome)
                        on_unscored(outcome)
                    else:
                        results.append(outcome)
        summary = summarise(())
        if results:
            with uploading(destination, out, "replay", [out / result.name for result in results]):
                summary = write_summary(out, results, unscored)
    return ReplayResult(results, summary, unscored)


def _uses_plug_ins(recordings: Sequence[RecordingRef], overrides: Overrides) -> bool:
    if any(not type(each.reader).__module__.startswith("faultstream.") for each in recordings):
        return True
    # A live run's recording names its own detectors, so it may use any that is installed.
    has_own = not overrides.detectors and any(each.kind == "live" for each in recordings)
    return names_a_plug_in(registry.DETECTORS.names() if has_own else overrides.detectors)


def _set_aside_earlier_results(claim: Claim, recordings: Sequence[RecordingRef]) -> None:
    """Move away the results that this replay replaces. Those of other recordings stay."""
    names = [*REPORTS, *(name for each in recordings for name in under(each.name, (*RESULTS, REPLAY_INPUT)))]
    claim.require(names)
    for recording in recordings:
        refuse_measurements(replace(claim, path=claim.path / recording.name))
    earlier = [*latest_results(claim), *claim.ours(names)]
    inputs = {recording.path.resolve() for recording in recordings}
    for file in earlier:
        read = file.parent if file.match("recording/*") else file
        if read.resolve() in inputs:
            raise InputError(
                f"{read}: is an input, and the results would take its place; choose another --out"
            )
    claim.set_aside(earlier)


async def _score(
    searched: Sequence[Path],
    out: Path,
    overrides: Overrides,
    options: ReadOptions,
    runner: Runner,
    recording: RecordingRef,
) -> tuple[RunResult | Unscored, tuple[str, ...]]:
    """Return one recording's outcome, and its reader's notes."""
    folder = out / recording.name
    try:
        playable = await asyncio.to_thread(recording.open, options)
        result = await play(playable, folder, overrides, runner)
        save_input(folder, recording, searched, options, result.checksum)
        return result, playable.notes
    except InputError as error:
        reason = str(error)
    except Exception as error:  # A bug on one recording must not lose the results of the others.
        reason = f"{recording.path}: cannot be replayed: {cause_of(error)}"
    return Unscored(recording.name, Secrets(secrets_in_environment()).hide(reason)), ()


class _ReplayInput(msgspec.Struct):
    version: int
    paths: list[str]
    name: str
    checksum: int
    options: ReadOptions = NO_OPTIONS


def save_input(
    folder: Path, recording: RecordingRef, searched: Sequence[Path], options: ReadOptions, checksum: int
) -> None:
    """Write input.json with the narrowest path that finds the recording, since nearby files may move."""
    if not isinstance(recording.reader, CollectionReader):
        searched = [recording.table if recording.table and recording.table in searched else recording.path]
    paths = [str(path.absolute() if path.exists() else path) for path in searched]  # A URL stays as it is.
    paths = [path.encode(errors="replace").decode() for path in paths]  # JSON holds only valid Unicode.
    write_record(folder / REPLAY_INPUT, _ReplayInput(_VERSION, paths, recording.name, checksum, options))


def replayed_inputs(folder: Path, readers: Sequence[Reader]) -> Iterator[SourceEvent]:
    """Yield the events that were replayed into a folder. After the last, raise if the input has changed."""
    saved = read_record(folder / REPLAY_INPUT, _ReplayInput, _VERSION)
    if saved is None:
        raise InputError(f"{folder}: has neither a recording nor an {REPLAY_INPUT}; replay its input again")
    try:
        found = find_recordings([Path(path) for path in saved.paths], readers)
    except InputError as error:
        raise InputError(f"{folder}: its input is gone: {error}") from error
    # Found by itself, a recording may get a shorter name than it had among others.
    recording = next((each for each in found if each.name == saved.name), found[0])
    checksum = Checksum()
    yield from checksum.over(recording.open(saved.options).events())
    if checksum.value != saved.checksum:
        raise InputError(f"{recording.path}: has changed since it was replayed to {folder}; replay it again")
