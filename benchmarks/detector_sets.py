"""The recordings that detectors are measured on, and their passes through the pipeline."""

import asyncio
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from benchmarks import sandbox_runs
from faultstream.errors import InputError
from faultstream.offline.readers import RecordingRef
from faultstream.offline.readers.search import find_recordings
from faultstream.runs.playback import Playable, publish
from faultstream.runs.results import ResultWriter, RunResult
from faultstream.streams.runners import open_runner

PUBLIC = {"Online Boutique": "nezha-online-boutique", "Sock Shop": "sockshop-rcd", "PetShop": "petshop"}
SANDBOX = "Sandbox"


@dataclass(frozen=True)
class Case:
    found: RecordingRef
    tuning: bool
    control: bool = False
    """Whether it is a run without a fault."""

    def read(self) -> Playable:
        """Read the recording into memory, for any number of passes."""
        playable = self.found.open()
        events = list(playable.events())
        return replace(playable, events=lambda: events)


def public_cases(folder: Path) -> list[Case]:
    recordings = sorted(find_recordings([folder]), key=lambda found: found.path)
    return [Case(found, tuning=place % 2 == 0) for place, found in enumerate(recordings)]


def sandbox_cases(folder: Path) -> list[Case]:
    runs = sandbox_runs.finished(folder)
    if not runs:
        raise InputError(f"{folder}: no run here has finished")
    return [
        Case(found, sandbox_runs.is_for_tuning(run.name), sandbox_runs.is_control(run.name))
        for run in runs
        for found in find_recordings([run])
    ]


def replay(playable: Playable, detector: str) -> RunResult:
    """Take a recording through the streams with one detector, since only a run's first ranks suspects."""
    settings = structs.replace(playable.started.settings, detectors=(detector,))
    started = structs.replace(playable.started, settings=settings)

    async def run(results: ResultWriter) -> None:
        async with open_runner(None) as runner:
            await publish(started, playable.events(), results.add, runner)

    with tempfile.TemporaryDirectory() as folder:
        results = ResultWriter(Path(folder), started)
        asyncio.run(run(results))
        return results.close()
