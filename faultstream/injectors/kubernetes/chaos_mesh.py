"""Translates faults into Chaos Mesh resources, and reads from their status whether a fault is active."""

import copy
from collections.abc import Mapping, Sequence

from faultstream.clients.kubernetes.cluster import Kind, Resource
from faultstream.durations import parse_duration
from faultstream.errors import InputError
from faultstream.injectors import faults
from faultstream.injectors.base import RunContext
from faultstream.injectors.kubernetes.resources import decimal, dig, seconds_at
from faultstream.injectors.kubernetes.tool import ChaosTool, Draft, FaultStatus, Selection

POD, NETWORK, STRESS, HTTP, IO, DNS, TIME = (
    Kind("chaos-mesh.org/v1alpha1", f"{area}Chaos", f"{area.lower()}chaos")
    for area in ("Pod", "Network", "Stress", "HTTP", "IO", "DNS", "Time")
)

_PAUSE = {"metadata": {"annotations": {"experiment.chaos-mesh.org/pause": "true"}}}
_ONE_SHOT = ("pod-kill", "container-kill")
_FAULT_KINDS = {"pod-kill": "kill", "pod-failure": "pause", "delay": "latency"}
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
# Chaos Mesh accepts these kinds and actions without any of the listed keys, but then does nothing.
_NEEDS_ONE_OF: dict[tuple[Kind, str | None], tuple[str, ...]] = {
    (POD, "container-kill"): ("containerNames",),
    (NETWORK, "netem"): ("delay", "loss", "duplicate", "corrupt", "rate"),
    **{(NETWORK, action): (action,) for action in ("delay", "loss", "duplicate", "corrupt", "bandwidth")},
    (STRESS, None): ("stressors", "stressngStressors"),
    (HTTP, None): ("abort", "delay", "replace", "patch"),
}


class ChaosMesh(ChaosTool):
    """Chaos Mesh, in which a fault is one resource whose status has a record for each pod."""

    NAME = "chaos-mesh"
    KINDS = (POD, NETWORK, STRESS, HTTP, IO, DNS, TIME)
    STOP = _PAUSE
    COUNTS_FROM_CREATION = True

    def draft(self, fault: faults.Fault, scope: RunContext, pods: Sequence[Resource]) -> Draft:
        kind, settings, notes = _settings_for(fault)
        if kind is POD and len(pods) > 1:
            notes = [*notes, f"Chaos Mesh picks one of the {len(pods)} pods"]
        targeting = {
            "mode": "one" if kind is POD else "all",
            "selector": {"namespaces": [scope.namespace], "labelSelectors": {scope.label: fault.target}},
            "duration": f"{decimal(fault.duration_s)}s",
        }
        return Draft(kind, settings | targeting, notes)

    def confine(self, own: Draft, scope: RunContext, duration_s: float) -> Draft:
        spec = copy.deepcopy(own.spec)
        if spec.get("remoteCluster"):
            raise InputError("spec.remoteCluster: faults stay in the experiment's own cluster")
        needed = _NEEDS_ONE_OF.get((own.kind, spec.get("action")), ())
        if needed and not any(map(spec.get, needed)):
            raise InputError(f"spec: does nothing without {' or '.join(needed)}")
        for where, selector in _selectors(spec).items():
            if not any(selector.values()):
                raise InputError(f"{where}: is empty, and so would match every pod")
            for namespace in (*selector.get("namespaces", ()), *selector.get("pods", ())):
                if namespace != scope.namespace:
                    raise InputError(f'{where}: reaches into "{namespace}", outside "{scope.namespace}"')
            for term in selector.get("expressionSelectors", ()):
                if term["operator"] not in _OPERATORS:
                    raise InputError(f'{where}: "{term["operator"]}" is none of {", ".join(_OPERATORS)}')
            selector["namespaces"] = [scope.namespace]
        given, duration = spec.get("duration"), f"{decimal(duration_s)}s"
        notes = [] if given in (None, duration) else [f'the duration "{given}" gives way to {duration}']
        return Draft(own.kind, spec | {"duration": duration}, notes)

    def selections(self, spec: Resource) -> Sequence[Selection]:
        return [
            _selection(selector, spec.get("containerNames", ()) if where == "spec.selector" else ())
            for where, selector in _selectors(spec).items()
        ]

    def read_status(self, resource: Resource, evidence: Mapping[Kind, Sequence[Resource]]) -> FaultStatus:
        """Read only the pods' records: conditions have no times, and `AllRecovered` starts out true."""
        records = dig(resource, "status", "experiment", "containerRecords") or []
        one_shot = dig(resource, "spec", "action") in _ONE_SHOT
        # A pod that is only the far end of a network fault can be "injected" while nothing has happened.
        own_records = [record for record in records if record["selectorKey"] != ".Target"]
        applied = [at for record in own_records if (at := _last_success_at(record, "Apply"))]
        recovered = [at for record in records if (at := _last_success_at(record, "Recover"))]
        # "Not Injected/Wait" means that the fault is being applied, and "Injected/Wait" being undone.
        in_place = not one_shot and any(record["phase"] != "Not Injected" for record in records)
        stopping = dig(resource, "status", "experiment", "desiredPhase") == "Stop"
        return FaultStatus(
            applied=bool(applied),
            in_place=in_place,
            finished=stopping and not in_place and not one_shot,
            timed=one_shot,
            applied_at=min(applied, default=None),
            lifted_at=max(recovered, default=None),
            problem=_problem(resource, records),
        )

    def fault_kind(self, resource: Resource) -> str:
        area = str(resource["kind"]).removesuffix("Chaos").lower()
        if action := dig(resource, "spec", "action"):
            return str(_FAULT_KINDS.get(action, action)) if area in ("pod", "network") else f"{area}-{action}"
        if dig(resource, "spec", "abort") or dig(resource, "spec", "replace", "code"):
            return "http-error"
        return "+".join(dig(resource, "spec", "stressors") or ()) or area

    def duration_s(self, spec: Resource) -> float | None:
        try:
            return parse_duration(spec.get("duration", ""))
        except ValueError:
            return None


