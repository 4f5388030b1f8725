"""A recording as BARO takes it: the windows that our detectors see, in `<service>_<metric>` columns.

BARO goes by names. It ranks without `latency-50`, scales `mem` from bytes, and looks for change points
in latencies and errors. It ranks by rises alone, so a success rate is turned into an error rate.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from faultstream.events import Frame
from faultstream.runs.evaluation import fault_span
from faultstream.runs.playback import Playable
from faultstream.runs.plot_series import rewind
from faultstream.runs.results import RunResult
from faultstream.series import fold_series, format_series, parse_series

_ROWS_A_SIDE = 300  # What BARO's own evaluation keeps before a fault's start, and after it.
_LATENCY = re.compile(r"latency|^lat_", re.IGNORECASE)
_SUCCESS = re.compile(r"success|availability", re.IGNORECASE)
_MEMORY_BYTES = re.compile(r"mem|memory_bytes")
_PERCENTILE = re.compile(r"(?:p|lat_)(\d\d)(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class BaroInput:
    table: pd.DataFrame
    question: dict[str, Any]
    """`faults`: for each, the normal rows and the faulty ones. `watched`: the columns to detect in."""
    services: dict[str, str]
    """Ours, by the name that BARO knows them by."""


def prepare(playable: Playable, result: RunResult) -> BaroInput:
    """The result may be any detector's: it gives only the faults' true times."""
    owners = _owners(playable)
    windows = list(rewind(playable.started, playable.events(), list(owners)))
    values = np.array([row for _, row in windows])
    for place, series in enumerate(owners):
        if _SUCCESS.search(parse_series(series)[0]):
            values[:, place] = np.nanmax(values[:, place], initial=0) - values[:, place]

    names = [
        f"{_prefix(service)}_{place}_{_kind(series)}"
        for place, (series, service) in enumerate(owners.items())
    ]
    table = pd.DataFrame(np.column_stack([[end for end, _ in windows], values]), columns=["time", *names])
    if (warm_after := playable.started.settings.baseline_from) is not None:
        table = table[table["time"] > warm_after].reset_index(drop=True)
    question = {"faults": _fault_rows(table, result), "watched": _watched(names)}
    return BaroInput(table, question, {_prefix(service): service for service in owners.values() if service})


def _owners(playable: Playable) -> dict[str, str | None]:
    """Return each folded series' service."""
    layouts = dict.fromkeys(event.series for event in playable.events() if isinstance(event, Frame))
    label = playable.started.settings.service_label
    owners = dict(fold_series(name, label) for layout in layouts for name in layout)
    services = filter(None, owners.values())
    return owners | {format_series("instances", {"service": service}): service for service in services}


def _prefix(service: str | None) -> str:
    return (service or "").replace("_", "-")


def _kind(series: str) -> str:
    metric, labels = parse_series(series)
    if _SUCCESS.search(metric) or "error" in metric:
        return "error"
    if _MEMORY_BYTES.fullmatch(metric):
        return "mem"
    if not _LATENCY.search(metric) or "_count" in metric:
        return "other"
    if "quantile" in labels:
        return f"latency-{float(labels['quantile']) * 100:g}"
    percentile = _PERCENTILE.search(metric)
    return f"latency-{percentile[1]}" if percentile else "latency"


def _watched(names: list[str]) -> list[str]:
    """Errors and median latencies, as in BARO's evaluation; without medians, the lowest percentile."""
    kinds = [name.rpartition("_")[2] for name in names]
    latency = min((kind for kind in kinds if kind.startswith("latency-")), default="latency")
    return [name for name, kind in zip(names, kinds, strict=True) if kind in ("error", latency)]


def _fault_rows(table: pd.DataFrame, result: RunResult) -> list[tuple[list[int], list[int]]]:
    """BARO expects one fault to a recording, so earlier faults are kept out of what it takes as normal."""
    times = table["time"].to_numpy()
    spans = [fault_span(fault, result) or (np.inf, np.inf) for fault in result.verdict.faults]
    during = [(start < times) & (times <= end) for start, end in spans]
    healthy = ~np.any(during, axis=0)
    return [
        (
            np.flatnonzero(healthy & (times <= start))[-_ROWS_A_SIDE:].tolist(),
            np.flatnonzero(faulty)[:_ROWS_A_SIDE].tolist(),
        )
        for (start, _), faulty in zip(spans, during, strict=True)
    ]
