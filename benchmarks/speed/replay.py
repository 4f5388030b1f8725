"""The CPU time of a whole `faultstream replay` of a wide and a long CSV, against release b3f4da5."""

import io
import json
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.recordings import ROOT, timed_replay, warm_up, write_recording
from benchmarks.speed.rows import Row

RELEASE = "b3f4da5"
_SHAPES = (  # Services, routes of each, rows, and the target.
    (1000, 5, 300, 3),
    (10, 1, 30_000, 2),
)


def measure(trials: int) -> Iterator[Row]:
    release = _checkout(RELEASE)
    warm_up(release)
    warm_up(ROOT)
    for services, routes, rows, target in _SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            recording = write_recording(Path(scratch, "shop"), services, routes, rows)
            pairs = [(_cpu_s(release, recording), _cpu_s(ROOT, recording)) for _ in range(trials)]
        what = f"Replay of {10 * services * routes:,} series by {rows:,} rows"
        ratios = [theirs / ours for theirs, ours in pairs]
        yield Row(f"{what}, CPU of {RELEASE} over ours", ratios, " times", at_least=target)
        yield Row(f"{what}, our CPU", [ours for _, ours in pairs], " s")


def _cpu_s(code: Path, recording: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        cost = timed_replay(code, recording, Path(out))
        [fault] = json.loads(Path(out, recording.name, "verdict.json").read_text())["faults"]
    if code == ROOT and not (fault["detected"] and fault["suspects"][0] == fault["target"]):
        raise RuntimeError(f"the replay did not find the fault, so its speed does not count: {fault}")
    return cost.cpu_s


def _checkout(commit: str) -> Path:
    """Return a folder that holds the package as it was at a commit."""
    folder = ROOT / ".cache" / "releases" / commit
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "faultstream"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(unpacking := folder.with_suffix(".part"), filter="data")
        unpacking.rename(folder)
    return folder
