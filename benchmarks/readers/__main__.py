"""`python -m benchmarks.readers [NAME]...` prints what ten times the input costs each reader."""

import importlib
import multiprocessing
import pkgutil
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

import benchmarks.readers
from faultstream.offline.readers.search import find_recordings

Write = Callable[[Path, int], Path]

_SCALE = 10
_MOST_GROWTH = 1.3
"""How much faster than the input's size its cost may grow. Sorting and the processor's caches take some."""


class Cost(NamedTuple):
    input_mb: float
    seconds: float
    memory_mb: float


def _status_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def _read(path: Path) -> tuple[float, float]:
    """Return the CPU time of a second reading, which imports nothing, and the memory that the first took."""
    recordings, before_mb = find_recordings([path]), _status_mb("VmRSS")
    for recording in recordings:
        recording.open()
    memory_mb, start = _status_mb("VmHWM") - before_mb, time.process_time()
    for recording in recordings:
        recording.open()
    return time.process_time() - start, memory_mb


def _cost(write: Write, scale: int) -> Cost:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with tempfile.TemporaryDirectory() as folder, fresh:
        with ProcessPoolExecutor(1) as writer:  # Memory that the writer has freed would hide the reader's.
            path = writer.submit(write, Path(folder), scale).result()
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        return Cost(size / 1e6, *fresh.submit(_read, path).result())


@click.command()
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Measure the formats whose names hold one of NAMES, or all of them. Needs Linux."""
    print("| Format | Larger input | Its time | Its memory | Input grew | Time grew | Memory grew | Target |")
    print("|---" * 8 + "|")
    for module in pkgutil.iter_modules(benchmarks.readers.__path__, "benchmarks.readers."):
        for name, write in getattr(importlib.import_module(module.name), "FORMATS", {}).items():
            if not names or any(part.lower() in name.lower() for part in names):
                usual, large = _cost(write, 1), _cost(write, _SCALE)
                growth = [after / before for before, after in zip(usual, large, strict=True)]
                verdict = "met" if max(growth[1:]) <= _MOST_GROWTH * max(growth[0], _SCALE) else "MISSED"
                costs = f"{large.input_mb:.0f} MB | {large.seconds:.1f} s | {large.memory_mb:.0f} MB"
                print(
                    f"| {name} | {costs} | {' | '.join(f'{g:.1f}' for g in growth)} | {verdict} |", flush=True
                )


if __name__ == "__main__":
    main()
