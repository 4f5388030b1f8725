"""Reads what k6 writes with `--out csv` or `--out json`: a point for each metric of each request."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import InputError, counted
from faultstream.offline.readers.base import RecordingRef
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Samples
from faultstream.offline.readers.load import requests, roles
from faultstream.offline.readers.load.base import LoadLogReader, left_out, opening_of
from faultstream.offline.readers.load.k6_points import Points, looks_like_points, parse_points
from faultstream.offline.readers.options import ReadOptions

FAILED_CHECKS = "load_check_failure_ratio"

_HTTP, _GRPC, _WEBSOCKET, _BROWSER = _DURATIONS = (
    "http_req_duration",
    "grpc_req_duration",
    "ws_connecting",
    "browser_http_req_duration",
)
_VERDICTS = {_HTTP: "http_req_failed", _BROWSER: "browser_http_req_failed"}
_OTHER_USES = {
    "http_req_blocked": "how long a request waited for its connection",
    "checks": f"the share that failed is {FAILED_CHECKS}",
    "vus": "it tells a hang or an outage from a change in the load",
    "iterations": "whether users were still waiting at the end",
}
_MIN_HANG_S = 5.0
_MAX_UNCOUNTED_S = 5.0


class K6Reader(LoadLogReader):
    kind = "k6"
    description = "k6 output"
    suffixes = (".csv", ".json", ".jsonl", ".ndjson")

    def is_log(self, opening: str) -> bool:
        return looks_like_points(opening)

    def find_named(self, file: Path) -> RecordingRef | None:
        if found := super().find_named(file):
            return found
        opening = opening_of(file)
        is_summary = '"root_group"' in opening or ('"metrics"' in opening and '"http_req_' in opening)
        if is_summary and opening.lstrip().startswith("{") and '"__name__"' not in opening:
            raise InputError(
                f"{file}: is k6's end-of-test summary, which has no times; run k6 with --out csv=FILE"
            )
        return None

    def read_log(self, text: str, origin: str, options: ReadOptions) -> Dataset:
        return _Run(parse_points(text, origin, options), options).dataset()


class _Run:
    """The points of one k6 run, by metric."""

    def __init__(self, points: Points, options: ReadOptions) -> None:
        self._points, self._options = points, options
        rows = defaultdict(list)
        for row, metric in enumerate(points.metrics):
            rows[metric].append(row)
        self._rows_of = {metric: np.array(own) for metric, own in rows.items()}
        self._durations = [name for name in _DURATIONS if name in rows]
        if not self._durations and "iteration_duration" in rows:
            self._durations = ["iteration_duration"]
            points.notes.append("it has no HTTP, gRPC or WebSocket request, so each iteration counts as one")
        if not self._durations:
            raise InputError(f"{points.origin}: has no point of {_HTTP}, so it holds no finished request")

    def dataset(self) -> Dataset:
        points = self._points
        if dropped := int(np.nansum(points.values[self._rows("dropped_iterations")])):
            points.notes.append(f"k6 dropped {counted(dropped, 'iteration')}; they do not count as errors")
        log = self._with_unfinished(self._requests())
        return self._with_checks(
            requests.dataset_of(points.origin, log, self._options, points.notes, self._uses())
        )

    def _rows(self, *metrics: str) -> Indices:
        return np.concatenate([self._rows_of.get(metric, np.empty(0, np.intp)) for metric in metrics])

    def _times(self, rows: Indices) -> Floats:
        return self._points.times(rows, self._options)

    def _requests(self) -> requests.Requests:
        points, every = self._points, self._rows(*self._durations)
        kept = requests.possible_rows(
            points.values[every], lambda row, cause: points.error(every[row], cause), points.notes
        )
        rows = every[kept]
        latency_ms, stamps = points.values[rows], self._times(rows)
        ends, resolution_s = requests.instants_of(stamps)
        failed = np.concatenate([self._failed(metric) for metric in self._durations])[kept]
        has_no_status = np.array([points.statuses[row] == "0" for row in rows.tolist()])
        return requests.Requests(
            starts=ends - (latency_ms + self._blocked_ms(rows)) / 1000,
            ends=ends,
            latency_ms=latency_ms,
            counts=np.ones(len(rows)),
            failures=1.0 * failed,
            is_unanswered=failed & (has_no_status | (latency_ms == 0)),
            resolution_s=resolution_s,
            users=self._users(),
            written=requests.extent_of(stamps),
        )

    def _users(self) -> Samples:
        """k6 counts its users every second while it runs, so there are none where the counts break off."""
        rows = self._rows("vus")
        times = self._times(rows)
        breaks = np.sort(times)[:-1][np.diff(np.sort(times)) > _MAX_UNCOUNTED_S] + 1
        return np.append(times, breaks), np.append(np.nan_to_num(self._points.values[rows]), 0 * breaks)

    def _failed(self, metric: str) -> Mask:
        """Go by k6's own verdicts, which follow the script's `expectedStatuses`, or else by the status."""
        points, rows = self._points, self._rows(metric).tolist()
        if not len(verdicts := self._rows(_VERDICTS.get(metric, ""))):
            return np.array([_is_failure(metric, points.statuses[row]) for row in rows])
        # A verdict has its request's time and tags, so the two are matched in any order of the rows.
        failures = verdicts[points.values[verdicts] > 0].tolist()
        unmatched = Counter((points.stamps[row], points.statuses[row]) for row in failures)
        failed = np.zeros(len(rows), np.bool_)
        for index, row in enumerate(rows):
            if unmatched[key := (points.stamps[row], points.statuses[row])]:
                failed[index] = True
                unmatched[key] -= 1
        return failed

    def _blocked_ms(self, rows: Indices) -> Floats:
        """k6 leaves the wait for a connection out of a request's duration, and writes it on the next line."""
        following = np.minimum(rows + 1, len(self._points.values) - 1)
        blocked_ms = np.nan_to_num(self._points.values[following]).clip(0, requests.MAX_LATENCY_MS)
        return np.where(np.isin(following, self._rows("http_req_blocked")), blocked_ms, 0)

    def _with_unfinished(self, log: requests.Requests) -> requests.Requests:
        """k6 logs no request that the test's end cuts off. Users who finish nothing for long have one."""
        times, users = log.users
        if not (users > 0).any():
            return log
        finished = np.append(log.ends, self._times(self._rows("iterations"))).max()
        # A few users may linger, as in a last sleep, after the others have finished.
        silent_s = times[users > np.median(users[users > 0]) / 2].max() - finished
        if not max(_MIN_HANG_S, 2 * log.idle_s().max(initial=0)) < silent_s <= requests.MAX_LATENCY_MS / 1000:
            return log
        self._points.notes.append(f"its users finished nothing in the last {silent_s:.0f} s, which is a hang")
        return replace(
            log,
            starts=np.append(log.starts, finished + 1e-3),
            ends=np.append(log.ends, finished + silent_s),
            latency_ms=np.append(log.latency_ms, np.nan),
            counts=np.append(log.counts, 0),
            failures=np.append(log.failures, 0),
            is_unanswered=np.append(log.is_unanswered, False),
        )

    def _with_checks(self, dataset: Dataset) -> Dataset:
        if not len(rows := self._rows("checks")):
            return dataset
        times = self._times(rows)
        edges = np.array([dataset.times - dataset.step_s, dataset.times])
        checks, failed = (
            np.diff(np.searchsorted(np.sort(some), edges), axis=0)[0]
            for some in (times, times[self._points.values[rows] == 0])
        )
        ratio = failed / np.where(checks, checks, np.nan)
        values = np.column_stack([dataset.values, ratio])
        if roles.are_spread_evenly(1.0 * failed, 1.0 * checks):
            dataset = replace(dataset, roles=(*dataset.roles, roles.spread_evenly(FAILED_CHECKS, ratio)))
        return replace(dataset, series=(*dataset.series, FAILED_CHECKS), values=values)

    def _uses(self) -> list[ColumnUse]:
        why = dict.fromkeys(self._durations, "one request, and its latency")
        why |= dict.fromkeys(_VERDICTS.values(), "whether a request failed") | _OTHER_USES
        used = [
            ColumnUse("value", names, reason)
            for reason in dict.fromkeys(why.values())
            if (names := tuple(name for name in self._rows_of if why.get(name) == reason))
        ]
        others = left_out(sorted(self._rows_of.keys() - why.keys()), "the load's series do not need them")
        return [*self._points.columns, *used, *others]


def _is_failure(metric: str, status: str) -> bool:
    if not status.isdecimal():
        return False
    if metric == _GRPC:
        return status != "0"
    return status != "101" if metric == _WEBSOCKET else status[0] not in "123"
