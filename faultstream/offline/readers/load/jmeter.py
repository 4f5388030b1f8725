"""Reads JMeter's log of samples (.jtl), and counts each request in it once."""

import re
from typing import NamedTuple

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.cells.table import Table
from faultstream.offline.readers.dataset import ColumnUse, Dataset
from faultstream.offline.readers.load import requests
from faultstream.offline.readers.load.base import LoadLogReader, left_out, places_of
from faultstream.offline.readers.load.jmeter_samples import (
    NO_URL,
    TRANSACTION,
    looks_like_samples,
    parse_samples,
)
from faultstream.offline.readers.options import ReadOptions

_NUMBERS = ("elapsed", "idletime", "samplecount", "errorcount", "allthreads")
_OUTCOMES = ("success", "responsecode")
_IDENTITIES = ("label", "responsemessage", "threadname", "hostname", "url")
_NO_RESPONSE = "Non HTTP response code"
_FAILING_CODE = re.compile(rf"[45]\d\d$|{_NO_RESPONSE}")
_NUMBERING = re.compile(r"(-\d+)+")
_MAX_MERGED = 1e9
_JITTER_S = 0.002
_SCRIPT_MS = 5


class JMeterReader(LoadLogReader):
    kind = "jmeter"
    description = "JMeter log"
    suffixes = (".jtl", ".xml")

    def is_log(self, opening: str) -> bool:
        return looks_like_samples(opening)

    def read_log(self, text: str, origin: str, options: ReadOptions) -> Dataset:
        table = parse_samples(text, origin)
        log = _Log(table, options)
        return requests.dataset_of(table.origin, log.requests(), options, table.notes, log.uses())


class _Sample(NamedTuple):
    label: str
    stamp: float
    elapsed_s: float

    def is_part_of(self, parent: "_Sample", resolution_s: float, *, is_first: bool) -> bool:
        """Whether it lies within the parent, be their stamps starts or ends, and is named like its part."""
        apart_s, spare_s = abs(self.stamp - parent.stamp), parent.elapsed_s - self.elapsed_s
        if spare_s < 0 or apart_s > spare_s + resolution_s + _JITTER_S:
            return False
        if self.label.startswith(parent.label) and _NUMBERING.fullmatch(self.label, len(parent.label)):
            return True
        # With subresults.disable_renaming, a part is named by its URL. The first starts with its parent.
        is_aligned = not is_first or min(apart_s, abs(apart_s - spare_s)) < _JITTER_S
        is_within = not resolution_s and apart_s < parent.elapsed_s - _JITTER_S
        return is_aligned and is_within and self.label.startswith(("http://", "https://"))


