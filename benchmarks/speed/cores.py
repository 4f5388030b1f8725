"""A replay of many recordings on one core and on two: how much sooner it ends, and whether files differ."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.recordings import ROOT, timed_replay, warm_up, write_recording
from benchmarks.speed.rows import Row

_RECORDINGS, _SERVICES, _ROWS = 24, 20, 720


def measure(trials: int) -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    warm_up(ROOT)
    ratios, busy, differing = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        recordings = Path(scratch, "recordings")
        for seed in range(_RECORDINGS):
            write_recording(recordings / f"shop-{seed:02}", _SERVICES, 1, _ROWS, seed)
        for trial in range(trials):
            outs = Path(scratch, f"one-{trial}"), Path(scratch, f"two-{trial}")
            one = timed_replay(ROOT, recordings, outs[0], cores[:1])
            two = timed_replay(ROOT, recordings, outs[1], cores)
            ratios.append(one.wall_s / two.wall_s)
            busy.append(two.cpu_s / two.wall_s)
            differing.append(_count_differing(*outs))
    what = f"Replay of {_RECORDINGS} recordings"
    yield Row(f"{what}, time on one core over time on two", ratios, " times", at_least=1.5)
    yield Row(f"{what}, cores kept busy", busy)
    yield Row(f"{what}, files that differ between one core and two", differing, at_most=0)


def _count_differing(one: Path, other: Path) -> int:
    """Count the files that differ in any byte, or that only one folder has."""
    ours, theirs = (
        {path.relative_to(out): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}
        for out in (one, other)
    )
    return sum(ours.get(name) != theirs.get(name) for name in {*ours, *theirs})
