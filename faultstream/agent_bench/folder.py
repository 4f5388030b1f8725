"""The bench's folder: a subfolder for each agent, and in that one for each run."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from faultstream.agent_bench.grid import BenchTrial
from faultstream.agent_bench.judging.rates import RatesSummary, summarise
from faultstream.agent_bench.judging.records import VERSION, JudgedRun
from faultstream.agent_bench.page import render
from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.runs.out_folder import latest_results, under, write_report
from faultstream.runs.own_files import AGENT_LOG, is_ours
from faultstream.streams.runner import slug
from faultstream.versioned import read_record, write_record
from faultstream.writing import json_bytes, writing

_REPORTS = ("summary.json", "report.html")
_RUN = ("run.json", "stdout.txt", "stderr.txt", "transcript.jsonl", AGENT_LOG)


class _Entrant(msgspec.Struct):
    version: int
    name: str
    digest: str
    """Of the agent and the settings, since a command line may hold a key."""
    order: int
    source: str | None = None
    """A digest of the file that the agent ran."""


@dataclass(frozen=True)
class BenchFolder:
    """It must have been claimed."""

    path: Path

    def of(self, name: str, trial: BenchTrial) -> Path:
        cell = "-".join(msgspec.structs.astuple(trial.cell)) if trial.cell else "baseline"
        return self.path / slug(name) / trial.job_name / cell

    def run(self, name: str, trial: BenchTrial) -> JudgedRun | None:
        return read_record(self.of(name, trial) / "run.json", JudgedRun, VERSION)

    def clear(self, name: str, trial: BenchTrial) -> Path:
        """Return a run's folder, without what an interrupted try left there."""
        folder = self.of(name, trial)
        self._claim.set_aside(self._claim.ours(self._names([folder])))
        with writing(folder):
            folder.mkdir(exist_ok=True)
        return folder

    def add(self, trial: BenchTrial, run: JudgedRun) -> None:
        write_record(self.of(run.agent, trial) / "run.json", run)

    def begin(
        self, name: str, identity: str, source: bytes, trials: Sequence[BenchTrial], *, again: bool
    ) -> None:
        """Begin or resume an agent's runs. If all are there, or it was edited, they are made again."""
        claim, entrants, own = self._claim, self._entrants(), self.path / slug(name)
        held = entrants.get(own)
        digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        if held and not again and (held.name, held.digest) != (name, digest):
            raise InputError(
                f'{self.path}: holds runs of "{held.name}" with another agent, --delay or --timeout; '
                "give another --name to compare them, or --again to set them aside"
            )
        edition = hashlib.sha256(source).hexdigest()
        again = again or bool(held and held.source not in (None, edition))
        folders = [self.of(name, trial) for trial in trials]
        missing = [folder for folder in folders if not claim.ours(self._names([folder], ["run.json"]))]
        resuming = held and missing and not again
        claim.require([*_REPORTS, f"{own.name}/agent.json", *self._names(missing if resuming else folders)])
        if not resuming:
            earlier = claim.ours(self._names(own.glob("*/*/") if again else folders))
            claim.set_aside([*earlier, *latest_results(claim)] if earlier or not entrants else [])
        write_record(
            own / "agent.json",
            _Entrant(VERSION, name, digest, held.order if held else len(entrants), edition),
        )

    def write_report(self) -> RatesSummary:
        entrants = self._entrants()
        folders = sorted(entrants, key=lambda folder: entrants[folder].order)
        files = (file for folder in folders for file in sorted(folder.glob("*/*/run.json")))
        runs = [run for file in files if (run := read_record(file, JudgedRun, VERSION))]
        summary = summarise(runs)
        write_report(self.path / "summary.json", json_bytes(summary))
        write_report(self.path / "report.html", render(runs, summary).encode(errors="replace"))
        return summary

    @property
    def _claim(self) -> Claim:
        return Claim(self.path, is_ours)

    def _names(self, runs: Iterable[Path], files: Sequence[str] = _RUN) -> list[str]:
        return [name for folder in runs for name in under(folder.relative_to(self.path), files)]

    def _entrants(self) -> dict[Path, _Entrant]:
        files = filter(is_ours, self.path.glob("*/agent.json"))
        return {file.parent: entrant for file in files if (entrant := read_record(file, _Entrant, VERSION))}
