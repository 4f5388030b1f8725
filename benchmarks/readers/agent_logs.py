"""The log of an agent's calls."""

from pathlib import Path

import msgspec

from faultstream.agent.config import Config
from faultstream.agent.records import CallRecord, EndRecord, Record, StartRecord

_START = 1_700_000_000


def _call(number: int) -> CallRecord:
    return CallRecord(
        run_id="run",
        ts=_START + number / 10,
        call=number,
        service=f"tool-{number % 5}",
        method="GET",
        path=f"/items/{number}",
        resource=f"/items/{number}",
        kind="read",
        request_hash=f"{number:016x}",
        forwarded=True,
        upstream_status=200,
        status=200,
        latency_s=0.02,
    )


def _log(folder: Path, scale: int) -> Path:
    calls = 20_000 * scale
    records: list[Record] = [
        StartRecord(run_id="run", ts=_START, config=Config()),
        *map(_call, range(1, calls + 1)),
        EndRecord(run_id="run", ts=_START + calls, calls=calls, never_applied=()),
    ]
    (folder / "faults.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    return folder / "faults.jsonl"


FORMATS = {"An agent's log": _log}
