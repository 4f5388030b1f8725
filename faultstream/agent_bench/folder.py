"""Reads and writes the output folder of a bench or a sweep, with a subfolder per agent, task and fault."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from faultstream.agent_bench.judging.gate import Gate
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
_RUN_FILES = ("run.json", "stdout.txt", "stderr.txt", "transcript.jsonl", AGENT_LOG)


class Trial(Protocol):
    """One run of a bench or a sweep."""

    @property
    def folder(self) -> str:
        """Where the run is stored under its agent's folder, as TASK/FAULT."""


class _Entrant(msgspec.Struct):
    """The contents of agent.json, which identifies the agent whose runs a subfolder holds."""

    version: int
    name: str
    digest: str
    """A digest of the agent's identity and settings. The text is not stored, as it may hold a key."""
    order: int
    source: str | None = None
    """A digest of the file that the agent ran."""
    is_whole: bool = True
    """This is false until every planned run has been made."""


@dataclass(frozen=True)
class BenchFolder:
    """Stores the runs of the agent called `name`, and reports on all agents. `claim` is the locked folder."""

    claim: Claim
    name: str

    def run(self, trial: Trial) -> JudgedRun | None:
        return read_record(self._folder_of(trial) / "run.json", JudgedRun, VERSION)

    def clear(self, trial: Trial) -> Path:
        """Return a run's folder, after moving away any files that an interrupted attempt left there."""
        folder = self._folder_of(trial)
        self.claim.require(names := self._names([folder]))
        self.claim.set_aside(self.claim.ours(names))
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    def add(self, trial: Trial, run: JudgedRun) -> None:
        write_record(self._folder_of(trial) / "run.json", run)

    def begin(self, identity: str, source: bytes, trials: Sequence[Trial], *, again: bool) -> None:
        """Start or resume the agent's runs. Start over if all `trials` are done or the agent was edited."""
        claim, agents, subdir = self.claim, self._agents(), self.claim.path / slug(self.name)
        stored = agents.get(subdir)
        digest = _digest(identity)
        if stored and not again and (stored.name, stored.digest) != (self.name, digest):
            raise InputError(
                f'{claim.path}: holds runs of "{stored.name}" with another agent, --delay or --timeout; '
                "give another --name to compare them, or --again to set them aside"
            )
        source_digest = hashlib.sha256(source).hexdigest()
        again = again or bool(stored and stored.source not in (None, source_digest))
        folders = [self._folder_of(trial) for trial in trials]
        missing = [folder for folder in folders if not claim.ours(self._names([folder], ["run.json"]))]
        resuming = stored and missing and not again
        needed = self._names(missing if resuming else folders)
        claim.require([*_REPORTS, f"{subdir.name}/agent.json", *needed])
        if not resuming:
            earlier = claim.ours(self._names(subdir.glob("*/*/") if again else folders))
            claim.set_aside([*earlier, *latest_results(claim)] if earlier or not agents else [])
        order = stored.order if stored else len(agents)
        write_record(
            subdir / "agent.json", _Entrant(VERSION, self.name, digest, order, source_digest, is_whole=False)
        )

    def open(self, identity: str, *, resume: bool) -> None:
        """Start runs that cannot be listed beforehand. Only with `resume` are the stored ones kept."""
        stored = self._agents().get(self.claim.path / slug(self.name))
        if stored and stored.name != self.name:
            raise InputError(f'{self.claim.path}: holds runs of "{stored.name}"; give a --name less like it')
        if not (resume and stored):
            self.begin(identity, b"", (), again=True)
        elif stored.digest != _digest(identity):
            raise InputError(
                f"{self.claim.path}: its runs had another --seed, --delay or --timeout; leave out --resume"
            )

    def write_report(self, gate: Gate) -> RatesSummary:
        agents, subdir = self._agents(), self.claim.path / slug(self.name)
        write_record(subdir / "agent.json", msgspec.structs.replace(agents[subdir], is_whole=gate.is_whole))
        folders = sorted(agents, key=lambda folder: agents[folder].order)
        files = (file for folder in folders for file in sorted(folder.glob("*/*/run.json")))
        runs = [run for file in files if (run := read_record(file, JudgedRun, VERSION))]
        summary = summarise(runs)
        write_report(self.claim.path / "summary.json", json_bytes(summary))
        write_report(self.claim.path / "report.html", render(runs, summary, gate).encode(errors="replace"))
        return summary

    def _folder_of(self, trial: Trial) -> Path:
        return self.claim.path / slug(self.name) / trial.folder

    def _names(self, runs: Iterable[Path], files: Sequence[str] = _RUN_FILES) -> list[str]:
        return [name for folder in runs for name in under(folder.relative_to(self.claim.path), files)]

    def _agents(self) -> dict[Path, _Entrant]:
        files = filter(is_ours, self.claim.path.glob("*/agent.json"))
        return {file.parent: agent for file in files if (agent := read_record(file, _Entrant, VERSION))}


def _digest(identity: str) -> str:
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()
