"""Reads Prometheus' samples as text: what promtool dumps or queries, and any exposition with timestamps.

    {__name__="up", job="a"} 1 1700000000000      promtool tsdb dump
    up{job="a"} 1 1700000000.000                  promtool tsdb dump-openmetrics, or /federate in milliseconds
    up{job="a"} =>                                promtool query range
    1 @[1700000000]
    up{job="a"} => 1 @[1700000000]                promtool query instant, appended again and again

prometheus_client reads only the TYPE lines. It refuses the names and escapes that promtool writes, and would
parse the same labels again on every line.
"""

import io
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import Dataset, Samples, check_shape
from faultstream.offline.readers.files import opening_or_empty, read_whole
from faultstream.offline.readers.headers import UNNAMED
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.samples import dataset_of, with_series_listed
from faultstream.producers.base import MAX_NAME, NAME_TOO_LONG
from faultstream.series import format_series, parse_series

_LABELS = r'\{(?:"(?:[^"\\]++|\\.)*+"|[^"}]++)*+\}'
_NUMBER = r"[-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_HISTOGRAM = r"\{count:[^}]*\}"
_SAMPLE = re.compile(
    rf'(?P<series>(?:[^{{"#]++|\{{[^{{}}"]++\}})*+{_LABELS}|[^\s{{",;]++)\s*'
    rf"(?:(?<=[\s}}])(?P<value>{_NUMBER})|{_HISTOGRAM})"
    r"(?:\s+(?P<time>-?[\d.]+(?:[eE]\+?\d+)?))?(?:\s+#.*)?"
)
_POINT = re.compile(rf"(?:(?P<value>{_NUMBER})|Count: .*) @\[(?P<time>-?[\d.]+)\]")
_INSTANT = re.compile(r"(?:(?P<series>.*?) =>|scalar:) (?P<point>[^>]* @\[[\d.]+\])")
# A terminal's text also has the command, and what promtool logged.
_CHATTER = re.compile(r"\$ |[^{]*\bpromtool(\.exe)? +(query|tsdb) |(level|ts|time)=\S+ |\d{4}/\d\d/\d\d \d")
_METADATA = re.compile(r"#\s*(TYPE|HELP) \S+ ")
_GO_ESCAPE = re.compile(r'(\\[\\"n])|\\(?:[abfrtv]|x[\da-f]{2}|u(?!d[89a-f])[\da-f]{4}|U000[\da-f]{5})')
_LAST_LABELS = re.compile(r'\{(?:(?:[\w./-]+|"(?:[^"\\]|\\.)*")="(?:[^"\\]|\\.)*"(?:, )?)+\}$')
_COUNTER_ENDINGS = {
    "counter": ("", "_total"),
    "histogram": ("_bucket", "_sum", "_count"),
    "summary": ("_sum", "_count"),
}
_ADVICE = "save `promtool query range` or `promtool tsdb dump`"
_LINES_FOR_RECOGNITION = 20
_MOST_CHATTER = 500
_LONG_OPENING = 2**19


class PromtoolReader(Reader):
    """Reads promtool's text and exposition text, by their content. A search skips a single scrape."""

    kind = "promtool"
    description = "text file of Prometheus samples"
    needs = "promtool's text"
    suffixes = (".txt", ".prom", ".om")

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        return read_promtool(recording.path, options)

    def recognizes(self, file: Path) -> bool:
        text = opening_or_empty(file)
        if not _looks_like_samples(text):
            return False
        page = _Page(str(file))
        try:
            for number, line in _lines(text if len(text) < _LONG_OPENING else text.rpartition("\n")[0]):
                page.add(number, line)
                if page.has_history:
                    return True
        except InputError:
            return False
        # A scrape can be longer than the opening, so that no series comes twice in it.
        return len(text) >= _LONG_OPENING and not page.untimed and bool(page.series)

    def find_named(self, file: Path) -> RecordingRef | None:
        return RecordingRef(self, file) if _looks_like_samples(opening_or_empty(file)) else None


def _looks_like_samples(text: str) -> bool:
    """Whether a text's first lines are Prometheus' and no other format's, such as a table with spaces."""
    lines = (line for _, line in islice(_lines(text), _MOST_CHATTER) if not _CHATTER.match(line))
    for line in islice(lines, _LINES_FOR_RECOGNITION):
        if _METADATA.match(line) or _POINT.fullmatch(line) or _INSTANT.fullmatch(line):
            return True
        sample = None if line.startswith("#") else _SAMPLE.fullmatch(line)
        if sample and not line[0].isdigit() and ('"}' in line or len(sample["time"] or "") >= 10):
            return True
    return False


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, found in enumerate(re.finditer(r".*\n|.+", text), 1):
        if line := found[0].strip():
            yield number, line


def read_promtool(path: Path, options: ReadOptions) -> Dataset:
    """Read the samples, with the series aligned to one step and the counters turned into rates."""
    origin, text = str(path), read_whole(path)
    page, notes = _Page(origin), list[str]()
    # Every writer ends its lines. Without the end, the last timestamp may have lost digits and look valid.
    whole, _, last = text.rpartition("\n")
    for number, line in _lines(whole):
        page.add(number, line)
    if last.strip() and not page.add_if_whole(whole.count("\n") + 2, last.strip()):
        notes.append("passed over the last line, which is cut short")
    if page.chatter:
        notes.append(f"passed over {counted(page.chatter, 'line')} of commands or logs")
    if page.first_instant and not page.has_history:
        cause = f"holds the values of one instant; {_ADVICE}, or query a range like up[1h]"
        raise InputError(f"{origin}: line {page.first_instant}: {cause}")
    if not page.has_history:
        raise InputError(f"{origin}: holds a single scrape, with no series at two times; {_ADVICE}")
    dataset = dataset_of(origin, page.samples(), options, notes, declared=page.declared)
    lacks = {"no timestamp": page.untimed, "native histograms only": page.histograms}
    return with_series_listed(
        dataset, {lack: sorted(names - page.series.keys()) for lack, names in lacks.items()}
    )


