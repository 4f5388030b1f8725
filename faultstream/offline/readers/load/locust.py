"""Reads Locust's NAME_stats_history.csv, which has running totals for all requests and for each endpoint."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import InputError, counted
from faultstream.events import SeriesRole
from faultstream.offline.readers.base import RecordingRef
from faultstream.offline.readers.cells.csv_header import find_table, no_header
from faultstream.offline.readers.cells.table import Cells
from faultstream.offline.readers.dataset import ColumnUse, Dataset, check_shape
from faultstream.offline.readers.files import FolderListing, plain_name
from faultstream.offline.readers.load.base import LoadLogReader, choose_step, left_out, opening_of
from faultstream.offline.readers.load.locust_history import History, evenly
from faultstream.offline.readers.load.requests import extent_of
from faultstream.offline.readers.load.roles import error_roles, throughput_role, unplanned
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables.labels import Label
from faultstream.producers.load.series import ERROR_RATE, ERROR_RATIO, QUANTILES, SERIES, THROUGHPUT
from faultstream.series import format_series, parse_series

MAX_ENDPOINTS = 20

_MIN_REQUESTS_PER_STEP = 5
_LEAST_ERROR_SHARE = 0.2

# The names of each column that is read, since Locust 1.0 and before it.
_COLUMNS = {
    "time": ("timestamp",),
    "method": ("type",),
    "name": ("name",),
    "users": ("user count",),
    "requests": ("total request count", "# requests"),
    "failures": ("total failure count", "# failures"),
    "median_ms": ("total median response time", "median response time"),
    "mean_ms": ("total average response time", "average response time"),
    "max_ms": ("total max response time", "max response time"),
    **{f"{q:.0%}": (f"{q:.0%}",) for q in (*QUANTILES, 1)},
}
_RATES = {"requests": "requests/s", "failures": "failures/s"}
"""The columns that stand in for the totals in a file that was saved without them."""
_TEXTS = ("time", "method", "name")
_TOTAL = ("", "Aggregated")
_MARK = re.compile(r"(?i)requests/s")
_OTHER_FILE = re.compile(r"(.*)_(stats|failures|exceptions)\.csv")
_OTHER_HEADER = re.compile(
    r"(?i)\W*(type\W+name\W+(request count|requests)|method\W+name\W+error|count\W+message)"
)


class LocustReader(LoadLogReader):
    kind = "locust"
    description = "Locust history"
    suffixes = (".csv",)

    def is_log(self, opening: str) -> bool:
        return bool(_MARK.search(opening) and find_table(opening, "", _is_header))

    def passes_over(self, file: Path, searched: Path) -> bool:
        return bool(_OTHER_FILE.fullmatch(plain_name(file)) and _OTHER_HEADER.match(opening_of(file)))

    def find_named(self, file: Path) -> RecordingRef | None:
        if not self.passes_over(file, file):
            return super().find_named(file)
        # The shell pattern `run_*.csv` lists all four files, so each is taken to mean the history.
        name = _OTHER_FILE.sub(lambda found: f"{found[1]}_stats_history.csv", plain_name(file))
        if history := FolderListing(file.parent).find(name):
            return RecordingRef(self, history)
        raise InputError(f"{file}: is Locust's summary of a whole test; give the {name} that --csv writes")

    def read_log(self, text: str, origin: str, options: ReadOptions) -> Dataset:
        if not (table := find_table(text, origin, _is_header)):
            raise no_header(text, origin, "Timestamp, Name and Total Request Count")
        places = _places(table.header)
        numbers = [place for key, place in places.items() if key not in _TEXTS]
        cells = table.read(numbers, [places[key] for key in _TEXTS if key in places], options)
        return _dataset(cells, places, options)


def _places(header: Sequence[str]) -> dict[str, int]:
    known = {" ".join(name.lower().replace("_", " ").split()): place for place, name in enumerate(header)}
    places = {key: known[name] for key, names in _COLUMNS.items() for name in names if name in known}
    return places | {rate: known[rate] for key, rate in _RATES.items() if key not in places and rate in known}


def _is_header(header: Sequence[str], _: Sequence[str]) -> bool:
    keys = _places(header).keys()
    has_counts = all(key in keys or (rate in keys and "users" in keys) for key, rate in _RATES.items())
    return {"time", "name"} <= keys and has_counts


def _dataset(cells: Cells, places: dict[str, int], options: ReadOptions) -> Dataset:
    origin, notes = cells.table.origin, cells.table.notes
    stamps = cells.times(places["time"])
    columns = dict(zip((key for key in places if key not in _TEXTS), cells.values.T, strict=True))
    for key, rate in _RATES.items():
        source = key if key in columns else rate
        counts = columns[key] = columns[source]
        if len(wrong := np.flatnonzero(~((counts >= 0) & (counts < 2**53)))):
            raise cells.error(wrong[0], places[source], "needs a count; correct or remove the line")
        if source == rate:
            notes.append("it lacks the running totals, so Locust's own rates are used, which hide a hang")
    ticks = np.unique(stamps)
    if len(ticks) < 2 or not columns["requests"].any():
        raise InputError(f"{origin}: needs rows for two times, and a finished request; did the test run?")
    interval_s = float(np.quantile(np.diff(ticks), 0.5, method="lower"))
    times = evenly(ticks, interval_s)[np.searchsorted(ticks, stamps)]
    histories = {
        endpoint: _history(times[rows], {key: values[rows] for key, values in columns.items()}, interval_s)
        for endpoint, rows in _endpoints(cells, places, stamps, columns["requests"]).items()
    }
    total = histories.get(_TOTAL) or next(iter(histories.values()))
    resolution_s = interval_s if options.step_s else max(interval_s, total.report_s)
    step_s = choose_step(options, len(ticks) * interval_s, total.requests, resolution_s)
    if not len(ends := total.step_ends(step_s)):
        raise InputError(f"{origin}: its users ran for less than a step of {step_s:g} s")
    check_shape(origin, len(ends), len(SERIES) * len(histories))

    by_mean = total.has_running_percentiles() and total.has_exact_means()
    is_served = total.series(ends, step_s, by_mean=by_mean, shows_hangs=False)[ERROR_RATIO] >= 0
    series: dict[str, Floats] = {}
    roles: list[SeriesRole] = []
    for (method, name), history in histories.items():
        labels = {} if history is histories.get(_TOTAL) else {"endpoint": name, "method": method}
        own = history.series(ends, step_s, by_mean=by_mean, shows_hangs=history is total)
        series |= {_labelled(each, labels): values for each, values in own.items()}
        # An endpoint's share of the requests is up to the script, and to chance.
        if labels:
            roles.append(unplanned(_labelled(THROUGHPUT, labels), own[THROUGHPUT]))
        elif (
            not total.has_steady_users()
        ):  # Locust plans only its users, so with steady ones any fall counts.
            roles.append(throughput_role(own[THROUGHPUT], total.users_at(ends - step_s / 2)))
        if history is not total:
            roles += _roles_of_endpoint(labels, own, step_s, is_served=is_served)
        roles += (
            structs.replace(each, series=_labelled(each.series, labels)) for each in error_roles(own, step_s)
        )
    notes.append(
        f"{counted(total.requests, 'request')} were counted in steps of {step_s:g} s; --step sets another"
    )
    if by_mean:
        notes.append(
            "nothing shows that its percentiles are recent, so each step's mean latency is used instead; "
            "Locust 2.2.2 and later write recent ones with --csv-full-history"
        )
    elif total.has_running_percentiles() and total.has_changing_latency():
        notes.append("its percentiles may cover the whole test so far, and would then hide a short fault")
    return Dataset(
        ends,
        tuple(series),
        np.column_stack(list(series.values())),
        step_s,
        roles=tuple(roles),
        notes=tuple(dict.fromkeys(notes)),
        columns=_uses(cells.table.header, places, list(histories), by_mean=by_mean),
        written=extent_of(stamps),
    )


def _history(times: Floats, columns: dict[str, Floats], interval_s: float) -> History:
    totals = {key: np.cumsum(columns[rate]) * interval_s for key, rate in _RATES.items() if rate in columns}
    return History(times, columns | totals)


def _endpoints(
    cells: Cells, places: dict[str, int], stamps: Floats, requests: Floats
) -> dict[tuple[str, str], Indices]:
    """Return the rows of the total and of the busiest endpoints, with one row for each time, in order."""
    label = Label.of(cells.texts[places["name"]]).without_slips(stamps, cells.table.notes)
    names = [label.values[index] for index in label.rows.tolist()]
    methods = cells.texts[places["method"]] if "method" in places else [""] * len(names)
    by_time: dict[tuple[str, str], dict[float, int]] = defaultdict(dict)
    for row, (method, name, stamp) in enumerate(zip(methods, names, stamps.tolist(), strict=True)):
        is_total = name in ("Aggregated", "Total") and method in ("", "None")
        by_time[_TOTAL if is_total else (method, name)][stamp] = row
    rows = {key: np.array([own[stamp] for stamp in sorted(own)]) for key, own in by_time.items()}
    busiest = sorted(rows, key=lambda key: (key != _TOTAL, -requests[rows[key]].max(), key))
    kept = busiest[: MAX_ENDPOINTS + (_TOTAL in rows)]
    if rest := len(busiest) - len(kept):
        note = f"{counted(rest, 'endpoint')} beyond the {MAX_ENDPOINTS} busiest count only in the total"
        cells.table.notes.append(note)
    return {key: rows[key] for key in kept}


def _roles_of_endpoint(
    labels: dict[str, str], own: dict[str, Floats], step_s: float, *, is_served: Mask
) -> Iterator[SeriesRole]:
    """Keep an endpoint's few requests from opening an alert by chance. They all count in the total."""
    role_of = partial(SeriesRole, why="one endpoint has few requests")
    yield role_of(series=_labelled(ERROR_RATE, labels), role="ignore")
    if np.median(own[THROUGHPUT]) * step_s < _MIN_REQUESTS_PER_STEP:
        yield role_of(series=_labelled(ERROR_RATIO, labels), role="ignore")
    else:
        yield role_of(series=_labelled(ERROR_RATIO, labels), min_change=_LEAST_ERROR_SHARE)
    # A latency that has gaps while others are served would be taken to have vanished.
    for name in sorted(own.keys() - {THROUGHPUT, ERROR_RATE, ERROR_RATIO}):
        is_known = ~np.isnan(own[name])
        if (np.logical_or.accumulate(is_known) & ~is_known & is_served).any():
            yield role_of(series=_labelled(name, labels), role="ignore")


