"""A simulated year of `watch` under the default retention: do memory, disk, resuming and ending level off?

The telemetry is made up. All that it passes through is the command's own: the recording, the embedded runner,
the result files, checkpoints, the live view, /metrics and the reports. The watch is never restarted. Resuming
and ending are timed on copies of its folder.
"""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from prometheus_client import generate_latest

from benchmarks.speed.rows import Row
from faultstream.cli.session import TerminalSession
from faultstream.events import (
    FaultEvent,
    Frame,
    Input,
    Output,
    RunStarted,
    Score,
    Settings,
    Source,
    SourceEvent,
)
from faultstream.experiments.checkpoint import resume_point
from faultstream.experiments.live import CONTROL, LiveRun
from faultstream.experiments.marks import Known
from faultstream.runs.out_folder import LIVE_RUNS, claim_out
from faultstream.runs.own_files import INCIDENTS, LIVE_RUN
from faultstream.runs.retention import DEFAULT_RETAIN_S, MARGIN_WINDOWS

_RUN, _START, _STEP_S = "year", 1_700_006_400.0, 3600
_DAY = 86_400 // _STEP_S
"""In steps."""
_EARLY_DAY, _LAST_DAY = 56, 364
_SERVICES, _REPLICAS = ("api", "carts", "orders", "db"), 2
_METRICS = ("cpu_cores", "latency_ms", "requests_per_s")
_POD_ALPHABET = list("bcdfghjklmnpqrstvwxz2456789")
_PROMETHEUS = Source("prometheus", "metrics")
_TIMINGS = 3
_LEVEL = 1.25
"""The most that a figure may grow from the early day to the last, and still count as level."""