def _settings_for(fault: faults.Fault) -> Draft:
    match fault:
        case faults.Kill():
            return Draft(POD, {"action": "pod-kill", "gracePeriod": 0})
        case faults.ContainerKill():
            container = fault.container or fault.target
            return Draft(POD, {"action": "container-kill", "containerNames": [container]})
        case faults.Pause():
            return Draft(POD, {"action": "pod-failure"})
        case faults.Latency():
            delay = {
                "latency": f"{decimal(fault.delay * 1000)}ms",
                "jitter": f"{decimal(fault.jitter * 1000)}ms",
                "correlation": decimal(fault.correlation),
            }
            return Draft(NETWORK, {"action": "delay", "delay": delay})
        case faults.Loss():
            loss = {"loss": decimal(fault.percent), "correlation": decimal(fault.correlation)}
            return Draft(NETWORK, {"action": "loss", "loss": loss})
        case faults.Partition():
            return Draft(NETWORK, {"action": "partition", "direction": "both"})
        case faults.Cpu():
            if fault.percent % 1:
                raise InputError(f"percent: Chaos Mesh takes a whole number, not {fault.percent:g}")
            cpu = {"workers": fault.workers, "load": int(fault.percent)}
            return Draft(STRESS, {"stressors": {"cpu": cpu}})
        case faults.Memory():
            return Draft(STRESS, {"stressors": {"memory": {"workers": 1, "size": f"{fault.size_mb}MB"}}})
        case faults.HttpError():
            if fault.percent != 100:
                raise InputError(
                    "percent: Chaos Mesh fails every request or none; leave it out, or use Litmus"
                )
            rule = {"target": "Response", "port": fault.port, "path": "*"}
            if fault.abort:
                note = f"an aborted request gets no status {fault.status}"
                return Draft(HTTP, rule | {"abort": True}, [note])
            return Draft(HTTP, rule | {"replace": {"code": fault.status}})
    raise InputError(f"Chaos Mesh has no {fault.kind}")


def _selection(selector: Resource, containers: Sequence[str]) -> Selection:
    terms = [f"{key}={value}" for key, value in selector.get("labelSelectors", {}).items()]
    for term in selector.get("expressionSelectors", ()):
        pattern = _OPERATORS.get(term["operator"], "{}")
        terms.append(pattern.format(term["key"], ",".join(term.get("values", ()))))
    names = [name for names in selector.get("pods", {}).values() for name in names]
    # Named pods override every other part of a selector.
    return Selection("" if names else ",".join(terms), names, containers)


def _selectors(spec: Resource) -> dict[str, Resource]:
    found = {
        "spec.selector": spec.get("selector", {}),
        "spec.target.selector": dig(spec, "target", "selector"),
    }
    return {where: selector for where, selector in found.items() if selector is not None}


def _last_success_at(record: Resource, operation: str) -> float | None:
    events = [event for event in record.get("events", ()) if event["type"] == "Succeeded"]
    return max((seconds_at(e["timestamp"]) for e in events if e["operation"] == operation), default=None)


def _problem(resource: Resource, records: Sequence[Resource]) -> str:
    if not resource.get("status"):
        return "no controller has taken it up; is Chaos Mesh running, and allowed in this namespace?"
    if not records:
        return "Chaos Mesh selected no pod"
    for record in records:
        for event in record.get("events", [])[-1:]:
            if event["type"] == "Failed":
                why = event.get("message", "no reason given")
                return f"{event['operation']} failed on {record['id']}: {why}"
    return ""
