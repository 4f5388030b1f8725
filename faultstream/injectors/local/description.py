"""A plan in words, for a dry run."""

from faultstream.durations import format_duration
from faultstream.injectors.local import plans


def steps(plan: plans.Plan) -> list[str]:
    wait = f"wait {format_duration(plan.duration_s)}"
    if isinstance(plan, plans.ProxyPlan):
        return [f"on 127.0.0.1:{plan.listen}, {_effect(plan.effect)}", wait, "pass all traffic again"]
    process = f"process {plan.process.pid}"
    tree = f"{process} and its descendants (now {len(plan.descendants)})" if plan.descendants else process
    if isinstance(plan, plans.KillPlan):
        return [f"send SIGKILL to {tree}", wait]
    if isinstance(plan, plans.PausePlan):
        return [f"send SIGSTOP to {tree}", wait, f"send SIGCONT to {tree}"]
    where = f"in the group of {process}" if plan.group else f"beside {process}"
    if isinstance(plan, plans.MemoryPlan):
        return [f"start a worker that holds {plan.size_mb} MB, {where}", wait, "end the worker"]
    workers = "worker" if plan.workers == 1 else "workers"
    start = f"start {plan.workers} {workers}, busy {plan.percent:g}% of the time, {where}"
    pressure = [start, wait, f"end the {workers}"]
    if plan.pinning is None:
        return pressure
    pin = f"pin {tree} and the {workers} to core {plan.pinning.core}"
    return [pin, *pressure, f"give {tree} the earlier cores back"]


def _effect(effect: plans.Effect) -> str:
    match effect:
        case plans.ProxyDelay():
            jitter = f" +/- {format_duration(effect.jitter_s)}" if effect.jitter_s else ""
            return f"delay replies by {format_duration(effect.delay_s)}{jitter}{_correlated(effect)}"
        case plans.ProxyReset():
            return f"reset the connections of {effect.percent:g}% of requests{_correlated(effect)}"
        case plans.ProxyErrorReply():
            return f"answer {effect.percent:g}% of requests with HTTP {effect.status}"
        case plans.BlackHole():
            return "let nothing through"


def _correlated(effect: plans.ProxyDelay | plans.ProxyReset) -> str:
    return f", with a correlation of {effect.correlation:g}%" if effect.correlation else ""