class _Cluster:
    """Every day replaces each pod and one label value. Every week has a fault, and a service that visits."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._series: tuple[str, ...] = ()

    def events(self, step: int) -> Iterator[SourceEvent]:
        (day, moment), now = divmod(step, _DAY), _START + step * _STEP_S
        if not moment:
            self._series = self._names(day)
        values = self._random.normal(100, 2, len(self._series))
        target = _SERVICES[day // 7 % len(_SERVICES)]
        if day % 7 == 3 and moment in (10, 14):
            fields = {"run": _RUN, "source": CONTROL.name, "fault": f"fault-{day}", "target": target}
            yield FaultEvent(
                **fields, state="active" if moment == 10 else "cleared", time=now - 1, kind="latency"
            )
        if day % 7 == 3 and 10 <= moment < 14:
            values[[name.startswith("latency_ms") and f'"{target}-' in name for name in self._series]] *= 3
        yield Frame(run=_RUN, source=_PROMETHEUS.name, time=now, series=self._series, values=values.tolist())

    def _names(self, day: int) -> tuple[str, ...]:
        visitors = [f"preview{day // 7}"] if day % 7 in (5, 6) else []
        pods = [self._pod(service) for service in (*_SERVICES, *visitors) for _ in range(_REPLICAS)]
        jobs = [f'queue_length{{service="orders",batch="b{each}"}}' for each in range(day, day + 3)]
        return (*(f'{metric}{{pod="{pod}"}}' for pod in pods for metric in _METRICS), *jobs)

    def _pod(self, service: str) -> str:
        return f"{service}-7b5f9c6d4-{''.join(self._random.choice(_POD_ALPHABET, 5))}"


class _Scored:
    """An observer that knows the latest window."""

    until = 0.0

    def __call__(self, event: Input | Output) -> None:
        if isinstance(event, Score):
            self.until = event.time


class _Figures(NamedTuple):
    memory_bytes: float
    aging_bytes: float
    """The most that the folder held in the last week, apart from what is kept for good."""
    kept_bytes: float
    incidents: int
    resume_s: float
    end_s: float


def measure(trials: int) -> Iterator[Row]:
    years = []
    for seed in range(trials):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            years.append(process.submit(_simulate, seed).result())
    for what, figure in {
        "memory": "memory_bytes",
        "disk, without what is kept of incidents": "aging_bytes",
        "time to resume": "resume_s",
        "time to end": "end_s",
    }.items():
        ratios = [getattr(last, figure) / getattr(early, figure) for early, last in years]
        yield Row(
            f"A year of watch, day {_LAST_DAY} over day {_EARLY_DAY}: {what}",
            ratios,
            " times",
            at_most=_LEVEL,
        )
    yield Row(
        "A year of watch: disk that each kept incident adds, as a share of the rest",
        [100 * last.kept_bytes / last.incidents / last.aging_bytes for _, last in years],
        "%",
    )
    yield Row("A year of watch: incidents kept", [last.incidents for _, last in years])


def _simulate(seed: int) -> list[_Figures]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(os.devnull).open("w") as nowhere,
        contextlib.redirect_stderr(nowhere),
    ):
        return asyncio.run(_watch(_Cluster(seed), Path(folder) / "out"))


async def _watch(cluster: _Cluster, out: Path) -> list[_Figures]:
    figures, scored, aging_bytes = [], _Scored(), []
    async with _watching(out, scored) as (session, live):
        for step in range(_LAST_DAY * _DAY):
            for event in cluster.events(step):
                live.publish(event)
            while scored.until < live.reached:  # In real time a fit ends long before the next step.
                await asyncio.sleep(0.001)
            if (step + 1) % MARGIN_WINDOWS == 0:
                await live.save_checkpoint()
            day, moment = divmod(step + 1, _DAY)
            if moment:
                continue
            generate_latest(session.exporter.registry)
            if day % 7 == 0:
                await live.refresh_reports()
            if 0 <= _EARLY_DAY - day < 7 or _LAST_DAY - day < 7:
                aging_bytes.append(_bytes_in(out, "**/*") - _kept_bytes(out))
            if day in (_EARLY_DAY, _LAST_DAY):
                await live.save_checkpoint()
                resume_s, end_s = np.min(
                    [await _time_resuming_and_ending(out) for _ in range(_TIMINGS)], axis=0
                )
                gc.collect()
                memory_bytes, incidents = (
                    psutil.Process().memory_info().rss,
                    len(list(out.glob(f"{INCIDENTS}/*"))),
                )
                figures.append(
                    _Figures(
                        memory_bytes, max(aging_bytes[-7:]), _kept_bytes(out), incidents, resume_s, end_s
                    )
                )
    return figures


@contextlib.asynccontextmanager
async def _watching(out: Path, *observers: _Scored) -> AsyncIterator[tuple[TerminalSession, LiveRun]]:
    """Begin the watch, or resume the one in the folder."""
    settings = Settings(baseline_until=_START + 60 * _STEP_S, window_s=_STEP_S)
    started = RunStarted(
        run=_RUN, name=_RUN, start=_START, step_s=_STEP_S, sources=(CONTROL, _PROMETHEUS), settings=settings
    )
    session = TerminalSession(None, None, None)
    with claim_out(out, *LIVE_RUNS) as claim:
        claim.require(LIVE_RUN)
        async with session.open():
            point = await resume_point(out, session.runner) if (out / "recording").exists() else None
            async with session.live(started, out, 60, [Known(started), *observers], resume=point) as live:
                live.retention.retain_s, live.open_ended = DEFAULT_RETAIN_S, True
                yield session, live


async def _time_resuming_and_ending(out: Path) -> tuple[float, float]:
    """Return the CPU time of each. The end is that of a signal, which also writes a checkpoint."""
    copy = shutil.copytree(out, out.with_name("copy"))
    began = time.process_time()
    async with _watching(copy):
        resumed = time.process_time()
    ended = time.process_time()
    shutil.rmtree(copy)
    return resumed - began, ended - resumed


def _kept_bytes(out: Path) -> int:
    """What stays for good: the incidents' folders, and the lists of alerts, faults and marks."""
    return sum(_bytes_in(out, each) for each in (f"{INCIDENTS}/**/*", "*.jsonl", "*/*.jsonl", "verdict.json"))


def _bytes_in(out: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in out.glob(pattern) if file.is_file())