class _Log:
    """A log's samples. Besides requests, they may be transactions, redirects and embedded resources."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._places = table, places_of(table.header)
        if not {"timestamp", "elapsed"} <= self._places.keys():
            raise InputError(f"{table.origin}: holds no sample with a time stamp and an elapsed time")
        self._numbers = [name for name in _NUMBERS if name in self._places]
        texts = self._present("timestamp", *_OUTCOMES, *_IDENTITIES)
        self._cells = table.read(self._present(*self._numbers), texts, options)
        if not self._cells.lines:
            raise InputError(f"{table.origin}: holds no sample; did the test run?")
        # In the sample sender's statistical mode, a row has the total time of several samples.
        counts = self._number("samplecount", 1).clip(1, _MAX_MERGED).round()
        latency_ms = self._number("elapsed", np.nan) / counts
        rows = requests.possible_rows(
            latency_ms, lambda row, cause: self._cells.error(row, self._places["elapsed"], cause), table.notes
        )
        if len(rows) < len(counts):
            self._cells.keep_rows(rows)
        self._counts, self._latency_ms = counts[rows], latency_ms[rows]
        self._stamps = self._cells.times(self._places["timestamp"])
        self._labels = _numbered(self._text("label"))
        self._threads = _numbered(list(zip(self._text("hostname"), self._text("threadname"), strict=True)))

    def requests(self) -> requests.Requests:
        times, resolution_s = requests.instants_of(self._stamps)
        failures = self._failures()
        is_transaction, is_script = self._transactions_and_scripts(failures)
        is_part = self._sub_results(is_transaction, resolution_s)
        is_request = ~is_transaction & ~is_part & ~is_script
        length_s = (self._latency_ms + self._number("idletime", 0) * is_transaction) / 1000
        starts = times - length_s if self._are_stamped_at_end(np.flatnonzero(is_request)) else times
        is_sum = self._sums(is_transaction, is_request, starts, length_s)
        for rows, what in ((is_part, "sub-result"), (is_sum, "transaction")):
            if count := int(rows.sum()):
                self._table.notes.append(f"left out {counted(count, what)}, so that no request counts twice")
        if count := int(is_script.sum()):
            self._table.notes.append(f"left out {counted(count, 'quick sample')} with no URL, as of scripts")
        if not (kept := ~is_part & ~is_sum & ~is_script).any():
            raise InputError(f"{self._table.origin}: holds only empty transactions, and no request")
        users = self._number("allthreads", np.nan)
        is_counted = kept & (users > 0)
        has_no_response = np.array([code.startswith(_NO_RESPONSE) for code in self._text("responsecode")])
        return requests.Requests(
            starts=(starts + length_s - self._latency_ms / 1000)[kept],
            ends=(starts + length_s)[kept],
            latency_ms=self._latency_ms[kept],
            counts=self._counts[kept],
            failures=failures[kept],
            is_unanswered=(has_no_response & (failures == self._counts))[kept],
            resolution_s=resolution_s,
            users=((starts + length_s)[is_counted], users[is_counted]),
            written=requests.extent_of(self._stamps),
        )

    def uses(self) -> list[ColumnUse]:
        def names(*keys: str) -> tuple[str, ...]:
            return tuple(self._table.header[place] for place in self._present(*keys))

        uses = [
            ColumnUse("time", names("timestamp")),
            ColumnUse("value", names("elapsed", "idletime"), "a request's latency, and when it ended"),
            ColumnUse("value", names(*_OUTCOMES, "samplecount", "errorcount"), "how many requests failed"),
            ColumnUse("value", names("allthreads"), "it tells an outage from a change in the load"),
            ColumnUse("label", names(*_IDENTITIES), "they tell requests from transactions and sub-results"),
        ]
        used = {name for use in uses for name in use.names}
        others = (name for name in self._table.header if name not in used)
        return [*(use for use in uses if use.names), *left_out(others, "the load's series do not need them")]

    def _present(self, *keys: str) -> list[int]:
        return [self._places[key] for key in keys if key in self._places]

    def _text(self, key: str) -> list[str]:
        return self._cells.texts[self._places[key]] if key in self._places else [""] * len(self._cells.lines)

    def _number(self, key: str, default: float) -> Floats:
        if key not in self._numbers:
            return np.full(len(self._cells.lines), default, float)
        values = self._cells.values[:, self._numbers.index(key)]
        return np.where(np.isfinite(values), values, default)

    def _failures(self) -> Floats:
        """`success` also covers assertions, and statuses that the plan expects. The code is a fallback."""
        if "success" in self._places:
            cells = self._text("success")
            for word in dict.fromkeys(cells):
                if word.lower() not in ("true", "false"):
                    cause = f"{quoted(word)} is neither true nor false"
                    raise self._cells.error(cells.index(word), self._places["success"], cause)
            failed = np.array([cell.lower() == "false" for cell in cells])
        else:
            failed = np.array([bool(_FAILING_CODE.match(code)) for code in self._text("responsecode")])
        errors = self._number("errorcount", np.nan).clip(0, self._counts)
        return np.where((self._counts > 1) & ~np.isnan(errors), errors, failed * self._counts)

    def _transactions_and_scripts(self, failures: Floats) -> tuple[Mask, Mask]:
        """Return the samples of transaction controllers, and those of samplers that send nothing."""
        messages, labels = self._text("responsemessage"), self._labels
        is_marked = np.array([text.startswith(TRANSACTION) for text in messages])
        is_local = np.array([url == NO_URL for url in self._text("url")])
        is_local &= not is_local.all()  # No sample of a database's test has a URL.
        # A transaction has no message if its thread was stopped within it.
        is_bare = np.array([not text for text in messages])
        is_transaction = is_marked | (is_bare & (is_local | np.isin(labels, labels[is_marked])))
        is_quick = (np.bincount(labels, self._latency_ms) < _SCRIPT_MS * np.bincount(labels))[labels]
        is_script = is_local & is_quick & ~np.isin(labels, labels[is_marked]) & (failures == 0)
        return is_transaction & ~is_script, is_script

    def _sub_results(self, is_transaction: Mask, resolution_s: float) -> Mask:
        """A sub-result follows its parent in the same thread, before any other request of that thread."""
        is_part = np.zeros(len(self._stamps), np.bool_)
        parents: dict[int, _Sample] = {}
        with_parts = set()
        samples = map(_Sample, self._text("label"), self._stamps.tolist(), (self._latency_ms / 1000).tolist())
        for row, (thread, sample) in enumerate(zip(self._threads.tolist(), samples, strict=True)):
            parent = parents.get(thread)
            if is_transaction[row]:
                parents.pop(thread, None)
            elif parent and sample.is_part_of(parent, resolution_s, is_first=thread not in with_parts):
                is_part[row] = True
                with_parts.add(thread)
            else:
                parents[thread] = sample
                with_parts.discard(thread)
        return is_part

    def _are_stamped_at_end(self, rows: Indices) -> bool:
        """The log does not say which end a stamp marks, but one thread's requests cannot overlap."""
        if "threadname" not in self._places:
            return False
        rows = rows[np.lexsort((self._stamps[rows], self._threads[rows]))]
        elapsed_s, is_same = self._latency_ms[rows] / 1000, np.diff(self._threads[rows]) == 0
        apart_s = np.diff(self._stamps[rows]) + _JITTER_S
        as_starts, as_ends = (
            (each - apart_s)[is_same].clip(min=0).sum() for each in (elapsed_s[:-1], elapsed_s[1:])
        )
        if are_ends := bool(as_ends < as_starts / 10):
            self._table.notes.append("the time stamps mark the samples' ends, or a thread's would overlap")
        return are_ends

    def _sums(self, is_transaction: Mask, is_request: Mask, starts: Floats, length_s: Floats) -> Mask:
        """Return the transactions whose requests are in the log too, or that have none."""
        # Complex numbers sort by thread, and then by time.
        middles = np.sort((self._threads + 1j * (starts + length_s / 2))[is_request])
        first, last = (
            np.searchsorted(middles, self._threads + 1j * at) for at in (starts, starts + length_s)
        )
        labels = self._labels
        has_requests = np.bincount(labels, is_transaction & (last > first))[labels] > 0
        is_empty = np.array([text.startswith(f"{TRANSACTION} : 0") for text in self._text("responsemessage")])
        sums: Mask = is_transaction & (has_requests | is_empty)
        return sums


def _numbered(keys: list[str] | list[tuple[str, str]]) -> Indices:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
