"""Parses the reports that wrk, wrk2 and DeathStarBench's fork of wrk2 print when they end.

Every pattern is searched for and anchored at the end of its line. Whatever a log puts in front of a
line (a timestamp, a container's name, indentation, `^C`) therefore needs no rule of its own.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field, structs

from faultstream.errors import InputError

_MS_PER_UNIT = {"us": 0.001, "ms": 1.0, "s": 1000.0, "m": 60_000.0, "h": 3_600_000.0}
_PERCENTILES = {50: "p50", 75: "p75", 90: "p90", 99: "p99", 99.9: "p99_9", 99.99: "p99_99", 99.999: "p99_999"}

_COUNT = r"\d{1,20}"
_NUMBER = rf"{_COUNT}(?:\.\d+)?"
_NUMBER_OR_NAN = rf"(?:{_NUMBER}|-?nan|-?inf)"
_UNIT = "(?:us|ms|s|m|h)"
# wrk cuts a figure to the width of its column, which is 6 or more. An overlong one loses its unit first.
_CUT_TIME = r"(?=[\d.]{6})\d{3,20}(?:\.\d{0,2})?"
_TIME = f"(?:{_NUMBER_OR_NAN}{_UNIT}|{_CUT_TIME})"

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\ufeff\u200b]")
_FAILED_START = re.compile(
    r"(?:unable to (?:connect to|resolve) \S+:\w+ |unable to (?:create thread \d|initialize SSL)"
    r"|Throughput MUST be specified|number of connections must be >= threads).*"
)
_USAGE = re.compile(r"Usage: wrk2? <options>")
_RUNNING = re.compile(r"Running \S+ test @ (\S+)$")
_BANNER = re.compile(r"Test Results @ (\S+)$")
_HEADING = re.compile(r"Thread Stats Avg Stdev (Max|99%)")
_STATS = re.compile(rf"Latency ({_TIME}) ?({_TIME}) ?({_TIME}) ?{_NUMBER_OR_NAN}%$")
_PERCENTILE = re.compile(rf"(?<![\d.])({_NUMBER})% ?({_TIME})$")
_MEAN = re.compile(rf"#\[Mean = ({_NUMBER_OR_NAN}), StdDeviation = ({_NUMBER_OR_NAN})\]$")
_MAX = re.compile(rf"#\[Max = ({_NUMBER_OR_NAN}), Total count = \d+\]$")
_TOTAL = re.compile(rf"(?<![\d.,])({_COUNT}) requests in ({_NUMBER}{_UNIT}), \S+ read$")
_SOCKET = re.compile(rf"connect ({_COUNT}), read ({_COUNT}), write ({_COUNT}), timeout ({_COUNT})$")
_NON_2XX = re.compile(rf"responses: ({_COUNT})$")
# wrk always prints two decimals, so fewer mean that the number was cut.
_RATE = re.compile(rf"Requests/sec: ?({_COUNT}\.\d\d+)$")


class LatencyPercentiles(Struct, frozen=True, kw_only=True):
    """Latencies in milliseconds. A field is None where wrk printed no unit or no figure, or timed nothing."""

    p50: float | None = None
    p75: float | None = None
    p90: float | None = None
    p99: float | None = None
    p99_9: float | None = field(default=None, name="p99.9")
    p99_99: float | None = field(default=None, name="p99.99")
    p99_999: float | None = field(default=None, name="p99.999")
    mean: float | None = None
    stdev: float | None = None
    max: float | None = None

    def quantiles(self) -> dict[float, float]:
        """The known points of the distribution, in order, from quantile to milliseconds."""
        points = {percent / 100: getattr(self, name) for percent, name in _PERCENTILES.items()}
        return {quantile: ms for quantile, ms in (points | {1.0: self.max}).items() if ms}


class SocketErrors(Struct, frozen=True):
    """The counts on wrk's "Socket errors" line."""

    connect: int = 0
    read: int = 0
    write: int = 0
    timeout: int = 0


class WrkReport(Struct, frozen=True, kw_only=True):
    """The figures of one run of wrk."""

    url: str | None
    """The target, without a user name or password."""
    requests: int
    """Responses received, whatever their status."""
    duration_s: float
    requests_per_s: float
    non_2xx: int
    """Responses with a status of 400 or more, which is what wrk counts under that name."""
    socket_errors: int
    socket_errors_by_kind: SocketErrors
    latency_ms: LatencyPercentiles


class _Line(NamedTuple):
    origin: str
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.origin}: line {self.number}: {cause}")

    def read(self, pattern: re.Pattern[str], what: str) -> tuple[str, ...]:
        if match := pattern.search(self.text):
            return match.groups()
        raise self.error(f"{self.text[-80:]!r} is not {what} as wrk prints it; the line is cut or changed")


def looks_like_wrk(text: str) -> bool:
    """Whether wrk wrote some of the text, even if only to say that it could not start."""
    marks = (_RUNNING, _HEADING, _TOTAL, _USAGE, _FAILED_START)
    return any(mark.search(line.text) for line in _lines(text, "") for mark in marks)