def _labelled(series: str, labels: dict[str, str]) -> str:
    metric, own = parse_series(series)
    return format_series(metric, own | {key: value for key, value in labels.items() if value})


def _uses(
    header: Sequence[str], places: dict[str, int], endpoints: list[tuple[str, str]], *, by_mean: bool
) -> tuple[ColumnUse, ...]:
    def names(*keys: str) -> tuple[str, ...]:
        return tuple(header[places[key]] for key in keys if key in places)

    listed = ", ".join(" ".join(each).strip() + " (no labels)" * (each == _TOTAL) for each in endpoints)
    latencies = ["mean_ms"] if by_mean else [f"{q:.0%}" for q in QUANTILES]
    uses = [
        ColumnUse("time", names("time")),
        ColumnUse("label", names("method", "name"), f"series for {listed}"),
        ColumnUse("counter", names("requests", "failures"), "running totals, which became rates"),
        ColumnUse("value", names(*_RATES.values()), "in place of the running totals"),
        ColumnUse("counter" if by_mean else "value", names(*latencies), "the latency"),
        ColumnUse("value", names("users", "max_ms"), "they tell a hang from a change in the load"),
    ]
    used = {name for use in uses for name in use.names}
    rates = [name for name in header if name.endswith("/s") and name not in used]
    return (
        *(use for use in uses if use.names),
        *left_out(rates, "an average of earlier seconds, which stands still in a hang"),
        *left_out(
            (name for name in header if name not in {*used, *rates}), "the load's series do not need them"
        ),
    )
