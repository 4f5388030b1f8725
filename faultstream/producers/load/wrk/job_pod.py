"""Reading the load Job's pod: why it is not running, and the reports in the log that job.sh prints."""

import contextlib
import re
from dataclasses import dataclass
from typing import NamedTuple

from faultstream.clients.kubernetes.cluster import Cluster, ClusterError, Kind, Resource
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import SliceReport, UnreachableError, read_outcome

_EVENT = Kind("v1", "Event", "events")
# ErrImagePull is not listed, so that one failed pull is tolerated.
_PERMANENT_FAILURES = {"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerError"}
_END = re.compile(r"end (\d+) (\d+) (\d+)")
# The exit status after a timeout, from GNU's timeout(1) and from BusyBox's.
_TIMED_OUT = (124, 143)


class PodProblem(NamedTuple):
    """Why a pod is not running, in the cluster's own words, and whether waiting is pointless."""

    cause: str
    permanent: bool = False


def pod_obstacle(pod: Resource) -> PodProblem | None:
    """Return None if the pod is running or has run to its end."""
    status = pod["status"]
    if status["phase"] in ("Running", "Succeeded"):
        return None
    failed = status["phase"] == "Failed"
    if status.get("reason"):
        return PodProblem(_explain(status), failed)
    for container in status.get("containerStatuses", []):
        for state in container["state"].values():
            if "reason" in state:
                return PodProblem(_explain(state), failed or state["reason"] in _PERMANENT_FAILURES)
    for condition in status.get("conditions", []):
        if condition["status"] == "False" and "reason" in condition:
            return PodProblem(_explain(condition), failed)
    return PodProblem(f"its pod is {status['phase']}", failed)


async def job_obstacle(cluster: Cluster, namespace: str, name: str) -> PodProblem:
    """Say why a Job has no pod. Only an event tells that a quota or a policy refused one."""
    with contextlib.suppress(ClusterError):
        fields = f"involvedObject.name={name},reason=FailedCreate"
        if refusals := await cluster.list(_EVENT, namespace, fields=fields):
            return PodProblem(_explain(refusals[-1]), permanent="forbidden" in refusals[-1]["message"])
    return PodProblem("it has no pod")


def _explain(state: Resource) -> str:
    return ": ".join(" ".join(state[key].split()) for key in ("reason", "message") if state.get(key))


@dataclass(frozen=True)
class Attempt:
    """The exit status and output of one run of wrk, and the span of time that it covers."""

    start: int
    end: int
    status: int
    output: str

    def report(self, command: WrkCommand) -> SliceReport:
        """Parse the output, or raise as `read_outcome` does."""
        if self.status in _TIMED_OUT:
            raise UnreachableError("no answer")
        return read_outcome(command, self.status, self.output, self.output)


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
