"""The log of the Job's pod, as wrk_job.sh prints it."""

import re
from dataclasses import dataclass

from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import SliceReport, UnreachableError, read_outcome

_END = re.compile(r"end (\d+) (\d+) (\d+)")
# As GNU's timeout and BusyBox's say it.
_TIMED_OUT = (124, 143)


@dataclass(frozen=True)
class Attempt:
    """One run of wrk, and the span that it stands for."""

    start: int
    end: int
    status: int
    output: str

    def report(self, command: WrkCommand) -> SliceReport:
        """Raises as `read_outcome` does."""
        if self.status in _TIMED_OUT:
            raise UnreachableError("no answer")
        return read_outcome(command, self.status, self.output, self.output)


class LogReader:
    """Gives each attempt once and whole, however often the log is cut off and read again.

    >>> reader = LogReader()
    >>> log = [" the rest of a report", "end 0 5 0", "begin", " a report", "end 5 10 0"]
    >>> [attempt for line in log + log if (attempt := reader.add(line))]
    [Attempt(start=5, end=10, status=0, output='a report')]
    """

    def __init__(self) -> None:
        self.reached = 0
        """The end of the last attempt."""
        self._lines: list[str] | None = None

    def add(self, line: str) -> Attempt | None:
        if line == "begin":
            self._lines = []
        elif self._lines is not None:
            if line.startswith(" "):
                self._lines.append(line[1:])
            elif match := _END.fullmatch(line):
                start, end, status = map(int, match.groups())
                output, self._lines = "\n".join(self._lines), None
                if start >= self.reached:
                    self.reached = end
                    return Attempt(start, end, status, output)
        return None

    def interrupt(self) -> None:
        """Forget the attempt in progress, because the next line will not be its next."""
        self._lines = None
