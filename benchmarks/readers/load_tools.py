"""Logs of k6, JMeter and Locust."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

_START = 1_700_000_000
_RATE = 50
_URL = "http://shop.example/item"
_K6_METRICS = (
    *("http_reqs", "http_req_duration", "http_req_blocked", "http_req_connecting"),
    *("http_req_tls_handshaking", "http_req_sending", "http_req_waiting", "http_req_receiving"),
)


def _requests(count: int) -> Iterator[tuple[int, float, float]]:
    """Yield each request's number, time and latency in milliseconds."""
    for number, ms in enumerate(np.random.default_rng(0).lognormal(4, 1, count).round(3).tolist()):
        yield number, _START + number / _RATE, ms


def _save(path: Path, header: str, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.write(header)
        file.writelines(f"{line}\n" for line in lines)
    return path


def _k6_points(count: int) -> Iterator[tuple[str, float, float, str]]:
    for number, time, ms in _requests(count):
        for metric, value in (dict.fromkeys(_K6_METRICS, ms) | {"http_req_failed": 0}).items():
            yield metric, time, value, f"{_URL}/{number}"


def k6_csv(folder: Path, scale: int) -> Path:
    points = _k6_points(5000 * scale)
    lines = (f"{metric},{int(time)},{value:f},GET,{url},200,{url},," for metric, time, value, url in points)
    header = "metric_name,timestamp,metric_value,method,name,status,url,extra_tags,metadata\n"
    return _save(folder / "k6.csv", header, lines)


def k6_json(folder: Path, scale: int) -> Path:
    def line(metric: str, time: float, value: float, url: str) -> str:
        tags = {"method": "GET", "name": url, "status": "200", "url": url}
        data = {"time": datetime.fromtimestamp(time, UTC).isoformat(), "value": value, "tags": tags}
        return json.dumps({"metric": metric, "type": "Point", "data": data})

    return _save(folder / "k6.json", "", (line(*point) for point in _k6_points(2500 * scale)))


def jmeter_csv(folder: Path, scale: int) -> Path:
    header = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success,URL\n"
    lines = (
        f"{1000 * time:.0f},{ms:.0f},item,200,OK,Users 1-{number % 500},text,true,{_URL}/{number}"
        for number, time, ms in _requests(30_000 * scale)
    )
    return _save(folder / "results.jtl", header, lines)


def jmeter_xml(folder: Path, scale: int) -> Path:
    lines = (
        f'<httpSample t="{ms:.0f}" ts="{1000 * time:.0f}" s="true" lb="item" rc="200" tn="Users {n % 500}"/>'
        for n, time, ms in _requests(30_000 * scale)
    )
    return _save(folder / "results.xml", "<testResults>\n", lines)


def locust(folder: Path, scale: int) -> Path:
    header = "Timestamp,User Count,Type,Name,Requests/s,50%,90%,99%,Total Request Count,Total Failure Count\n"
    lines = (
        f"{_START + second},50,{name},{_RATE},{ms:.0f},{2 * ms:.0f},{3 * ms:.0f},{_RATE * second},0"
        for second, _, ms in _requests(3600 * scale)
        for name in (*(f"GET,/item/{n}" for n in range(10)), ",Aggregated")
    )
    return _save(folder / "run_stats_history.csv", header, lines)


FORMATS = {
    "k6, CSV": k6_csv,
    "k6, JSON lines": k6_json,
    "JMeter, CSV": jmeter_csv,
    "JMeter, XML": jmeter_xml,
    "Locust": locust,
}
