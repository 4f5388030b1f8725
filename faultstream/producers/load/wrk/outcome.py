"""Interprets the output of one slice (a short run of wrk), and counts the requests that its report omits."""

import logging
import re
import signal
from dataclasses import dataclass
from itertools import pairwise

from faultstream.errors import InputError
from faultstream.producers.load.series import LoadTotals, Wait
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.report import WrkReport, parse_reports
from faultstream.producers.load.wrk.slices import Slice

_UNREACHABLE = re.compile(r"^unable to (?:connect to|resolve) \S+ (.*)", re.MULTILINE)
_LUA_COUNTS = re.compile(r"^faultstream: sent (\d+) in ([\d.]+) s, latencies((?: \d+:\d+)*)$", re.MULTILINE)
_FORK_HEADING = re.compile(r"Thread Stats +Avg +Stdev +99%")
_CONNECT_S = 2
"""After this long, slice.lua's SIGALRM ends a wrk that is still connecting."""
# The exit status after SIGALRM, as Python and as a shell report it.
_SIGALRM_STATUSES = (-signal.SIGALRM, 128 + signal.SIGALRM)
_LATE_S = 0.25
"""How much longer than planned a slice may take to send its requests."""

log = logging.getLogger(__name__)


class UnreachableError(Exception):
    """wrk could not open a connection to the target."""

    def __init__(self, cause: str, waited_s: float = 0) -> None:
        super().__init__(cause)
        self.waited_s = waited_s


@dataclass(frozen=True)
class SliceReport:
    """All that one run of wrk printed. The counts are slice.lua's, or else estimated from wrk's report."""

    printed: WrkReport
    sent: int
    latencies: list[Wait]
    sending_s: float | None
    """The time from first request to last. None if slice.lua's hooks did not run and wrk sent throughout."""
    is_fork: bool
    """Whether DeathStarBench's fork of wrk2 wrote it."""


def read_outcome(command: WrkCommand, status: int, output: str, errors: str) -> SliceReport:
    """Raises `UnreachableError` for the target's failures, and `InputError` for wrk's and the script's."""
    output = output.replace("reconnect_socket\n", "")  # The fork prints this at every reconnect.
    if "Requests/sec:" in output:
        return _slice_report(parse_reports(output, f"the output of {command.program}")[0], output)
    if status in _SIGALRM_STATUSES:
        raise UnreachableError("it accepts no connection", waited_s=_CONNECT_S)
    if unreachable := _UNREACHABLE.search(errors):
        raise UnreachableError(unreachable[1])
    cause = command.secrets.hide(errors).strip().partition("\n")[0] or "it ended without a report"
    raise InputError(f"{command.script or command.target}: {command.program} could not run it: {cause}")


def _slice_report(printed: WrkReport, output: str) -> SliceReport:
    is_fork = bool(_FORK_HEADING.search(output))
    if tally := _LUA_COUNTS.search(output):
        groups = (group.split(":") for group in tally[3].split())
        latencies = [Wait(int(us) / 1000, int(count)) for count, us in groups]
        return SliceReport(printed, int(tally[1]), latencies, float(tally[2]), is_fork)
    points = printed.latency_ms.quantiles()
    latencies = [Wait(points[q], (q - below) * printed.requests) for below, q in pairwise([0, *points])]
    return SliceReport(printed, printed.requests + printed.socket_errors, latencies, None, is_fork)


@dataclass
class SliceBuilder:
    """Builds a `Slice` from each run of wrk, and logs when the load fails, recovers or misses its rate."""

    command: WrkCommand
    _first_wait_s: float = 0
    """DeathStarBench's fork waits one interval before a connection's first request."""
    _keeps_rate: bool = True
    _problem: str | None = None
    _unreachable_at: int = 0

    def note_problem(self, problem: str | None) -> None:
        """Log a problem when it appears or goes away, and not again for every slice."""
        if problem != self._problem:
            if problem:
                log.warning("%s; still trying", problem)
            else:
                log.info("%s: the load is running again", self.command.target)
        self._problem = problem

    def unreachable(self, start: int, end: int, error: UnreachableError) -> Slice:
        """Return a slice in which every request that was due went unanswered."""
        command = self.command
        self.note_problem(f"{command.target}: cannot be reached: {error}")
        self._unreachable_at = start
        due = command.rate * (end - start) if command.rate else command.open_connections
        waits = [Wait(1000 * error.waited_s, due, cut_off=True)] if error.waited_s else []
        return self._slice(start, end, LoadTotals(duration_s=end - start, unanswered=due), waits)

    def reported(self, start: int, end: int, report: SliceReport) -> Slice:
        """Return a slice in which the requests that were due and are not in the report went unanswered."""
        command, printed = self.command, report.printed
        if start >= self._unreachable_at:  # A slice from before an outage may end after the outage began.
            self.note_problem(None)
        if report.is_fork and command.rate:
            self._first_wait_s = command.open_connections / command.rate
        duration_s = max(end - start, printed.duration_s) if report.sending_s is None else end - start
        due = self._due(report, duration_s)
        self._note_rate(report, duration_s)

        too_slow = sum(wait.requests for wait in report.latencies if wait.ms > 1000 * command.timeout_s)
        responses = max(0, printed.requests - too_slow)
        load = LoadTotals(
            duration_s=duration_s,
            responses=responses,
            error_responses=min(printed.non_2xx, responses),
            unanswered=max(0, due - responses),
        )
        # A request that was neither answered nor reset waited at least from the slice's end to wrk's exit.
        failed = printed.socket_errors - printed.socket_errors_by_kind.timeout
        waited_s = max(0, printed.duration_s - duration_s - self._first_wait_s)
        cut_off = Wait(1000 * waited_s, max(0, due - printed.requests - failed), cut_off=True)
        return self._slice(start, end, load, [*report.latencies, cut_off])

    def _due(self, report: SliceReport, duration_s: float) -> float:
        if rate := self.command.rate:
            return round(rate * duration_s)
        return report.sent if report.printed.requests else max(report.sent, self.command.open_connections)

    def _note_rate(self, report: SliceReport, duration_s: float) -> None:
        command = self.command
        if not command.rate or report.sending_s is None:
            return
        planned_s = duration_s + command.connecting_s + _LATE_S
        keeps_rate = report.sent >= command.rate * duration_s and report.sending_s <= planned_s
        if self._keeps_rate and not keeps_rate:
            log.warning(
                "%s: the load missed its rate of %d requests a second: on %d connections, a slice sent %.0f "
                "a second. Requests that are sent late count as slow, and those never sent as errors",
                *(command.target, command.rate, command.open_connections),
                report.sent / max(duration_s, report.sending_s),
            )
        self._keeps_rate = keeps_rate

    def _slice(self, start: int, end: int, load: LoadTotals, waits: list[Wait]) -> Slice:
        shift_s = round(self._first_wait_s)
        return Slice(start + shift_s, end + shift_s, load, waits)
