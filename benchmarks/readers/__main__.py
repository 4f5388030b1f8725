"""`python -m benchmarks.readers [NAME]...` prints what ten times the input costs each reader."""

import importlib
import multiprocessing
import pkgutil
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import click

import benchmarks.readers
from faultstream.offline.readers.search import find_recordings

T = TypeVar("T")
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


@cache
def _formats() -> dict[str, Write]:
    modules = pkgutil.iter_modules(benchmarks.readers.__path__, "benchmarks.readers.")
    tables = (getattr(importlib.import_module(module.name), "FORMATS", {}) for module in modules)
    return {name: write for table in tables for name, write in table.items()}


def _write(name: str, folder: Path, scale: int) -> Path:
    return _formats()[name](folder, scale)


def _in_child(function: Callable[..., T], *arguments: object) -> T:
    """Memory that one step has freed would hide what the next one takes, so each gets a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()


def _cost(name: str, scale: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = _in_child(_write, name, Path(folder), scale)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        return Cost(size / 1e6, *_in_child(_read, path))


@click.command()
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Measure the formats whose names hold one of NAMES, or all of them. Needs Linux."""
    print("| Format | Larger input | Its time | Its memory | Input grew | Time grew | Memory grew | Target |")
    print("|---" * 8 + "|", flush=True)
    for name in _formats():
        if not names or any(part.lower() in name.lower() for part in names):
            usual, large = _cost(name, 1), _cost(name, _SCALE)
            growth = [after / before for before, after in zip(usual, large, strict=True)]
            verdict = "met" if max(growth[1:]) <= _MOST_GROWTH * max(growth[0], _SCALE) else "MISSED"
            costs = f"{large.input_mb:.0f} MB | {large.seconds:.1f} s | {large.memory_mb:.0f} MB"
            print(f"| {name} | {costs} | {' | '.join(f'{g:.1f}' for g in growth)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
