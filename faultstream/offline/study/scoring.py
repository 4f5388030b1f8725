"""Runs' telemetry goes into the streams, and the study's published scoring of each comes out."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial

from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import Hindsight, Output
from faultstream.offline.study.records import Damaged, Identity, StudyRun
from faultstream.runs.playback import CONTROL, Playable, publish
from faultstream.streams.runner import Runner
from faultstream.tasks import in_order

_RUNS_AT_ONCE = 4
_NEVER = sys.float_info.max  # JSON has no infinity.


async def hindsights(
    runs: Iterable[StudyRun], runner: Runner
) -> AsyncIterator[tuple[Identity, Hindsight | Damaged]]:
    """Yield, in order, what becomes of each run that has telemetry."""
    sidecars = ((run.identity, run.telemetry) for run in runs if run.telemetry)
    async for result in in_order(partial(_score, runner=runner), sidecars, _RUNS_AT_ONCE):
        yield result


async def _score(
    sidecar: tuple[Identity, Callable[[], Playable]], runner: Runner
) -> tuple[Identity, Hindsight | Damaged]:
    identity, read = sidecar
    found = []

    def keep(output: Output) -> None:
        if isinstance(output, Hindsight):
            found.append(output)

    try:
        playable = await asyncio.to_thread(read)
        # With a baseline that never ends, no live detector is fitted.
        settings = structs.replace(
            playable.started.settings, detectors=(CONTROL,), baseline_until=_NEVER, whole_run=("hindsight",)
        )
        started = structs.replace(playable.started, settings=settings)
        verdict = await publish(started, playable.events(), keep, runner)
    except InputError as error:
        return identity, Damaged(identity.path, str(error))
    return identity, found[0] if found else Damaged(identity.path, "; ".join(verdict.reasons))
