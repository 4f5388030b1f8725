"""Reading the load Job's pod: why it is not running, and the reports in the log that job.sh prints."""

import re
from typing import NamedTuple

from faultstream.clients.kubernetes.cluster import Resource

# ErrImagePull is not listed, so that one failed pull is tolerated.
_PERMANENT_FAILURES = {"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerError"}
_END = re.compile(r"end (\d+) (\d+) (\d+)")


class NoPod(Exception):
    """No pod is running. The message is the cause in the cluster's own words."""

    def __init__(self, cause: str, permanent: bool = False) -> None:
        super().__init__(cause)
        self.permanent = permanent


def newest_running(pods: list[Resource]) -> Resource:
    """Return a Job's current pod if it is running or has run to its end, and otherwise raise `NoPod`."""
    pod = max(pods, key=lambda p: (p["status"]["phase"] != "Failed", p["metadata"]["creationTimestamp"]))
    status = pod["status"]
    if status["phase"] in ("Running", "Succeeded"):
        return pod
    failed = status["phase"] == "Failed"
    if status.get("reason"):
        raise NoPod(explain(status), failed)
    for container in status.get("containerStatuses", []):
        for state in container["state"].values():
            if "reason" in state:
                raise NoPod(explain(state), failed or state["reason"] in _PERMANENT_FAILURES)
    for condition in status.get("conditions", []):
        if condition["status"] == "False" and "reason" in condition:
            raise NoPod(explain(condition), failed)
    raise NoPod(f"its pod is {status['phase']}", failed)


def explain(state: Resource) -> str:
    return ": ".join(" ".join(state[key].split()) for key in ("reason", "message") if state.get(key))


class Attempt(NamedTuple):
    """The exit status and output of one run of wrk, and the span of time that it covers."""

    start: int
    end: int
    status: int
    output: str


class LogReader:
    """Takes a log's lines and returns each attempt once, however often the log is cut off and read again.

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
        """Forget the attempt in progress, because the log was cut off and will be read from elsewhere."""
        self._lines = None
