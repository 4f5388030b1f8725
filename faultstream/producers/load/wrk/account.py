"""Accounting for every request that was due in a slice, including those that wrk's report leaves out."""

import logging
from collections.abc import Iterator

from faultstream.producers.load.series import LoadTotals, Wait
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import SliceReport
from faultstream.producers.load.wrk.report import WrkReport
from faultstream.producers.load.wrk.slices import Slice

_LATE_S = 0.25
"""How much longer than planned a slice may take to send its requests."""

log = logging.getLogger(__name__)


class Accountant:
    """Turns the outcomes of one load into slices, and says when its rate is missed."""

    def __init__(self, command: WrkCommand) -> None:
        self._command = command
        self._first_wait_s = 0.0
        """DeathStarBench's fork waits one interval before a connection's first request."""
        self._keeps_rate = True

    def unreachable(self, start: int, end: int, waited_s: float) -> Slice:
        command = self._command
        due = command.rate * (end - start) if command.rate else command.open_connections
        waits = [Wait(1000 * waited_s, due, cut_off=True)] if waited_s else []
        return self._slice(start, end, LoadTotals(duration_s=end - start, unanswered=due), waits)

    def reported(self, start: int, end: int, report: SliceReport) -> Slice:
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
        # What was neither answered nor reset was due by the slice's end, and waited until wrk's.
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
