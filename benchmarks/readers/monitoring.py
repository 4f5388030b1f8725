"""Exports of Prometheus and CloudWatch, which grow in series. One series in four is a counter."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

_START, _STEP_S, _ROWS, _SERIES = 1_700_000_400, 60, 600, 100
_TIMES = range(_START, _START + _ROWS * _STEP_S, _STEP_S)


def _series(scale: int) -> Iterator[tuple[str, str, list[tuple[int, float]]]]:
    """Yield the metric, the service and the samples of each series."""
    random = np.random.default_rng(0)
    for number in range(_SERIES * scale):
        values = random.normal(100, 3, _ROWS).round(3)
        metric = ("served", "cpu", "latency", "other")[number % 4]
        values = values.cumsum().round() if metric == "served" else values
        yield metric, f"s{number // 4}", list(zip(_TIMES, values.tolist(), strict=True))


def _saved(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def _iso(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()


def prometheus_json(folder: Path, scale: int) -> Path:
    result = [
        {"metric": {"__name__": metric, "service": service}, "values": [[t, str(v)] for t, v in samples]}
        for metric, service, samples in _series(scale)
    ]
    return _saved(folder / "answer.json", json.dumps({"data": {"resultType": "matrix", "result": result}}))


def promtool_dump(folder: Path, scale: int) -> Path:
    lines = (
        f'{{__name__="{metric}", service="{service}"}} {value} {time}000\n'
        for metric, service, samples in _series(scale)
        for time, value in samples
    )
    return _saved(folder / "dump.txt", "".join(lines))


def promtool_range(folder: Path, scale: int) -> Path:
    blocks = (
        f'{metric}{{service="{service}"}} =>\n' + "".join(f"{value} @[{time}]\n" for time, value in samples)
        for metric, service, samples in _series(scale)
    )
    return _saved(folder / "range.txt", "".join(blocks))


def cloudwatch_data(folder: Path, scale: int) -> Path:
    times = list(map(_iso, _TIMES))
    results = [
        {"Id": metric, "Label": service, "Timestamps": times, "Values": [value for _, value in samples]}
        for metric, service, samples in _series(scale)
    ]
    return _saved(folder / "data.json", json.dumps({"MetricDataResults": results}, indent=4))


def cloudwatch_statistics(folder: Path, scale: int) -> Path:
    """One metric, which grows in time."""
    values = np.random.default_rng(0).normal(100, 3, 20_000 * scale).tolist()
    points = [
        {"Timestamp": _iso(_START + _STEP_S * row), "Average": value, "Maximum": 2 * value, "Unit": "Seconds"}
        for row, value in enumerate(values)
    ]
    return _saved(
        folder / "statistics.json", json.dumps({"Label": "Latency", "Datapoints": points}, indent=4)
    )


FORMATS = {
    "Prometheus JSON": prometheus_json,
    "promtool tsdb dump": promtool_dump,
    "promtool query range": promtool_range,
    "CloudWatch get-metric-data": cloudwatch_data,
    "CloudWatch get-metric-statistics": cloudwatch_statistics,
}
