"""Reads a saved answer of CloudWatch as a recording to replay."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.cloudwatch.names import names_of
from faultstream.offline.readers.cloudwatch.responses import Part, Subject, parts_of
from faultstream.offline.readers.dataset import Dataset, check_shape
from faultstream.offline.readers.files import opening_or_empty, read_whole
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prometheus import looks_like_json
from faultstream.offline.readers.samples import dataset_of, with_series_listed
from faultstream.producers.base import MAX_NAME, NAME_TOO_LONG
from faultstream.series import metric_of
from faultstream.streams.conventions import conventional_meaning, words_of

_ANSWER = re.compile(r'"(MetricDataResults|Datapoints)"\s*:\s*\[')
# These pairs of keys are what is left when --query or jq has taken the envelope off.
_BARE_KEYS = (('"Timestamps"', '"StatusCode"'), ('"Timestamps"', '"Label"'), ('"Timestamp"', '"Unit"'))
_HAS_DATAPOINT = re.compile(r'"Timestamps?"\s*:\s*(\[\s*)?["\d]')
_USUAL_PERIOD_S = 300
_PUBLISHED_PERIODS_S = (60, 300, 3600, 86_400)
_LONGEST_DELAY_S = 300
"""How long after its period a datapoint may be yet to be published."""
_LEAST_GAPS = 4
_COUNT = re.compile(r"^number of |\bcount$")
_INCOMPLETE = {
    "PartialData": "ask for the rest, or for a shorter time",
    "Forbidden": "check the permissions",
}


class CloudWatchReader(Reader):
    """Reads `get-metric-data` and `get-metric-statistics`, by their content."""

    kind = "cloudwatch"
    description = "answer from CloudWatch"
    needs = "CloudWatch's JSON"
    suffixes = (".json",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        return read_cloudwatch(recording.path, options)

    def recognizes(self, file: Path) -> bool:
        opening = opening_or_empty(file)
        return _looks_like_answer(opening) and _HAS_DATAPOINT.search(opening) is not None

    def find_named(self, file: Path) -> RecordingRef | None:
        return RecordingRef(self, file) if _looks_like_answer(opening_or_empty(file)) else None


def _looks_like_answer(text: str) -> bool:
    if not looks_like_json(text):
        return False
    return bool(_ANSWER.search(text)) or any(one in text and other in text for one, other in _BARE_KEYS)


@dataclass
class _Series:
    """One series, gathered from its parts."""

    subject: Subject
    by_time: dict[float, float]
    status: str


def read_cloudwatch(path: Path, options: ReadOptions) -> Dataset:
    """Read the datapoints onto the shortest of their periods. They are sums or levels, and no counters."""
    origin = str(path)
    notes: list[str] = []
    gathered = _gather(parts_of(read_whole(path), origin, notes), origin, options, notes)
    check_shape(origin, 1, len(gathered))
    if any(len(each.subject.label) > MAX_NAME for each in gathered):
        raise InputError(f"{origin}: {NAME_TOO_LONG}; shorten the label")
    named = dict(zip(names_of([each.subject for each in gathered]), gathered, strict=True))
    problems = _incomplete(named)
    series = {
        name: (np.array(list(each.by_time)), np.array(list(each.by_time.values())))
        for name, each in named.items()
        if each.by_time
    }
    if not series:
        advice = "check the region, the namespace, every dimension and the time range"
        raise InputError(f"{origin}: has no datapoints; {(problems or notes or [advice])[0]}")
    notes += problems

    declared = dict.fromkeys(map(metric_of, series), False)
    periods_s = _periods_s({name: times for name, (times, _) in series.items()})
    dataset = dataset_of(origin, series, options, notes, declared=declared, periods_s=periods_s)
    _fill_counts(dataset, named, periods_s, notes)
    empty = [name for name in named if name not in series]
    return with_series_listed(replace(dataset, notes=tuple(notes)), {"no datapoints": empty})


def _gather(parts: Sequence[Part], origin: str, options: ReadOptions, notes: list[str]) -> list[_Series]:
    """Join the pages of each series. Parts that disagree about the same times are different series."""
    seconds = _seconds_of(parts, origin, options, notes)
    gathered: list[_Series] = []
    latest: dict[Subject, _Series] = {}
    for part in parts:
        values = np.array(part.values, float).tolist()
        by_time = dict(zip(map(seconds.__getitem__, part.times), values, strict=True))
        if (series := latest.get(part.subject)) is None or _disagree(series.by_time, by_time):
            gathered.append(series := _Series(part.subject, {}, part.status))
            latest[part.subject] = series
        series.by_time |= by_time  # A later answer has the final value of a period that was still open.
        series.status = part.status
    return gathered


def _seconds_of(
    parts: Sequence[Part], origin: str, options: ReadOptions, notes: list[str]
) -> dict[str | float, float]:
    """Parse each different timestamp once."""
    written = list(dict.fromkeys(time for part in parts for time in part.times))
    cells = [time if isinstance(time, str) else f"{time:.3f}".removesuffix(".000") for time in written]
    try:
        return dict(zip(written, read_times(cells, options, notes).tolist(), strict=True)) if cells else {}
    except CellError as error:
        label = next(part.subject.label for part in parts if written[error.row] in part.times)
        raise InputError(f"{origin}: a timestamp of {quoted(label)}: {error}") from error


def _disagree(known: dict[float, float], new: dict[float, float]) -> bool:
    """Whether values differ at the same times, apart from the newest, whose period may have been open."""
    shared = sorted(time for time in new if time in known)
    return any(known[time] != new[time] for time in shared[:-1])


def _incomplete(named: dict[str, _Series]) -> list[str]:
    example_of = {each.status: name for name, each in reversed(named.items()) if each.status != "Complete"}
    return [
        f"{quoted(name)} is incomplete, as {quoted(status)} says; {_INCOMPLETE.get(status, 'ask again')}"
        for status, name in example_of.items()
    ]


def _periods_s(times_of: dict[str, Floats]) -> dict[str, float]:
    """Work out each series' period, which no answer states. Periods without events have no datapoint."""
    found, is_certain = {}, {}
    for name, times in times_of.items():
        gaps = np.diff(np.unique(np.rint(times).astype(np.int64)))
        if len(gaps):
            usual = np.sort(gaps)[len(gaps) // 2]
            found[name] = float(usual if np.mean(gaps == usual) >= 0.8 else np.gcd.reduce(gaps))
            is_certain[name] = len(gaps) >= _LEAST_GAPS or found[name] <= _USUAL_PERIOD_S
    shortest_s = min(found.values(), default=_USUAL_PERIOD_S)
    periods_s = {name: found[name] if is_certain.get(name) else shortest_s for name in times_of}
    # A scheduled job's counts are evenly spaced too, so a count's longer period needs more to show for it.
    likely_s = {each for name, each in periods_s.items() if not _is_errors(name)} & {*_PUBLISHED_PERIODS_S}
    return {
        name: shortest_s if _is_count(name) and period_s not in likely_s else period_s
        for name, period_s in periods_s.items()
    }


def _is_errors(name: str) -> bool:
    meaning = conventional_meaning(name)
    return meaning.measure == "errors" and not meaning.is_ratio


def _is_count(name: str) -> bool:
    """Whether a series counts the events of each period."""
    meaning = conventional_meaning(name)
    if meaning.role is None:
        return bool(_COUNT.search(words_of(metric_of(name))))
    return _is_errors(name) or meaning.measure in ("requests", "work")


def _fill_counts(
    dataset: Dataset, named: dict[str, _Series], periods_s: dict[str, float], notes: list[str]
) -> None:
    """Write zeros where a count has no datapoint, since AWS publishes none for a period without events."""
    filled, only_errors, times = [], True, dataset.times
    for name, values in zip(dataset.series, dataset.values.T, strict=True):
        only_errors &= _is_errors(name) and bool((values > 0).all())
        is_missing = np.isnan(values)
        if not _is_count(name) or is_missing.all():
            continue
        first, last = times[~is_missing][[0, -1]]
        if named[name].status != "Complete":
            is_missing &= (first < times) & (times < last)
        elif not _is_errors(name):
            # Traffic may have begun late, and its newest datapoints may be yet to be published.
            has_stopped = times[-1] - last > _LONGEST_DELAY_S + periods_s[name]
            is_missing &= (first < times) & ((times < last) | has_stopped)
        if is_missing.any():
            values[is_missing] = 0
            filled.append(name)
    if filled:
        notes.append(
            f"missing datapoints are zero in {counted(len(filled), 'count')}, such as {quoted(filled[0])}"
        )
    if only_errors:
        notes.append(
            "the file starts at its first error, so its baseline may lie within a fault; "
            "ask for the requests as well, or for FILL(m1, 0)"
        )