class _Page:
    """The samples of the lines read so far."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self.series: dict[str, array[float]] = {}
        """The times and values of each series, in turn."""
        self.declared: dict[str, bool] = {}
        self.untimed: set[str] = set()
        self.histograms: set[str] = set()
        self.has_history = False
        self.chatter = 0
        self.first_instant: int | None = None
        """The number of the first line that an instant query wrote."""
        self._names: dict[str, str] = {}
        self._queried: str | None = None
        self._says_seconds = False
        self._time_digits = 0

    def add(self, number: int, line: str) -> None:
        try:
            self._add(number, line)
        except ValueError as error:
            raise InputError(f"{self._origin}: line {number}: {error}") from error

    def add_if_whole(self, number: int, line: str) -> bool:
        sample = _SAMPLE.fullmatch(line)
        is_whole = len(sample["time"] or "") >= self._time_digits if sample else line.endswith("]")
        if is_whole := is_whole or line.startswith("#"):
            self.add(number, line)
        return is_whole

    def samples(self) -> dict[str, Samples]:
        pairs = {name: np.frombuffer(self.series[name]).reshape(-1, 2) for name in sorted(self.series)}
        # OpenMetrics counts seconds and the older format milliseconds, but not every writer says which it is.
        usual = np.median([each[-1, 0] for each in pairs.values()])
        per_second = 1 if 1e9 <= usual < 1e10 or (usual < 1e9 and self._says_seconds) else 1000
        if (latest := max(np.abs(each[:, 0]).max() for each in pairs.values())) >= 1e10 * per_second:
            unit = "seconds" if per_second == 1 else "milliseconds"
            raise InputError(
                f"{self._origin}: the timestamp {latest:.0f} is too large for {unit}; correct it"
            )
        return {name: (each[:, 0] / per_second, each[:, 1]) for name, each in pairs.items()}

    def _add(self, number: int, line: str) -> None:
        if line.startswith("#"):
            self._says_seconds |= line == "# EOF"
            self.declared |= _declared_by(line)
        elif self._queried and (point := _POINT.fullmatch(line)):
            self._keep(self._queried, point["value"], point["time"])
        elif line.endswith(" =>"):
            self._queried, self._says_seconds = self._name(line.removesuffix(" =>")), True
        elif sample := _SAMPLE.fullmatch(line):
            self._keep(self._name(sample["series"]), sample["value"], sample["time"])
        elif (instant := _INSTANT.fullmatch(line)) and (point := _POINT.fullmatch(instant["point"])):
            self.first_instant, self._says_seconds = self.first_instant or number, True
            self._keep(self._name(instant["series"] or UNNAMED), point["value"], point["time"])
        elif _CHATTER.match(line):
            self.chatter += 1
        else:
            raise ValueError(f"{quoted(line)} is not a sample; write a series, a value and a timestamp")

    def _keep(self, name: str, value: str | None, time: str | None) -> None:
        if value is None or time is None:
            (self.histograms if value is None else self.untimed).add(name)
            return
        if (pairs := self.series.get(name)) is None:
            pairs = self.series[name] = array("d")
            check_shape(self._origin, 1, len(self.series))
        try:
            pairs.extend((float(time), float(value)))
        except ValueError:
            raise ValueError(f"{quoted(value)} at {quoted(time)} is not a number at a time") from None
        self.has_history = self.has_history or pairs[0] != pairs[-2]
        self._time_digits = len(time)

    def _name(self, written: str) -> str:
        if (name := self._names.get(written)) is None:
            name = self._names[written] = _series_of(written)
        return name


def _series_of(written: str) -> str:
    """Name a series as faultstream does. promtool quotes values as Go does, and never quotes a metric."""
    if len(written) > MAX_NAME:
        raise ValueError(f"{NAME_TOO_LONG}; drop the long label")
    written = _GO_ESCAPE.sub(lambda escape: escape[1] or escape[0].encode().decode("unicode_escape"), written)
    metric, labels = parse_series(written)
    if metric == written and (braces := _LAST_LABELS.search(written)):
        metric, labels = written[: braces.start()], parse_series(braces[0])[1]
    elif metric == written and '"' in written:
        raise ValueError(f'{quoted(written)} is not a series; write it like up{{job="api"}}')
    return format_series(metric or UNNAMED, {key: value for key, value in labels.items() if value})


def _declared_by(comment: str) -> dict[str, bool]:
    """Return whether each metric of a TYPE line's family is a counter."""
    if not comment.startswith("# TYPE "):
        return {}
    from prometheus_client.parser import text_fd_to_metric_families

    try:
        [family] = text_fd_to_metric_families(io.StringIO(comment))
    except ValueError:  # An odd TYPE line leaves the decision to the name and the values.
        return {}
    if family.type == "gauge":
        return {family.name: False}
    counters = {family.name + ending: True for ending in _COUNTER_ENDINGS.get(family.type, ())}
    # The library takes _total off a counter's name, and a gauge may have the name that is left.
    if family.type == "counter" and re.search(r'_total"?\s+counter$', comment):
        del counters[family.name]
    return counters
