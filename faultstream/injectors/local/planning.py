"""Turns a fault on a local process into a plan, and refuses one that is impossible or unsafe."""

import asyncio
import os
import secrets
from pathlib import Path
from typing import Any

import psutil

from faultstream.documents import read_text
from faultstream.errors import InputError
from faultstream.injectors import faults
from faultstream.injectors.base import Process
from faultstream.injectors.local import plans
from faultstream.injectors.local.headroom import spare_mb
from faultstream.injectors.local.tree import Pinning, Tree, identify, identify_all, is_alive, is_stopped

ProcessFault = faults.Kill | faults.Pause | faults.Cpu | faults.Memory
TrafficFault = faults.Latency | faults.Loss | faults.Partition | faults.HttpError

_CONNECT_TIMEOUT_S = 5.0
_MAX_PID = 2**31 - 1


async def make_plan(fault: faults.Fault, entry: Process, control: str | None) -> plans.Plan:
    """Check and plan a fault without applying it. `control` is the proxies' socket, if they are running."""
    where = f"target.processes.{fault.target}"
    mark = f"faultstream-{secrets.token_hex(8)}"
    if isinstance(fault, ProcessFault):
        try:
            return _process_plan(fault, _find_process(entry, where), where, mark)
        except (psutil.Error, OSError) as error:
            raise InputError(f"{where}: the process cannot be examined: {error}") from error
    if not isinstance(fault, TrafficFault):
        raise InputError(
            f"{fault.kind} on {fault.target}: a local process cannot take this fault; "
            "use another kind, or the chaos-mesh or litmus injector"
        )
    if (proxy := entry.proxy) is None or control is None:
        raise InputError(
            f"{where}: {fault.kind} needs a proxy in front of the process; "
            "add proxy: {listen: PORT, upstream: PORT}, and send its callers to the first"
        )
    await _check_serving(proxy.upstream, where)
    return plans.ProxyPlan(
        mark=mark, duration_s=fault.duration_s, control=control, listen=proxy.listen, effect=_effect(fault)
    )


def _process_plan(fault: ProcessFault, process: psutil.Process, where: str, mark: str) -> plans.Plan:
    identity, group = identify(process), _joinable_group(process)
    # A memory fault does not touch the descendants, so it needs no right to signal them.
    descendants = [] if isinstance(fault, faults.Memory) else _find_descendants(process, where)
    stopped = identify_all(filter(is_stopped, [process, *descendants]))
    shared: dict[str, Any] = {"mark": mark, "duration_s": fault.duration_s, "process": identity}
    shared["descendants"] = identify_all(descendants)
    match fault:
        case faults.Kill():
            return plans.KillPlan(**shared, stopped=stopped)
        case faults.Pause():
            if process.status() == psutil.STATUS_STOPPED:
                raise InputError(
                    f"{where}: process {process.pid} is stopped already; "
                    f"run faultstream cleanup, or kill -CONT {process.pid}"
                )
            return plans.PausePlan(**shared, stopped=stopped)
        case faults.Cpu():
            pinning = Pinning.plan(process)
            return plans.CpuPlan(
                **shared, group=group, workers=fault.workers, percent=fault.percent, pinning=pinning
            )
        case faults.Memory():
            if fault.size_mb > (spare := spare_mb()):
                raise InputError(
                    f"memory on {fault.target}: size_mb: {fault.size_mb} is more than "
                    f"this machine can safely spare; ask for {spare} at most"
                )
            return plans.MemoryPlan(**shared, group=group, size_mb=fault.size_mb)


def _effect(fault: TrafficFault) -> plans.Effect:
    match fault:
        case faults.Latency():
            if not (fault.delay or fault.jitter):
                raise InputError(f"latency on {fault.target}: delays nothing; give it a delay or a jitter")
            return plans.ProxyDelay(float(fault.delay), float(fault.jitter), fault.correlation)
        case faults.Loss():
            return plans.ProxyReset(fault.percent, fault.correlation)
        case faults.Partition():
            return plans.BlackHole()
        case faults.HttpError():
            if fault.abort:
                return plans.ProxyReset(fault.percent, 0)
            return plans.ProxyErrorReply(fault.percent, fault.status)


async def _check_serving(port: int, where: str) -> None:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError as error:
        raise InputError(
            f"{where}.proxy.upstream: nothing answers on 127.0.0.1:{port}; "
            "start the process, or correct the port"
        ) from error
    writer.close()


def _find_process(entry: Process, where: str) -> psutil.Process:
    pid = _pid(entry, where)
    if pid == os.getpid() or pid in (parent.pid for parent in psutil.Process().parents()):
        raise InputError(f"{where}: process {pid} is faultstream itself or one that started it; name another")
    try:
        process = psutil.Process(pid)
        if not is_alive(process):
            raise psutil.NoSuchProcess(pid)
        os.kill(pid, 0)
    except (psutil.NoSuchProcess, ProcessLookupError):
        raise InputError(f"{where}: process {pid} is not running; start it, or correct its id") from None
    except (psutil.AccessDenied, PermissionError):
        raise InputError(f"{where}: may not signal process {pid}; run as the user who owns it") from None
    return process


def _find_descendants(process: psutil.Process, where: str) -> list[psutil.Process]:
    descendants = Tree([process]).members()[1:]
    for descendant in descendants:
        try:
            os.kill(descendant.pid, 0)
        except ProcessLookupError:
            pass
        except PermissionError:
            raise InputError(
                f"{where}: may not signal process {descendant.pid}, which process {process.pid} started; "
                "run as the user who owns it"
            ) from None
    return descendants


def _joinable_group(process: psutil.Process) -> int | None:
    """Return the group that the process leads, unless that is in another session and cannot be joined."""
    leads = os.getpgid(process.pid) == process.pid
    return process.pid if leads and os.getsid(process.pid) == os.getsid(0) else None


def _pid(entry: Process, where: str) -> int:
    if entry.pid is not None and entry.pid_file is not None:
        raise InputError(f"{where}: has both pid and pid_file; keep one")
    if entry.pid_file is not None:
        # Some servers, as PostgreSQL, write more lines after the id.
        written = read_text(Path(entry.pid_file)).strip().partition("\n")[0].strip()
        where = entry.pid_file
    elif entry.pid is not None:
        written = str(entry.pid)
    else:
        raise InputError(f"{where}: this fault needs the process's id; add pid or pid_file")
    # To kill(), 0 and negative numbers mean whole groups of processes.
    if not (written.isdecimal() and len(written) <= 10 and 2 <= int(written) <= _MAX_PID):
        raise InputError(f"{where}: {written[:20]!r} is not the id of a process that may be harmed")
    return int(written)
