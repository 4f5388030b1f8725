"""From a fault to its plan, with every check that can be made beforehand."""

import asyncio
import secrets

import psutil

from faultstream.errors import InputError
from faultstream.injectors import faults
from faultstream.injectors.local import plans
from faultstream.injectors.local.affinity import Pinning
from faultstream.injectors.local.headroom import spare_mb
from faultstream.injectors.local.identity import ProcessIdentity, identify_all
from faultstream.injectors.local.process import Process
from faultstream.injectors.local.targets import find_descendants, find_process, joinable_group
from faultstream.injectors.local.tree import is_stopped

ProcessFault = faults.Kill | faults.Pause | faults.Cpu | faults.Memory
TrafficFault = faults.Latency | faults.Loss | faults.Partition | faults.HttpError

CONNECT_S = 5.0


async def make_plan(fault: faults.Fault, entry: Process, control: str | None) -> plans.Plan:
    place = f"target.processes.{fault.target}"
    mark = f"faultstream-{secrets.token_hex(8)}"
    if isinstance(fault, ProcessFault):
        try:
            return _process_plan(fault, find_process(entry, place), place, mark)
        except (psutil.Error, OSError) as error:
            raise InputError(f"{place}: the process cannot be examined: {error}") from error
    if not isinstance(fault, TrafficFault):
        raise InputError(
            f"{fault.kind} on {fault.target}: a local process cannot take this fault; "
            "use another kind, or the chaos-mesh or litmus injector"
        )
    if entry.proxy is None or control is None:
        raise InputError(
            f"{place}: {fault.kind} needs a proxy in front of the process; "
            "add proxy: {listen: PORT, upstream: PORT}, and send its callers to the first"
        )
    await _check_serving(entry.proxy.upstream, place)
    return plans.ProxyPlan(
        mark=mark,
        duration_s=fault.duration_s,
        control=control,
        listen=entry.proxy.listen,
        effect=_effect(fault),
    )


def _process_plan(fault: ProcessFault, process: psutil.Process, place: str, mark: str) -> plans.Plan:
    identity, group, duration_s = ProcessIdentity.of(process), joinable_group(process), fault.duration_s
    # Memory is taken beside the tree, which is not touched.
    below = [] if isinstance(fault, faults.Memory) else find_descendants(process, place)
    descendants, stopped = identify_all(below), identify_all(filter(is_stopped, [process, *below]))
    match fault:
        case faults.Kill():
            return plans.KillPlan(
                mark=mark, duration_s=duration_s, process=identity, descendants=descendants, stopped=stopped
            )
        case faults.Pause():
            if process.status() == psutil.STATUS_STOPPED:
                raise InputError(
                    f"{place}: process {process.pid} is stopped already; "
                    f"run faultstream cleanup, or kill -CONT {process.pid}"
                )
            return plans.PausePlan(
                mark=mark, duration_s=duration_s, process=identity, descendants=descendants, stopped=stopped
            )
        case faults.Cpu():
            return plans.CpuPlan(
                mark=mark,
                duration_s=duration_s,
                process=identity,
                descendants=descendants,
                group=group,
                workers=fault.workers,
                percent=fault.percent,
                pinning=Pinning.plan(process),
            )
        case faults.Memory():
            if fault.size_mb > (spare := spare_mb()):
                raise InputError(
                    f"memory on {fault.target}: size_mb: {fault.size_mb} is more than "
                    f"this machine can safely spare; ask for {spare} at most"
                )
            return plans.MemoryPlan(
                mark=mark, duration_s=duration_s, process=identity, group=group, size_mb=fault.size_mb
            )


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
            return (
                plans.ProxyReset(fault.percent, 0)
                if fault.abort
                else plans.ProxyErrorReply(fault.percent, fault.status)
            )


async def _check_serving(port: int, place: str) -> None:
    try:
        async with asyncio.timeout(CONNECT_S):
            _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError as error:
        raise InputError(
            f"{place}.proxy.upstream: nothing answers on 127.0.0.1:{port}; "
            "start the process, or correct the port"
        ) from error
    writer.close()
