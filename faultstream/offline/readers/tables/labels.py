"""The labels of a long table, which has a row for each sample, and the names that they give its series."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from faultstream.detectors.base import Floats, Indices
from faultstream.offline.readers.cells.numbers import is_missing
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.headers import series_name
from faultstream.series import NAMING_LABELS, format_series, parse_series

_METRIC = re.compile(r"(metric|kpi)(_?name)?|measurement|field")
_SERIES = re.compile(r"name|series(_name)?|variable|item|key|legend|counter")
_MAY_BE_METRIC = re.compile(f"{_SERIES.pattern}|label|target")
_THING = re.compile(r"(host|machine|server|instance|device|sensor|cmdb|endpoint|namespace)(_?(name|id))?")
_CODE = re.compile(
    r"(\w+_)?(id|status|code|port)|shard|partition|worker|replica|rank|slot|core|le|quantile|percentile|table|run"
    r"|label|target"
)
_WHOLE = re.compile(r"^(\d{3,})\.0$")  # pandas writes 200.0 in a column of codes that has a gap.
_PLAIN_VALUE = re.compile(r"(metric_)?val(ue)?s?|y")


def names_series(name: str) -> bool:
    """Whether a column of text with this name is a label, whatever it holds."""
    key = column_key(name)
    return key in NAMING_LABELS or any(each.fullmatch(key) for each in (_METRIC, _SERIES, _THING))


def is_plain_value(name: str) -> bool:
    """Whether a column's name says nothing of its metric, which another column then gives."""
    return _PLAIN_VALUE.fullmatch(column_key(name)) is not None


def may_be_code(name: str) -> bool:
    """Whether a column of numbers with this name may be a label, as a status or a shard is."""
    return (
        len(name) < 40
        and '="' not in name
        and (names_series(name) or bool(_CODE.fullmatch(column_key(name))))
    )


@dataclass(frozen=True)
class Label:
    """A column as its distinct values, and each row's index among them."""

    values: list[str]
    rows: Indices

    @classmethod
    def of(cls, cells: Sequence[str]) -> Self:
        distinct = {
            cell: _WHOLE.sub(r"\1", unicodedata.normalize("NFC", cell)) for cell in dict.fromkeys(cells)
        }
        numbers = {value: number for number, value in enumerate(dict.fromkeys(distinct.values()))}
        by_cell = {cell: numbers[value] for cell, value in distinct.items()}
        return cls(list(numbers), np.fromiter(map(by_cell.__getitem__, cells), np.intp, len(cells)))

    @property
    def recurs(self) -> bool:
        """False for free text and the ids of requests."""
        return 2 * len(self.values) <= len(self.rows)

    @property
    def is_mostly_filled(self) -> bool:
        return bool(np.array([not is_missing(value) for value in self.values])[self.rows].mean() > 0.5)

    def without_slips(self, moments: Floats | Indices, notes: list[str]) -> Self:
        """Read a rare spelling like CARTS as the usual one, unless the two ever share a moment."""
        counts, meant = np.bincount(self.rows), np.arange(len(self.values))
        usual: dict[str, int] = {}
        for index in np.argsort(-counts, kind="stable").tolist():
            key = unicodedata.normalize("NFKC", self.values[index]).casefold().rstrip(".")
            if counts[first := usual.setdefault(key, index)] >= 10 * counts[index]:
                meant[index] = first
        if np.array_equal(meant, np.arange(len(meant))):
            return self
        mended, at = type(self)(self.values, meant[self.rows]), np.unique(moments, return_inverse=True)[1]
        if split(at, mended).max() < split(at, self).max():
            return self
        notes.append(
            "a label's rare spelling, in another case or with a full stop, was read as the usual one"
        )
        return mended


def split(groups: Indices, label: Label) -> Indices:
    """Divide groups of rows by a label, and number the new groups from 0."""
    return np.unique(groups * len(label.values) + label.rows, return_inverse=True)[1]


def groups_of(labels: Iterable[Label], rows: int) -> Indices:
    """Number each row's combination of labels."""
    return reduce(split, labels, np.zeros(rows, np.intp))


def series_of(labels: Mapping[str, str], columns: Sequence[str]) -> list[str]:
    """Name the series in each column of values, given a row's labels by their columns' names.

    >>> series_of({"Service": "db"}, ["cpu", "memory"]), series_of({"Metric": 'up{job="db"}'}, ["Value"])
    (['cpu{service="db"}', 'memory{service="db"}'], ['up{job="db"}'])
    """
    is_plain = len(columns) == 1 and is_plain_value(columns[0])
    has_metric = any(_METRIC.fullmatch(column_key(name)) or name == "__name__" for name in labels)
    metrics, found = [], dict[str, str]()
    for name, value in labels.items():
        key = column_key(name) or "label"
        if not value:
            continue
        is_metric = name == "__name__" or _METRIC.fullmatch(key)
        if (
            is_metric
            or value.startswith("{")
            or (is_plain and not has_metric and _MAY_BE_METRIC.fullmatch(key))
        ):
            metric, own = parse_series(series_name(value))
            metrics.append(metric)
            found |= own
        else:
            found[name if key in found else key] = value
    prefix = [metric for metric in metrics if metric not in ("", "value")]
    parsed = [parse_series(series_name(column)) for column in columns]
    return [
        format_series("_".join(prefix if is_plain and prefix else [*prefix, metric]), found | own)
        for metric, own in parsed
    ]
