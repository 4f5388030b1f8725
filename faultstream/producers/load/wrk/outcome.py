"""What came of one run of wrk, wherever it ran: a report, or trouble."""

import logging
import re
import signal
from dataclasses import dataclass

from faultstream.errors import InputError
from faultstream.producers.load.series import Wait
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.report import WrkReport, parse_reports

_UNREACHABLE = re.compile(r"^unable to (?:connect to|resolve) \S+ (.*)", re.MULTILINE)
_TALLY = re.compile(r"^faultstream: sent (\d+) in ([\d.]+) s, latencies((?: \d+:\d+)*)$", re.MULTILINE)
_FORK_HEADING = re.compile(r"Thread Stats +Avg +Stdev +99%")
_CONNECT_S = 2
"""After so long, wrk_slice.lua has SIGALRM end a wrk that is still connecting."""
# As Python and a shell say it.
_ALARMED = (-signal.SIGALRM, 128 + signal.SIGALRM)

log = logging.getLogger(__name__)


class UnreachableError(Exception):
    """wrk could not open a connection to the target."""

    def __init__(self, cause: str, waited_s: float = 0) -> None:
        super().__init__(cause)
        self.waited_s = waited_s


@dataclass(frozen=True, kw_only=True)
class ScriptCounts:
    """What wrk_slice.lua counted."""

    sent: int
    sending_s: float
    """From the first request to the last."""
    latencies: list[Wait]


@dataclass(frozen=True, kw_only=True)
class SliceReport:
    printed: WrkReport
    tally: ScriptCounts | None
    """None if the program did not run the script's hooks, and so sent for all of its time."""
    is_fork: bool
    """Whether DeathStarBench's fork of wrk2 wrote it."""


def read_outcome(command: WrkCommand, status: int, output: str, complaints: str) -> SliceReport:
    """Raises `UnreachableError` for the target's failures, and `InputError` for wrk's and the script's."""
    output = output.replace("reconnect_socket\n", "")  # The fork prints this at every reconnect.
    if "Requests/sec:" in output:
        printed = parse_reports(output, f"the output of {command.program}")[0]
        return SliceReport(printed=printed, tally=_tally(output), is_fork=bool(_FORK_HEADING.search(output)))
    if status in _ALARMED:
        raise UnreachableError("it accepts no connection", waited_s=_CONNECT_S)
    if unreachable := _UNREACHABLE.search(complaints):
        raise UnreachableError(unreachable[1])
    cause = command.secrets.hide(complaints).strip().partition("\n")[0] or "it ended without a report"
    raise InputError(f"{command.script or command.target}: {command.program} could not run it: {cause}")


def _tally(output: str) -> ScriptCounts | None:
    if not (found := _TALLY.search(output)):
        return None
    groups = (group.split(":") for group in found[3].split())
    latencies = [Wait(int(us) / 1000, int(count)) for count, us in groups]
    return ScriptCounts(sent=int(found[1]), sending_s=float(found[2]), latencies=latencies)


class TroubleLog:
    """Logs each change, not each slice."""

    def __init__(self, command: WrkCommand) -> None:
        self._command = command
        self._trouble: str | None = None

    def note(self, trouble: str | None) -> None:
        if trouble != self._trouble:
            if trouble:
                log.warning("%s; still trying", trouble)
            else:
                log.info("%s: the load is running again", self._command.target)
        self._trouble = trouble
