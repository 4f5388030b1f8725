"""Reading the output of one run of wrk, and accounting for the due requests that its report leaves out."""

import logging
import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass

from faultstream.errors import InputError
from faultstream.producers.load.series import LoadTotals, Wait
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.report import WrkReport, parse_reports
from faultstream.producers.load.wrk.slices import Slice

_UNREACHABLE = re.compile(r"^unable to (?:connect to|resolve) \S+ (.*)", re.MULTILINE)
_TALLY = re.compile(r"^faultstream: sent (\d+) in ([\d.]+) s, latencies((?: \d+:\d+)*)$", re.MULTILINE)
_FORK_HEADING = re.compile(r"Thread Stats +Avg +Stdev +99%")
_CONNECT_S = 2
"""After this long, slice.lua's SIGALRM ends a wrk that is still connecting."""
# The exit status after SIGALRM, as Python and as a shell report it.
_ALARMED = (-signal.SIGALRM, 128 + signal.SIGALRM)
_LATE_S = 0.25
"""How much longer than planned a slice may take to send its requests."""

log = logging.getLogger(__name__)


class UnreachableError(Exception):
    """wrk could not open a connection to the target."""

    def __init__(self, cause: str, waited_s: float = 0) -> None:
        super().__init__(cause)
        self.waited_s = waited_s


@dataclass(frozen=True, kw_only=True)
class ScriptCounts:
    """What slice.lua counted."""

    sent: int
    sending_s: float
    """The time from the first request to the last."""
    latencies: list[Wait]


@dataclass(frozen=True, kw_only=True)
class SliceReport:
    """All that one run of wrk printed: its own report, and the counts of slice.lua."""

    printed: WrkReport
    tally: ScriptCounts | None
    """None if the program did not run the script's hooks, and so sent for all of its time."""
    is_fork: bool
    """Whether DeathStarBench's fork of wrk2 wrote it."""


def read_outcome(command: WrkCommand, status: int, output: str, errors: str) -> SliceReport:
    """Raises `UnreachableError` for the target's failures, and `InputError` for wrk's and the script's."""
    output = output.replace("reconnect_socket\n", "")  # The fork prints this at every reconnect.
    if "Requests/sec:" in output:
        printed = parse_reports(output, f"the output of {command.program}")[0]
        return SliceReport(printed=printed, tally=_tally(output), is_fork=bool(_FORK_HEADING.search(output)))
    if status in _ALARMED:
        raise UnreachableError("it accepts no connection", waited_s=_CONNECT_S)
    if unreachable := _UNREACHABLE.search(errors):
        raise UnreachableError(unreachable[1])
    cause = command.secrets.hide(errors).strip().partition("\n")[0] or "it ended without a report"
    raise InputError(f"{command.script or command.target}: {command.program} could not run it: {cause}")


def _tally(output: str) -> ScriptCounts | None:
    if not (found := _TALLY.search(output)):
        return None
    groups = (group.split(":") for group in found[3].split())
    latencies = [Wait(int(us) / 1000, int(count)) for count, us in groups]
    return ScriptCounts(sent=int(found[1]), sending_s=float(found[2]), latencies=latencies)


class ProblemLog:
    """Logs a problem when it appears or goes away, and not again for every slice."""

    def __init__(self, command: WrkCommand) -> None:
        self._command = command
        self._problem: str | None = None

    def note(self, problem: str | None) -> None:
        if problem != self._problem:
            if problem:
                log.warning("%s; still trying", problem)
            else:
                log.info("%s: the load is running again", self._command.target)
        self._problem = problem


class SliceBuilder:
    """Turns one load's reports into slices, and warns when the load misses its rate."""

    def __init__(self, command: WrkCommand) -> None:
        self._command = command
        self._first_wait_s = 0.0
        """DeathStarBench's fork waits one interval before a connection's first request."""
        self._keeps_rate = True

    def unreachable(self, start: int, end: int, waited_s: float) -> Slice:
        """Return a slice in which every request that was due went unanswered."""
        command = self._command
        due = command.rate * (end - start) if command.rate else command.open_connections
        waits = [Wait(1000 * waited_s, due, cut_off=True)] if waited_s else []
        return self._slice(start, end, LoadTotals(duration_s=end - start, unanswered=due), waits)

    def reported(self, start: int, end: int, report: SliceReport) -> Slice:
        """Return a slice in which the requests that were due and are not in the report went unanswered."""
        command, printed, tally = self._command, report.printed, report.tally
        if report.is_fork and command.rate:
            self._first_wait_s = command.open_connections / command.rate
        duration_s = end - start if tally else max(end - start, printed.duration_s)
        due = self._due(report, duration_s)
        self._note_rate(report, duration_s)

        answers = tally.latencies if tally else list(_printed_latencies(printed))
        too_slow = sum(wait.requests for wait in answers if wait.ms > 1000 * command.timeout_s)
        responses = max(0, printed.requests - too_slow)
        load = LoadTotals(
            duration_s=duration_s,
            responses=responses,
            error_responses=min(printed.non_2xx, responses),
            unanswered=max(0, due - responses),
        )
        # A request that was neither answered nor reset waited at least from the slice's end until wrk's.
        failed = printed.socket_errors - printed.socket_errors_by_kind.timeout
        waited_s = max(0, printed.duration_s - duration_s - self._first_wait_s)
        cut_off = Wait(1000 * waited_s, max(0, due - printed.requests - failed), cut_off=True)
        return self._slice(start, end, load, [*answers, cut_off])

    def _due(self, report: SliceReport, duration_s: float) -> float:
        if rate := self._command.rate:
            return round(rate * duration_s)
        printed = report.printed
        sent = report.tally.sent if report.tally else printed.requests + printed.socket_errors
        return sent if printed.requests else max(sent, self._command.open_connections)

    def _note_rate(self, report: SliceReport, duration_s: float) -> None:
        command, tally = self._command, report.tally
        if not (command.rate and tally):
            return
        planned_s = duration_s + command.connecting_s + _LATE_S
        keeps_rate = tally.sent >= command.rate * duration_s and tally.sending_s <= planned_s
        if self._keeps_rate and not keeps_rate:
            log.warning(
                "%s: the load missed its rate of %d requests a second: on %d connections, a slice sent %.0f "
                "a second. Requests that are sent late count as slow, and those never sent as errors",
                *(command.target, command.rate, command.open_connections),
                tally.sent / max(duration_s, tally.sending_s),
            )
        self._keeps_rate = keeps_rate

    def _slice(self, start: int, end: int, load: LoadTotals, waits: list[Wait]) -> Slice:
        shift_s = round(self._first_wait_s)
        return Slice(start + shift_s, end + shift_s, load, waits)


def _printed_latencies(report: WrkReport) -> Iterator[Wait]:
    below = 0.0
    for quantile, ms in report.latency_ms.quantiles().items():
        yield Wait(ms, (quantile - below) * report.requests)
        below = quantile