def parse_reports(text: str, origin: str) -> list[WrkReport]:
    """Read every report in a log, and pass over the text around them.

    >>> (report,) = parse_reports('''
    ... Running 2s test @ http://shop/
    ...   Thread Stats   Avg      Stdev     Max   +/- Stdev
    ...     Latency   850.00us   90.00us   1.20s    70.00%
    ...   500 requests in 2.00s, 1.00MB read
    ... Requests/sec:    250.00
    ... ''', "wrk.log")
    >>> report.requests, report.latency_ms.max, report.latency_ms.p99
    (500, 1200.0, None)
    """
    lines = list(_lines(text, origin))
    if reports := [_report(url, body) for url, body in _split(lines)]:
        return reports
    for line in lines:
        if failure := _FAILED_START.search(line.text):
            raise line.error(f"wrk did not start: {failure[0]}")
        if _USAGE.search(line.text):
            raise line.error("wrk printed its usage and no report; check the arguments that it was given")
    if not lines:
        raise InputError(f"{origin}: is empty; it should hold what wrk printed")
    raise lines[0].error('no wrk report starts here or below; one starts with "Running 30s test @ URL"')


def _lines(text: str, origin: str) -> Iterator[_Line]:
    for number, line in enumerate(re.split(r"\r\n?|\n", _ESCAPES.sub("", text)), start=1):
        if words := line.split():
            yield _Line(origin, number, " ".join(words))


def _split(lines: list[_Line]) -> Iterator[tuple[str | None, list[_Line]]]:
    """Yield each report's URL, and its lines from the heading to the rate."""
    # DeathStarBench's fork announces all its URLs first, and names each again above its results.
    announced: list[tuple[str, _Line]] = []
    url = None
    body: list[_Line] = []
    for line in lines:
        if body:
            if _RUNNING.search(line.text) or _HEADING.search(line.text):
                raise _cut_off(body[0], line)
            body.append(line)
            if "Requests/sec:" in line.text:
                yield url and re.sub(r"(?<=://)[^/]*@", "", url), body
                url, body = None, []
        elif running := _RUNNING.search(line.text):
            url = running[1]
            announced.append((url, line))
        elif banner := _BANNER.search(line.text):
            url = banner[1]
        elif _HEADING.search(line.text):
            body = [line]
            if starts := [start for start in announced if start[0] == url]:
                announced.remove(starts[-1])
        elif _TOTAL.search(line.text):
            raise line.error('the report that ends here has lost its start, the "Thread Stats" heading')
    if body:
        raise _cut_off(body[0], lines[-1])
    if announced:
        raise announced[0][1].error("the run that starts here has no report; the log is cut off or wrk died")


def _cut_off(first: _Line, last: _Line) -> InputError:
    return last.error(f'the report from line {first.number} is cut off before its "Requests/sec" line')


def _report(url: str | None, body: list[_Line]) -> WrkReport:
    def find(mark: str) -> _Line | None:
        return next((line for line in body if mark in line.text), None)

    total, sockets, statuses = find(" requests in "), find("Socket errors"), find("Non-2xx")
    if total is None:
        raise body[-1].error('the report that ends here has no "N requests in" line')
    requests, duration = total.read(_TOTAL, "the request count")
    errors = SocketErrors(*map(int, sockets.read(_SOCKET, "the socket errors") if sockets else ()))
    return WrkReport(
        url=url,
        requests=int(requests),
        duration_s=round((_milliseconds(duration) or 0) / 1000, 6),
        requests_per_s=float(body[-1].read(_RATE, "the request rate")[0]),
        non_2xx=int(statuses.read(_NON_2XX, "the count of error responses")[0]) if statuses else 0,
        socket_errors=sum(structs.astuple(errors)),
        socket_errors_by_kind=errors,
        latency_ms=_latency(body),
    )


def _latency(body: list[_Line]) -> LatencyPercentiles:
    """Read the latencies. Where a figure is printed twice the later wins, because it has more digits."""
    heading, row, *rest = body
    third = "max" if heading.read(_HEADING, "the heading") == ("Max",) else "p99"
    times = dict(zip(("mean", "stdev", third), row.read(_STATS, "the latency row"), strict=True))
    for line in _corrected_histogram(rest):
        if "%" in line.text:
            percent, time = line.read(_PERCENTILE, "a percentile")
            if name := (_PERCENTILES | {100: "max"}).get(float(percent)):
                times[name] = time
        elif mean := _MEAN.search(line.text):
            times |= {"mean": f"{mean[1]}ms", "stdev": f"{mean[2]}ms"}
        elif highest := _MAX.search(line.text):
            times["max"] = f"{highest[1]}ms"
    values = {name: _milliseconds(time) for name, time in times.items()}
    # When no response was timed wrk prints zeros, which would look like a very fast target.
    was_timed = values["mean"] or re.fullmatch(_CUT_TIME, times["mean"])
    return LatencyPercentiles(**values) if was_timed else LatencyPercentiles()


def _corrected_histogram(lines: list[_Line]) -> Iterator[_Line]:
    """Yield the first histogram's lines. A second is not corrected for late sends, even if unlabelled."""
    headings = 0
    for line in lines:
        if "Uncorrected" in line.text or _TOTAL.search(line.text):
            return
        if "Latency Distribution" in line.text:
            headings += 1
        elif headings == 1:
            yield line


def _milliseconds(time: str) -> float | None:
    match = re.fullmatch(rf"({_NUMBER})({_UNIT})", time)
    return round(float(match[1]) * _MS_PER_UNIT[match[2]], 6) if match else None
