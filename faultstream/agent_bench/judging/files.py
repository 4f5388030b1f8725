"""Finds and reads the JSON files that hold the verdicts of agents' runs, for `faultstream agent report`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from faultstream.agent.log import MAX_LINE_CHARACTERS
from faultstream.agent_bench.judging.records import VERSION, JudgedRun
from faultstream.claim import search
from faultstream.documents import open_text, read_text
from faultstream.errors import InputError
from faultstream.versioned import check_version


class _RunHeader(msgspec.Struct):
    version: int
    run_id: str
    verdict: str


class _Progress(msgspec.Struct):
    is_whole: bool = True


class _Start(msgspec.Struct):
    event: Literal["start"]
    run_id: str


def read_runs(paths: Sequence[Path]) -> list[JudgedRun]:
    """Read files and search folders, skipping other JSON files. A run that is found twice counts once."""
    runs: dict[str, JudgedRun] = {}
    for path in paths:
        files = _files_below(path, "*.json") if path.is_dir() else [path]
        if not (found := list(filter(None, map(_read, files)))):
            raise InputError(
                f"{path}: holds no judged run; give a faults.jsonl alone, what `agent report --json` printed "
                "for one, or a folder of `agent bench`"
            )
        for run in found:
            if runs.setdefault(run.run_id, run) != run:  # Choosing one verdict could hide a failure.
                raise InputError(f"{path}: the run {run.run_id} is judged twice, differently; remove one")
    return list(runs.values())


def unjudged_logs(paths: Sequence[Path], runs: Sequence[JudgedRun]) -> list[Path]:
    """Return the call logs under `paths` that belong to none of `runs`, such as logs of crashed runs."""
    judged = {None, *(run.run_id for run in runs)}
    logs = (log for path in paths for log in _files_below(path, "*.jsonl"))
    return [log for log in logs if _run_id_of_log(log) not in judged]


def is_whole(paths: Sequence[Path]) -> bool:
    """Return false if a bench or a sweep under `paths` was stopped before its last run."""
    for file in (file for path in paths for file in _files_below(path, "agent.json")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            if not msgspec.json.decode(read_text(file), type=_Progress).is_whole:
                return False
    return True


def is_run(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".json"


def _files_below(folder: Path, pattern: str) -> list[Path]:
    return list(filter(Path.is_file, search(folder, pattern)))


def _run_id_of_log(path: Path) -> str | None:
    with open_text(path) as file, contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(file.readline(MAX_LINE_CHARACTERS), type=_Start).run_id
    return None


def _read(path: Path) -> JudgedRun | None:
    with open_text(path) as file:
        text = file.read()
    if not text.strip():  # A redirected `agent report` that failed leaves an empty file.
        raise InputError(f"{path}: is empty; judge its run again, or remove it")
    try:
        version = msgspec.json.decode(text, type=_RunHeader).version
    except (msgspec.DecodeError, RecursionError) as error:
        is_json = isinstance(error, msgspec.ValidationError)
        if is_json and not ('"run_id"' in text and '"claimed"' in text):
            return None
        # The file may be a truncated run, or a report that was printed without --json.
        raise InputError(f"{path}: is damaged: {error}; judge its run again, or remove it") from error
    check_version(path, version, VERSION)
    try:
        return msgspec.json.decode(text, type=JudgedRun)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is damaged: {error}") from error
