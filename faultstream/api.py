"""The Python API, whose names are also those of the top-level package. The commands call it too.

`run`, `replay` and `study` block until they are done, and work inside Jupyter's running event loop. Each has
an async version, such as `run_async`. Bad input raises `faultstream.errors.InputError`.
"""

import asyncio
import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from faultstream.detectors import registry
from faultstream.documents import convert
from faultstream.events import SEVERITY, Input, Outcome, Output, SeriesRole
from faultstream.reports.summary import measures_of, write_summary
from faultstream.runs.evaluation import Summary, summarise
from faultstream.runs.out_folder import LIVE_RUNS, claimed
from faultstream.runs.playback import Overrides
from faultstream.runs.results import RunResult, Unscored
from faultstream.runs.upload import Destination, uploading
from faultstream.streams.kafka.broker import Broker
from faultstream.tasks import Progress, blocking, interrupt_on_cancel

if TYPE_CHECKING:  # These modules load slowly, so they are imported in the functions that use them.
    import pandas as pd

    from faultstream.experiments.plan import Plan
    from faultstream.experiments.session import Session
    from faultstream.offline.study.analysis import StudyResult
    from faultstream.runs.finished import FinishedRun


PathLike = str | os.PathLike[str]


log = logging.getLogger(__name__)


class ReplaySettings(TypedDict, total=False):
    """The keywords of `replay` that stand for the command's flags: `baseline_s` for --baseline, and so on."""

    baseline_s: float | None
    window_s: float | None
    hop_s: float | None
    rebaseline_after_s: float | None
    service_label: str | None
    seed: int | None
    false_alerts_per_hour: float | None
    step_s: float | None
    timezone: str | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal["point", "comma"] | None
    time_column: str | None
    labels: Sequence[str]
    truth: str | None
    counters: Sequence[str]
    gauges: Sequence[str]


@dataclasses.dataclass(frozen=True)
class RunSet:
    """The runs that one call of `run` or `replay` made. Their files and report.html are under `folder`."""

    folder: Path
    summary: Summary = dataclasses.field(repr=False)
    folders: dict[str, Path] = dataclasses.field(repr=False)
    """The folder of each run that was planned, by the run's name."""
    complete: bool
    """False if a run was interrupted, or a recording could not be read or scored to its end."""
    unscored: Sequence[Unscored] = ()
    """The recordings that could not be read, with the reasons."""

    @property
    def results(self) -> list[RunResult]:
        return [run.result for run in self.summary.runs]

    @property
    def outcome(self) -> Outcome:
        """The worst of the verdicts. A set that is not complete never passes."""
        outcomes = [result.verdict.outcome for result in self.results]
        return max([*outcomes, "pass" if self.complete else "inconclusive"], key=SEVERITY.__getitem__)

    @cached_property
    def runs(self) -> dict[str, "FinishedRun"]:
        """Each run that has results, by name."""
        return {result.name: open_run(self.folders[result.name]) for result in self.results}

    @cached_property
    def measures(self) -> "pd.DataFrame":
        """A row for each run and detector, with the measures of summary.json as columns."""
        import pandas as pd

        rows = {
            (run.result.name, detector): measures
            for run in self.summary.runs
            for detector, measures in measures_of(run.detectors).items()
        }
        return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["run", "detector"]))


def open_run(folder: PathLike) -> "FinishedRun":
    """Open the folder of one run that `run`, `watch` or `replay` wrote, in this release or an earlier one."""
    from faultstream.offline.replay import replayed_inputs
    from faultstream.offline.study.archive.as_recordings import all_readers
    from faultstream.runs.finished import read_run

    run = read_run(Path(folder))
    if run.recording:
        return run
    return dataclasses.replace(run, read_inputs=lambda: replayed_inputs(run.folder, all_readers()))


