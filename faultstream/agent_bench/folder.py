"""Reads and writes the bench's folder, which has a subfolder for each agent, and in that one for each run."""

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
    """The contents of agent.json, which identifies the agent whose runs a subfolder holds."""

    version: int
    name: str
    digest: str
    """A digest of the agent's identity and settings. The text is not stored, as it may hold a key."""
    order: int
    source: str | None = None
    """A digest of the file that the agent ran."""


@dataclass(frozen=True)
class BenchFolder:
    """Stores judged runs, and writes the report over all agents. The caller must hold the folder's claim."""

    path: Path

    def of(self, name: str, trial: BenchTrial) -> Path:
        cell = "-".join(msgspec.structs.astuple(trial.cell)) if trial.cell else "baseline"
        return self.path / slug(name) / trial.job_name / cell

    def run(self, name: str, trial: BenchTrial) -> JudgedRun | None:
        return read_record(self.of(name, trial) / "run.json", JudgedRun, VERSION)

    def clear(self, name: str, trial: BenchTrial) -> Path:
        """Return a run's folder, after setting aside anything that an interrupted attempt left there."""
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
        """Start or resume an agent's runs. A finished grid, or one whose agent was edited, starts over."""
        claim, agents, own = self._claim, self._agents(), self.path / slug(name)
        stored = agents.get(own)
        digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        if stored and not again and (stored.name, stored.digest) != (name, digest):
            raise InputError(
                f'{self.path}: holds runs of "{stored.name}" with another agent, --delay or --timeout; '
                "give another --name to compare them, or --again to set them aside"
            )
        source_digest = hashlib.sha256(source).hexdigest()
        again = again or bool(stored and stored.source not in (None, source_digest))
        folders = [self.of(name, trial) for trial in trials]
        missing = [folder for folder in folders if not claim.ours(self._names([folder], ["run.json"]))]
        resuming = stored and missing and not again
        claim.require([*_REPORTS, f"{own.name}/agent.json", *self._names(missing if resuming else folders)])
        if not resuming:
            earlier = claim.ours(self._names(own.glob("*/*/") if again else folders))
            claim.set_aside([*earlier, *latest_results(claim)] if earlier or not agents else [])
        write_record(
            own / "agent.json",
            _Entrant(VERSION, name, digest, stored.order if stored else len(agents), source_digest),
        )

    def write_report(self) -> RatesSummary:
        agents = self._agents()
        folders = sorted(agents, key=lambda folder: agents[folder].order)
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

    def _agents(self) -> dict[Path, _Entrant]:
        files = filter(is_ours, self.path.glob("*/agent.json"))
        return {file.parent: agent for file in files if (agent := read_record(file, _Entrant, VERSION))}
