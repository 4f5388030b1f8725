"""The processes of a trial: the broker, workers and the peer, and what each has used."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from faultstream.streams.kafka.broker import Broker

ROOT = Path(__file__).resolve().parents[2]

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_START_TIMEOUT_S = 120


@dataclass(frozen=True)
class Child:
    process: psutil.Popen
    log: Path

    def cpu_s(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Wait for a call to stop raising OSError."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                ready()
                return
            time.sleep(0.2)
        raise RuntimeError("a process did not start")


@dataclass(frozen=True)
class Worker(Child):
    port: int

    def get(self, path: str) -> str:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as reply:
            return str(reply.read().decode())

    def assignments(self) -> int:
        """How often the group has shared its partitions out since this worker started."""
        return self.log.read_text().count("assigned the partitions")


@contextlib.contextmanager
def running(command: Sequence[str | Path], core: int | None = None, **env: str) -> Iterator[Child]:
    """Run a program for the length of a block, and show the end of its log if the block fails."""
    with tempfile.NamedTemporaryFile() as log:
        process = psutil.Popen(command, cwd=ROOT, env=os.environ | _ONE_THREAD | env, stdout=log, stderr=log)
        try:
            if core is not None:
                cores = sorted(os.sched_getaffinity(0), reverse=True)
                process.cpu_affinity([cores[core % len(cores)]])
            yield Child(process, Path(log.name))
        except Exception as error:
            error.add_note(f"{' '.join(map(str, command))} said:\n{Path(log.name).read_text()[-2000:]}")
            raise
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


@contextlib.contextmanager
def kafka() -> Iterator[str]:
    """Run a broker with no data, and yield its address."""
    script, port = ROOT / "deploy/kafka/kafka.sh", _free_port()
    subprocess.run([script, "--fetch"], check=True)
    with (
        tempfile.TemporaryDirectory() as data,
        running([script, str(port), data], CONTROLLER_PORT=str(_free_port())) as broker,
    ):
        broker.wait_until(lambda: socket.create_connection(("127.0.0.1", port), timeout=1).close())
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def worker(broker: Broker, core: int | None = 0) -> Iterator[Worker]:
    """Run `faultstream worker` on one core or on all, and yield it once it has joined its group."""
    port = _free_port()
    command = [sys.executable, "-m", "faultstream", "worker", "--listen", f"127.0.0.1:{port}"]
    with running([*command, "--kafka", broker.address, "--topic-prefix", broker.prefix], core) as child:
        started = Worker(child.process, child.log, port)
        started.wait_until(lambda: started.get("/healthz"))
        yield started


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