async def run_async(
    experiment: "PathLike | Mapping[str, Any] | Plan",
    out: PathLike | None = None,
    *,
    kafka: str | Broker | None = None,
    on_event: Callable[[Input | Output], None] | None = None,
    upload: Destination | None = None,
    session: "Session | None" = None,
) -> RunSet:
    """Run an experiment, given as a file or a mapping with the same keys, as `faultstream run` does.

    `on_event` is called with every frame, score, alert and fault event as it happens. An interruption removes
    the fault and finishes the files before it is raised. A `session` replaces `kafka` and `on_event`.
    """
    from faultstream.experiments.loading import load_plan
    from faultstream.experiments.plan import Plan
    from faultstream.experiments.repetitions import Repetitions
    from faultstream.experiments.session import Session

    if not isinstance(experiment, Plan):
        experiment = load_plan(experiment if isinstance(experiment, Mapping) else Path(experiment))
    plan = experiment
    observers = [lambda _: contextlib.nullcontext(on_event)] if on_event else []
    session = session or Session(_broker(kafka), observers=observers)
    with claimed(None if out is None else Path(out), plan.name, *LIVE_RUNS) as claim:
        series = Repetitions(plan, claim.path, session.live, interrupt := asyncio.Event())
        folders = {trial.name: trial.folder for trial in series.trials}
        with uploading(upload, claim.path, plan.name, folders.values()):
            try:
                async with session.open():
                    with session.interrupted_by(interrupt):
                        await interrupt_on_cancel(series.run(), interrupt)
            finally:
                if series.results and len(folders) > 1:
                    write_summary(claim.path, series.results)
    return RunSet(claim.path, summarise(series.results), folders, series.complete)


async def replay_async(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    detectors: str | Iterable[str] = (),
    calls: PathLike | Iterable[tuple[str, str]] = (),
    roles: PathLike | Mapping[str, Any] | Iterable[SeriesRole] = (),
    kafka: str | Broker | None = None,
    upload: Destination | None = None,
    progress: Progress = lambda *_: None,
    on_note: Callable[[str, str], object] = lambda name, note: log.warning("%s: %s", name, note),
    on_unscored: Callable[[Unscored], object] = lambda unscored: log.error("%s", unscored.reason),
    **settings: Unpack[ReplaySettings],
) -> RunSet:
    """Score every recording at or under `paths` with the detectors, as `faultstream replay` does.

    `calls` is a file, a Jaeger URL, or pairs of caller and callee. `roles` is a file, or a mapping such as
    `{"queue_depth": "symptom"}`. A recording that cannot be read is logged and listed in `unscored`, and does
    not stop the others.
    """
    from faultstream.offline.readers.call_graph import load_call_graph
    from faultstream.offline.readers.options import ReadOptions
    from faultstream.offline.replay import replay as replay_recordings
    from faultstream.offline.study.archive.as_recordings import all_readers
    from faultstream.streams.roles import load_roles, roles_of

    if unknown := settings.keys() - ReplaySettings.__optional_keys__:
        raise TypeError(f"replay() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(calls, str | os.PathLike):
        calls = await asyncio.to_thread(load_call_graph, os.fspath(calls), notes := list[str]())
        for note in notes:
            on_note("calls", note)
    if isinstance(roles, str | os.PathLike):
        roles = load_roles(Path(roles))
    elif isinstance(roles, Mapping):
        roles = roles_of(dict(roles), "roles")
    chosen = {"detectors": registry.expand(_each(detectors)), "calls": tuple(calls), "roles": tuple(roles)}
    done = await replay_recordings(
        list(map(Path, _each(paths))),
        out := Path(out),
        readers=all_readers(),
        overrides=convert({**chosen, **settings}, Overrides, "replay"),
        options=convert(settings, ReadOptions, "replay"),
        broker=_broker(kafka),
        destination=upload,
        on_progress=partial(progress, "Replaying"),
        on_note=on_note,
        on_unscored=on_unscored,
    )
    complete = not done.unscored and all(result.fully_scored for result in done.results)
    folders = {result.name: out / result.name for result in done.results}
    return RunSet(out, done.summary, folders, complete, done.unscored)


async def study_async(
    archive: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    components: Iterable[int | str] = (1, 2, 3, 4, 5),
    detectors: str | Iterable[str] = (),
    all_slots: bool = False,
    download: bool = False,
    zenodo_api: str | None = None,
    kafka: str | Broker | None = None,
    progress: Progress = lambda *_: None,
) -> "StudyResult":
    """Recompute the published study's statistics from its zips or run folders, like `faultstream study`."""
    from faultstream.offline.study.analysis import run_study

    return await run_study(
        _each(archive),
        Path(out),
        components=components,
        detectors=registry.expand(_each(detectors)),
        all_slots=all_slots,
        download=download,
        zenodo_api=zenodo_api,
        broker=_broker(kafka),
        progress=progress,
    )


run = blocking(run_async)
replay = blocking(replay_async)
study = blocking(study_async)


def _each(one_or_more: PathLike | Iterable[PathLike]) -> list[str]:
    several = [one_or_more] if isinstance(one_or_more, str | os.PathLike) else one_or_more
    return [os.fspath(each) for each in several]


def _broker(kafka: str | Broker | None) -> Broker | None:
    return Broker(address=kafka) if isinstance(kafka, str) else kafka
