"""Live runs on the sandbox, for measuring detectors: every local fault kind, and controls without one."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from faultstream.sandbox import SERVICES

FAULTS: list[dict[str, Any]] = [
    {"kind": "kill", "duration": "4s"},
    {"kind": "pause"},
    {"kind": "cpu"},
    {"kind": "memory", "size_mb": 128},
    {"kind": "latency", "delay": "50ms", "jitter": "10ms"},
    {"kind": "loss", "percent": 25},
    {"kind": "partition"},
    {"kind": "http-error", "percent": 25},
]
FAULT_RUNS = 40
CONTROL_RUNS = 20
_PHASES = {"warmup": "4s", "baseline": "30s", "fault": "8s", "recovery": "8s"}


def record(folder: Path, at_once: int) -> None:
    """Make the runs that the folder lacks. A kind meets five services, and a service six kinds or more."""
    experiments: dict[str, list[dict[str, Any]]] = {
        f"control-{number:02d}": [] for number in range(CONTROL_RUNS)
    }
    for number in range(FAULT_RUNS):
        turn, kind = divmod(number, len(FAULTS))
        fault = FAULTS[kind] | {"target": SERVICES[(kind + turn) % len(SERVICES)]}
        experiments[f"{number:02d}-{fault['kind']}-{fault['target']}"] = [fault]
    folder.mkdir(parents=True, exist_ok=True)

    def run(name: str) -> None:
        path = folder / f"{name}.yaml"
        setting = {"target": "sandbox", "load": {"timeout": "2s"}, "phases": _PHASES}
        path.write_text(yaml.safe_dump(setting | {"faults": experiments[name]}))
        command = [sys.executable, "-m", "faultstream", "run", str(path), "--out", str(folder / name)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(f"{name}: {(done.stdout or done.stderr).splitlines()[0]}", file=sys.stderr)

    with ThreadPoolExecutor(at_once) as pool:
        list(
            pool.map(
                run, sorted(name for name in experiments if not (folder / name / "report.html").exists())
            )
        )


def finished(folder: Path) -> list[Path]:
    """Return the folder's runs by name, without those that are under way or were cut off."""
    return sorted(report.parent for report in folder.glob("*/report.html"))


def is_control(name: str) -> bool:
    return name.startswith("control-")


def is_for_tuning(name: str) -> bool:
    """Split the runs in two like a chessboard, so that both halves have every kind of fault."""
    if is_control(name):
        return int(name.removeprefix("control-")) % 2 == 0
    number = int(name.partition("-")[0])
    return (number // len(FAULTS) + number) % 2 == 0
