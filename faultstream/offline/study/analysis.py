"""The study from end to end: runs are read one at a time, go through the streams, and become findings."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from faultstream.detectors import registry
from faultstream.errors import InputError
from faultstream.events import Hindsight
from faultstream.offline.study import components
from faultstream.offline.study.archive import download as zenodo
from faultstream.offline.study.archive.reader import Archive, is_archive, open_archive
from faultstream.offline.study.design import BENCHMARK_RUNS
from faultstream.offline.study.detection_corrected import Row, Scored, corrected_tables, score_causally
from faultstream.offline.study.detection_published import RunAucs, clock_table, feature_rows, published_files
from faultstream.offline.study.measuring import measure
from faultstream.offline.study.output.headlines import Headline
from faultstream.offline.study.output.write import ALWAYS_WRITTEN, headline_row, write_study
from faultstream.offline.study.own_predictions import find_own_predictions, holds_only_predictions
from faultstream.offline.study.own_runs import find_own_runs, own_runs
from faultstream.offline.study.records import Damaged, Findings, Prediction, StudyRun
from faultstream.offline.study.scoring import hindsights
from faultstream.runs.out_folder import claim_out
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.runner import Runner
from faultstream.streams.runners import open_runner

Show = Callable[[str, int, int], None]
Roles = tuple[str, ...]

_ROLES_OF = {1: "benchmark", 2: "overhead", 3: "injection", 4: "injection"}


@dataclass(frozen=True)
class StudyResult:
    """What a study found, all of which is also written under `folder`."""

    folder: Path
    figures: list[Headline] = field(repr=False)
    findings: dict[int, Findings] = field(repr=False)
    damaged: list[Damaged]
    notes: list[str]
    failed: frozenset[str]
    """The detectors and scorers that raised an exception."""

    @property
    def headlines(self) -> pd.DataFrame:
        """The rows of headlines.csv: each headline figure, beside the published one if there is one."""
        return pd.DataFrame(map(headline_row, self.figures))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every CSV file by its path without the suffix, such as "published/runs_long"."""
        return {
            f"{folder}/{name.partition('.')[0]}": pd.DataFrame(content)
            for each in self.findings.values()
            for folder, files in (("published", each.published), ("corrected", each.corrected))
            for name, content in files.items()
            if ".csv" in name
        }


async def run_study(
    places: Sequence[str | Path],
    out: Path,
    *,
    components: Iterable[int | str] = (1, 2, 3, 4, 5),
    detectors: Sequence[str] = (),
    all_slots: bool = False,
    download: bool = False,
    zenodo_api: str | None = None,
    broker: Broker | None = None,
    progress: Show = lambda *_: None,
) -> StudyResult:
    """Analyse the study's archive, or folders of faultstream's own runs, and write the results in `out`."""
    words = [str(each).strip() for each in components]
    if not words or not set(words) <= set("12345"):
        raise InputError(
            f'--components: "{",".join(words)}" is not a list of numbers from 1 to 5, like 1,2,5'
        )
    names = tuple(map(registry.canonical, detectors)) or registry.available()
    if not (places or download):
        raise InputError("there is nothing to analyse; give an ARCHIVE, or --download")
    analysis = Analysis(frozenset(map(int, words)), names, all_slots)
    with claim_out(out) as claim:
        claim.require(ALWAYS_WRITTEN)
        if download:
            api = zenodo_api or zenodo.ZENODO_API
            places = [*places, *zenodo.download(out / "archive", api=api, progress=progress)]
        async with open_runner(broker) as runner:
            await analysis.run(list(map(str, places)), runner, progress)
        findings, damaged, notes = analysis.findings, analysis.damaged, analysis.notes
        figures = write_study(out, findings, damaged=damaged, notes=notes, archived=analysis.archived)
    failed = frozenset(analysis.failed_detectors | analysis.failed_scorers)
    return StudyResult(out, figures, findings, damaged, notes, failed)


