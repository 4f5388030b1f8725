"""Locks a command's `--out` folder, decides which earlier results may be replaced, and writes reports."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from faultstream.claim import Claim, claim_folder
from faultstream.errors import InputError
from faultstream.runs import own_files
from faultstream.runs.own_files import is_ours
from faultstream.streams.runner import slug
from faultstream.writing import replace_file, writing

Holding = Literal["a live run", "a series", "a campaign", "a bench"]
"""The kinds of folder that hold live measurements. Other commands must not write their reports there."""
LIVE_RUNS: tuple[Holding, ...] = ("a live run", "a series")

log = logging.getLogger(__name__)


@contextlib.contextmanager
def claim_out(path: Path, *accepted: Holding, fresh: bool = False) -> Iterator[Claim]:
    """Lock an output folder. Refuse it if it holds live measurements of a kind that is not `accepted`."""
    with claim_folder(path, is_ours, fresh=fresh) as claim:
        refuse_measurements(claim, *accepted)
        yield claim


def refuse_measurements(claim: Claim, *accepted: Holding) -> None:
    """Raise `InputError` if the folder holds live measurements of a kind that is not `accepted`."""
    agents = [f"{file.parent.name}/{file.name}" for file in claim.path.glob("*/agent.json")]
    marker_files: dict[Holding, list[str]] = {
        "a live run": ["recording/manifest.json"],
        "a series": ["progress.json"],
        "a campaign": ["campaign.json"],
        "a bench": agents,
    }
    for held, names in marker_files.items():
        if held not in accepted and claim.ours(names):
            raise InputError(f"{claim.path}: holds the results of {held}; choose another --out")


def latest_results(claim: Claim) -> list[Path]:
    """Return the previous command's files at the top of the folder, which the next command moves away."""
    names = [*own_files.run_files(claim.path), *own_files.study_files(claim.path)]
    if claim.ours(own_files.RECORDING[:1]):
        names += own_files.incident_files(claim.path)
    return claim.ours(names)


def under(folder: str | Path, names: Iterable[str]) -> list[str]:
    return [f"{folder}/{name}" for name in names]


def write_report(path: Path, content: bytes) -> None:
    """Write a report. If another program, such as pytest, has written that path, use a numbered name."""
    if os.path.lexists(path) and not Claim(path.parent, is_ours).ours([path.name]):
        taken, number = path, 1
        while os.path.lexists(path):
            path, number = taken.with_stem(f"{taken.stem}-faultstream-{number}"), number + 1
        log.warning("%s: another program has written it meanwhile, so this report is in %s", taken, path)
    with writing(path):
        replace_file(path, content)


def claimed(out: Path | None, name: str, *accepted: Holding) -> contextlib.AbstractContextManager[Claim]:
    """Claim --out, or else a new folder under faultstream-out/."""
    default = Path("faultstream-out") / f"{slug(name)}-{time.strftime('%Y%m%d-%H%M%S')}"
    return claim_out(out or default, *accepted, fresh=out is None)
