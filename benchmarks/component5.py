"""Time the study's impact detection, from files to AUCs, through the streams and in a plain loop.

    python -m benchmarks.component5 bench-a.zip bench-b.zip [--runs N]

The zips' benchmark runs that have a sidecar are copied in turn into the study's 720 places.
"""

import argparse
import asyncio
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

from benchmarks.usage import peak_mb

Aucs = dict[tuple[str | None, str | None, int], dict[str, float | None]]
"""By tool, scenario and number, then by scorer. A run that is skipped has none."""

SIDECAR = ".timeseries.json.gz"
TOOLS = ("chaos-mesh", "litmus")
SCENARIOS = ("p1", "p2", "p3", "n1", "n2", "n3", "n4", "n5", "r1", "r2", "a1", "a2")
PLACES = list(product(range(1, 31), TOOLS, SCENARIOS))


@dataclass(frozen=True)
class Trial:
    wall_s: float
    cpu_s: float
    peak_mb: float
    aucs: Aucs


def build(zips: Sequence[Path], folder: Path, runs: int) -> None:
    originals = []
    for path in zips:
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                if name.endswith(SIDECAR) and Path(name).parent.parent.name in TOOLS:
                    originals.append((archive.read(name.replace(SIDECAR, ".json")), archive.read(name)))
    if not originals:
        sys.exit("these zips hold no benchmark run with a sidecar")
    for (number, tool, scenario), (run, sidecar) in zip(PLACES[:runs], cycle(originals)):
        cluster = "bench-a" if (number <= 15) == (tool == "chaos-mesh") else "bench-b"
        place = folder / "data-v2" / cluster / tool / scenario
        place.mkdir(parents=True, exist_ok=True)
        (place / f"run-{number}.json").write_bytes(run)
        (place / f"run-{number}{SIDECAR}").write_bytes(sidecar)


def streams(folder: Path) -> Aucs:
    from faultstream.events import Hindsight
    from faultstream.offline.study.archive.reader import open_archive
    from faultstream.offline.study.components.detection_published import hindsights
    from faultstream.offline.study.records import StudyRun
    from faultstream.streams.runners import open_runner

    async def score() -> Aucs:
        with open_archive([str(folder)], all_slots=True) as archive:
            runs = (run for run in archive.runs() if isinstance(run, StudyRun))
            async with open_runner(None) as runner:
                return {
                    (run.tool, run.scenario, run.number): found.aucs if isinstance(found, Hindsight) else {}
                    async for run, found in hindsights(runs, runner)
                }

    return asyncio.run(score())


def plain(folder: Path) -> Aucs:
    from benchmarks.component5_plain import score

    return {
        (file.parts[-3], file.parts[-2], int(file.stem.removeprefix("run-"))): score(file)
        for file in sorted(folder.rglob("run-*.json"))
    }


def timed(way: Callable[[Path], Aucs], folder: Path) -> Trial:
    began = time.perf_counter()
    aucs = way(folder)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Trial(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak_mb(), aucs)


def trial(way: Callable[[Path], Aucs], folder: Path) -> Trial:
    """Give each way a fresh process, so that it pays for its own imports and its peak is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(timed, way, folder).result()
    scored = sum(map(bool, result.aucs.values()))
    print(
        f"{way.__name__:8} {scored} of {len(result.aucs)} runs scored, {result.wall_s:.1f} s wall, "
        f"{result.cpu_s:.1f} s CPU, {result.peak_mb:.0f} MB at peak",
        flush=True,
    )
    return result


def print_agreement(ours: Aucs, theirs: Aucs) -> None:
    print(f"\n{'AUCs':18}{'equal':>12}{'median gap':>12}{'largest gap':>13}")
    for scorer in next(filter(None, theirs.values())):
        gaps = [gap(ours[run].get(scorer), aucs[scorer]) for run, aucs in theirs.items() if aucs]
        equal = f"{sum(each < 1e-9 for each in gaps)} of {len(gaps)}"
        print(f"{scorer:18}{equal:>12}{statistics.median(gaps):12.4f}{max(gaps):13.4f}")


def gap(one: float | None, other: float | None) -> float:
    """A score that is degenerate on one side only is as far off as an AUC can be."""
    return float(one != other) if one is None or other is None else abs(one - other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zips", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=len(PLACES), help="at most %(default)s")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        build(arguments.zips, Path(name), arguments.runs)
        ours, theirs = trial(streams, Path(name)), trial(plain, Path(name))
    by_wall, by_cpu = theirs.wall_s / ours.wall_s, theirs.cpu_s / ours.cpu_s
    print(f"ratio    {by_wall:.1f} by wall time, {by_cpu:.1f} by CPU time")
    print_agreement(ours.aucs, theirs.aucs)


if __name__ == "__main__":
    main()