@dataclass
class Analysis:
    components: frozenset[int]
    detectors: tuple[str, ...]
    all_slots: bool = False

    archived: bool = True
    findings: dict[int, Findings] = field(default_factory=dict)
    damaged: list[Damaged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed_detectors: set[str] = field(default_factory=set)
    failed_scorers: set[str] = field(default_factory=set)
    """Of Component 5 as published."""
    _mild: set[str] | None = None

    async def run(self, places: Sequence[str], runner: Runner, show: Show) -> None:
        own = [place for place in places if Path(place).is_dir() and not is_archive(place)]
        if own and len(own) < len(places):
            raise InputError(f"{own[0]}: is not the study's archive; analyse it apart from the rest")
        if own:
            self.archived = False
            paths = [Path(place) for place in own]
            folders = find_own_runs([path for path in paths if not holds_only_predictions(path)])
            guessed = find_own_predictions(paths)
            self._mild = guessed.mild
            await self._analyse(
                lambda _: own_runs(folders), lambda _: len(folders), lambda: guessed.predictions, runner, show
            )
        else:
            with open_archive(places, all_slots=self.all_slots) as archive:
                await self._analyse(archive.runs, archive.count, archive.predictions, runner, show)
                self.notes += _archive_notes(archive)
        self.damaged = list(dict.fromkeys(self.damaged))

    async def _analyse(
        self,
        read: Callable[[Roles], Iterable[StudyRun | Damaged]],
        count: Callable[[Roles], int],
        read_predictions: Callable[[], Iterable[Prediction | Damaged]],
        runner: Runner,
        show: Show,
    ) -> None:
        def runs(what: str, roles: Roles) -> Iterator[StudyRun]:
            total = count(roles)
            for done, run in enumerate(read(roles) if roles else (), 1):
                show(what, done, total)
                if isinstance(run, Damaged):
                    self.damaged.append(run)
                elif run.identity.role in roles:
                    yield run

        roles = tuple({role for number, role in _ROLES_OF.items() if number in self.components})
        measured = [each async for each in measure(runs("Summarising runs", roles), runner)]
        for number, compute in enumerate(
            (components.component1, components.component2, components.component3), 1
        ):
            if number in self.components:
                self.findings[number] = compute(measured)
        if 4 in self.components:
            read_in = list(read_predictions())
            self.damaged += [each for each in read_in if isinstance(each, Damaged)]
            self.findings[4] = components.component4(
                measured, [p for p in read_in if isinstance(p, Prediction)], self._mild
            )
        if 5 in self.components:
            findings = Findings()
            if self.archived:
                findings = await self._as_published(runs("Component 5, as published", ("benchmark",)), runner)
            corrected = await self._corrected(
                runs("Component 5, corrected", ("benchmark", "overhead")), runner
            )
            self.findings[5] = dataclasses.replace(findings, corrected=findings.corrected | corrected)

    async def _as_published(self, runs: Iterable[StudyRun], runner: Runner) -> Findings:
        features: list[Row] = []
        scored, skipped = [], 0
        async for identity, result in hindsights(runs, runner):
            if isinstance(result, Hindsight) and not result.skipped:
                scored.append(RunAucs(identity, result.aucs))
                features += feature_rows(identity, result)
                for name, cause in result.failed_scorers.items():
                    self.failed_scorers.add(name)
                    self.notes.append(
                        f"The scorer {name} has no AUC for {identity.path}, as it failed: {cause}"
                    )
                continue
            skipped += 1
            reason = (
                f"its telemetry cannot be scored: {result.skipped}" if isinstance(result, Hindsight) else ""
            )
            self.damaged.append(result if isinstance(result, Damaged) else Damaged(identity.path, reason))
        if not scored:
            return Findings(notes=("Component 5 needs benchmark runs with telemetry, and there are none.",))
        published = published_files(scored, skipped) | {"component5_features.csv.gz": features}
        return Findings(published, {"component5_hindsight_clock.csv": clock_table(scored)})

    async def _corrected(self, runs: Iterable[StudyRun], runner: Runner) -> dict[str, object]:
        """A sidecar with another run's telemetry has no place here, even with `all_slots`."""
        own = (run for run in runs if run.telemetry and run.identity.slot == 0 and not run.error)
        results = [each async for each in score_causally(own, self.detectors, runner)]
        self.damaged += [each for each in results if isinstance(each, Damaged)]
        scored = [each for each in results if isinstance(each, Scored)]
        self._note_failures(scored)
        # What a detector never scored is no miss, and its other runs would be a sample of their own.
        scored = [each.without(self.failed_detectors) for each in scored]
        return dict(corrected_tables(scored)) if scored else {}

    def _note_failures(self, scored: Iterable[Scored]) -> None:
        for run in scored:
            for name in sorted(run.failures.keys() - self.failed_detectors):
                self.failed_detectors.add(name)
                place, cause = run.identity.path, run.failures[name]
                self.notes.append(f"The detector {name} is left out, as it failed on {place}: {cause}")


def _archive_notes(archive: Archive) -> Iterator[str]:
    if archive.benchmark_sidecars < BENCHMARK_RUNS:
        yield (
            f"This is not the study's whole archive: {archive.benchmark_sidecars} of its {BENCHMARK_RUNS} "
            "benchmark runs are here with their sidecars. Figures that rest on the others may differ."
        )
    yield from (f"The reader {note}." for note in archive.notes)
