"""Runs `faultstream study`, which recomputes the five experiments ("components") of a published study.

It replays each run of the study's data set (the "archive") or of the user's folders, and writes the results.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from faultstream.detectors import registry
from faultstream.errors import InputError
from faultstream.events import RunSummary
from faultstream.offline.batch import score_all
from faultstream.offline.study.archive.download import ZENODO_API, download_archive
from faultstream.offline.study.archive.reader import Archive, is_archive, open_archive
from faultstream.offline.study.components.detection_corrected import score_causally
from faultstream.offline.study.components.detection_published import score_with_hindsight
from faultstream.offline.study.components.fault_selection import compare_strategies
from faultstream.offline.study.components.overhead import measure_overhead
from faultstream.offline.study.components.prediction import score_predictions
from faultstream.offline.study.components.tool_comparison import compare_tools
from faultstream.offline.study.dataframes import table
from faultstream.offline.study.design import BENCHMARK_RUNS
from faultstream.offline.study.output.headlines import Headline
from faultstream.offline.study.output.write import ALWAYS_WRITTEN, write_study
from faultstream.offline.study.own_runs import OwnRuns
from faultstream.offline.study.records import (
    Damaged,
    Findings,
    MeasuredRun,
    Prediction,
    Problems,
    StudyRun,
    UnreadRun,
)
from faultstream.runs.out_folder import claim_out
from faultstream.runs.phase_means import whole_run_output
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner
from faultstream.tasks import Progress

_ROLE_BY_COMPONENT = {1: "benchmark", 2: "overhead", 3: "injection", 4: "injection"}
_RUNS_AT_ONCE = 16  # This many concurrent runs hide the latency of a Kafka broker.


@dataclass(kw_only=True)
class StudyResult(Problems):
    """What a study found and what it had to leave out, all of which is also written under `folder`."""

    folder: Path
    figures: list[Headline] = field(default_factory=list, repr=False)
    findings: dict[int, Findings] = field(default_factory=dict, repr=False)

    @property
    def headlines(self) -> pd.DataFrame:
        """The rows of headlines.csv: each headline figure, beside the published one if there is one."""
        return table(figure.as_row() for figure in self.figures)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every CSV file by its path without the suffix, such as "published/runs_long"."""
        files = (file for each in self.findings.values() for file in each.files.items())
        return {path.partition(".")[0]: content for path, content in files if ".csv" in path}


async def run_study(
    paths: Sequence[str | Path],
    out: Path,
    *,
    components: Iterable[int | str] = (1, 2, 3, 4, 5),
    detectors: Sequence[str] = (),
    all_slots: bool = False,
    download: bool = False,
    zenodo_api: str | None = None,
    broker: Broker | None = None,
    progress: Progress = lambda *_: None,
) -> StudyResult:
    """Analyse the study's archive, or folders of faultstream's own runs, and write the results in `out`.

    The corrected Component 5 uses all detectors unless `detectors` names some. `download` first fetches the
    archive into `out`. `progress` is called with a step's name, how much of it is done, and its total.
    """
    component_names = [str(each).strip() for each in components]
    if not component_names or not set(component_names) <= set("12345"):
        given = ",".join(component_names)
        raise InputError(f'--components: "{given}" is not a list of numbers from 1 to 5, like 1,2,5')
    detectors = tuple(map(registry.canonical, detectors)) or registry.available()
    if not (paths or download):
        raise InputError("there is nothing to analyse; give an ARCHIVE, or --download")
    result = StudyResult(folder=out)
    with claim_out(out) as claim:
        claim.require(ALWAYS_WRITTEN)
        if download:
            paths = [*paths, *await download_archive(out / "archive", zenodo_api or ZENODO_API, progress)]
        async with open_runner(broker) as runner:
            with _open_runs(list(map(str, paths)), all_slots) as source:
                await _analyse(source, set(map(int, component_names)), detectors, runner, progress, result)
        result.damaged = list(dict.fromkeys(result.damaged))
        result.figures = write_study(out, result.findings, result, archived=isinstance(source, Archive))
    return result


async def _measure(roles: Collection[str], runner: Runner, read: UnreadRun) -> MeasuredRun | Damaged | None:
    """Summarise a run, or return None if it has none of the roles."""
    if isinstance(run := read(), Damaged):
        return run
    if run.identity.role not in roles:
        return None
    try:
        summary = await whole_run_output(RunSummary, run.playable, runner)
    except InputError as error:
        raise InputError(f"{run.identity.path}: {error}") from error
    return MeasuredRun(identity=run.identity, summary=summary, error=run.error, signals=run.signals)


def _open_runs(paths: Sequence[str], all_slots: bool) -> AbstractContextManager[Archive | OwnRuns]:
    ours = [path for path in paths if Path(path).is_dir() and not is_archive(path)]
    if ours and len(ours) < len(paths):
        raise InputError(f"{ours[0]}: is not the study's archive; analyse it apart from the rest")
    return nullcontext(OwnRuns(list(map(Path, ours)))) if ours else open_archive(paths, all_slots=all_slots)


async def _analyse(
    source: Archive | OwnRuns,
    components: Collection[int],
    detectors: Sequence[str],
    runner: Runner,
    progress: Progress,
    result: StudyResult,
) -> None:
    def runs(*roles: str) -> Iterator[StudyRun]:
        for read in source.unread_runs(roles):
            if isinstance(run := read(), Damaged):
                result.damaged.append(run)
            elif run.identity.role in roles:
                yield run

    roles = {role for number, role in _ROLE_BY_COMPONENT.items() if number in components}
    unread, on_progress = source.unread_runs(roles) if roles else [], partial(progress, "Summarising runs")
    measuring = score_all(partial(_measure, roles), unread, runner, on_progress, at_once=_RUNS_AT_ONCE)
    outcomes = [each async for each in measuring]
    result.damaged += [each for each in outcomes if isinstance(each, Damaged)]
    measured = [each for each in outcomes if isinstance(each, MeasuredRun)]
    findings = result.findings
    for number, compute in enumerate((compare_tools, measure_overhead, compare_strategies), 1):
        if number in components:
            findings[number] = compute(measured)
    if 4 in components:
        read = list(source.predictions())
        result.damaged += [each for each in read if isinstance(each, Damaged)]
        predictions = [each for each in read if isinstance(each, Prediction)]
        mild = source.mild if isinstance(source, OwnRuns) else None
        findings[4] = score_predictions(measured, predictions, mild)
    if 5 in components:
        findings[5] = Findings()
        if isinstance(source, Archive):
            on_progress = partial(progress, "Component 5, as published")
            findings[5] = await score_with_hindsight(runs("benchmark"), runner, result, on_progress)
        on_progress = partial(progress, "Component 5, corrected")
        corrected = await score_causally(
            runs("benchmark", "overhead"), detectors, runner, result, on_progress
        )
        findings[5].corrected.update(corrected)
    if isinstance(source, Archive):
        if source.benchmark_sidecars < BENCHMARK_RUNS:
            result.notes.append(
                f"This is not the study's whole archive: {source.benchmark_sidecars} of its {BENCHMARK_RUNS} "
                "benchmark runs are here with their sidecars. Figures that rest on the others may differ."
            )
        result.notes += [f"The reader {note}." for note in source.notes]
