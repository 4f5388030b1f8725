"""Translates faults into LitmusChaos resources, and works out whether each fault is active."""

import copy
import difflib
import math
import re
from collections.abc import Mapping, Sequence

from faultstream.clients.kubernetes.cluster import Kind, Resource
from faultstream.errors import InputError
from faultstream.injectors import faults
from faultstream.injectors.base import RunContext
from faultstream.injectors.kubernetes.resources import created_at, decimal, dig, seconds_at
from faultstream.injectors.kubernetes.tool import ChaosTool, Draft, FaultStatus, Selection, WatchSpec

ENGINE, EXPERIMENT, RESULT = (
    Kind("litmuschaos.io/v1alpha1", f"Chaos{noun}", f"chaos{noun.lower()}s")
    for noun in ("Engine", "Experiment", "Result")
)
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
EVENT = Kind("v1", "Event", "events")
POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")

_STOP = {"spec": {"engineState": "stop"}}
_RESULTS = WatchSpec(RESULT)
_EVENTS = WatchSpec(EVENT, fields="reason=ChaosInject")
_POLICIES = WatchSpec(POLICY, "chaosUID")
_DURATION = "TOTAL_CHAOS_DURATION"
_KILL_INTERVAL_S = 10
_STATUSES = (400, 401, 403, 404, 500, 501, 502, 503, 504)
_ON_PODS = re.compile(r"pod-.*|container-kill|disk-fill")
# These experiments record each pod's state in their ChaosResult. Their ChaosInject event comes before the
# attempt, so it does not show that the fault took effect.
_ANNOTATES_PODS = re.compile(
    r"pod-(network-(?!partition).*|http-.*|dns-.*|cpu-hog|memory-hog|io-stress)|disk-fill"
)
# The keys of a ChaosEngine's spec. We check them because the API server accepts unknown ones here.
_SPEC_KEYS = (
    "annotationCheck",
    "appinfo",
    "auxiliaryAppInfo",
    "chaosServiceAccount",
    "components",
    "defaultHealthCheck",
    "engineState",
    "experiments",
    "jobCleanUpPolicy",
    "selectors",
    "terminationGracePeriodSeconds",
)
_FAULT_KINDS = {
    "pod-delete": "kill",
    "pod-network-latency": "latency",
    "pod-network-loss": "loss",
    "pod-network-partition": "partition",
    "pod-cpu-hog": "cpu",
    "pod-memory-hog": "memory",
    "pod-http-status-code": "http-error",
}


class Litmus(ChaosTool):
    """Litmus, in which a fault is one ChaosEngine whose effect shows in other resources."""

    NAME = "litmus"
    KINDS = (ENGINE,)
    STOP = _STOP
    COUNTS_FROM_CREATION = False

    def draft(self, fault: faults.Fault, scope: RunContext, pods: Sequence[Resource]) -> Draft:
        experiment, settings, notes = _settings_for(fault)
        settings = settings | {"PODS_AFFECTED_PERC": 100}
        env = [{"name": name, "value": str(value)} for name, value in settings.items()]
        # Litmus skips pods whose workload is not of the kind given in `appkind`.
        owners = {
            owner["kind"].lower() for pod in pods for owner in pod["metadata"].get("ownerReferences", ())
        }
        workload = min(owners & {"statefulset", "daemonset"}, default="deployment")
        spec = {
            "appinfo": {"applabel": f"{scope.label}={fault.target}", "appkind": workload},
            "experiments": [{"name": experiment, "spec": {"components": {"env": env}}}],
        }
        confined = self.confine(Draft(ENGINE, spec), scope, fault.duration_s)
        return confined._replace(notes=[*notes, *confined.notes])

    def confine(self, own: Draft, scope: RunContext, duration_s: float) -> Draft:
        # The grace period is the time that Litmus' pods get to undo the fault when they are stopped.
        defaults = {"chaosServiceAccount": scope.service_account, "terminationGracePeriodSeconds": 30}
        spec: Resource = defaults | copy.deepcopy(own.spec) | {"engineState": "active"}
        _check_shape(spec)
        if not self.selections(spec):
            raise InputError("spec: selects no pods; give appinfo.applabel or selectors")
        _check_namespace(spec, scope.namespace)
        if "appinfo" in spec:
            spec["appinfo"]["appns"] = scope.namespace
        seconds, given = str(math.ceil(duration_s)), _env(spec).get(_DURATION)
        components = spec["experiments"][0].setdefault("spec", {}).setdefault("components", {})
        others = [entry for entry in components.get("env", ()) if entry["name"] != _DURATION]
        components["env"] = [{"name": _DURATION, "value": seconds}, *others]
        notes = [f'{_DURATION} "{given}" gives way to {seconds}'] if given not in (None, seconds) else []
        if duration_s % 1:
            notes.append(f"the duration is rounded up to {seconds} s")
        return Draft(ENGINE, spec, notes)

    def selections(self, spec: Resource) -> Sequence[Selection]:
        env = _env(spec)
        containers = _split(env.get("TARGET_CONTAINER"))
        found = [
            Selection(entry.get("labels", ""), _split(entry.get("names")), containers)
            for entry in _selectors(spec)
        ]
        if labels := dig(spec, "appinfo", "applabel"):
            found.append(Selection(labels, _split(env.get("TARGET_PODS")), containers))
        return [selection for selection in found if selection.labels or selection.names]

    def prerequisites(self, spec: Resource) -> Sequence[tuple[Kind, str]]:
        return [(EXPERIMENT, _experiment(spec)), (ACCOUNT, spec["chaosServiceAccount"])]

    def evidence(self, spec: Resource | None) -> Sequence[WatchSpec]:
        if spec is None:
            return [_RESULTS, _EVENTS, _POLICIES]
        if _ANNOTATES_PODS.fullmatch(experiment := _experiment(spec)):
            return [_RESULTS]
        return [_RESULTS, _POLICIES if experiment == "pod-network-partition" else _EVENTS]

    def remains(self, resource: Resource) -> Sequence[tuple[Kind, str]]:
        return [(RESULT, _result_name(resource))]

    def read_status(self, resource: Resource, evidence: Mapping[Kind, Sequence[Resource]]) -> FaultStatus:
        """Read the status, but not Litmus' verdict: that can be a pass although nothing was injected."""
        uid, experiment = resource["metadata"].get("uid"), _experiment(resource.get("spec", {}))
        finished = dig(resource, "status", "engineStatus") in ("completed", "stopped")
        result, pod_states = _result(resource, evidence.get(RESULT, ()))
        problem, reverted = _problem(resource, result, finished), "reverted" in pod_states.values()
        applied_at, timed = None, False
        if _ANNOTATES_PODS.fullmatch(experiment):
            held = sorted(pod for pod, mark in pod_states.items() if mark == "injected")
            applied, in_place = bool(held) or reverted, bool(held)
            problem = f"Litmus has not reverted it on {', '.join(held)}" if held else problem
        elif experiment == "pod-network-partition":
            # This experiment has no event, and records the pods only when it is over.
            policies = [p for p in evidence.get(POLICY, ()) if p["metadata"]["labels"]["chaosUID"] == uid]
            applied, in_place = bool(policies) or reverted, bool(policies)
            if policies:
                applied_at = min(map(created_at, policies))
                problem = f"the NetworkPolicy {policies[0]['metadata']['name']} is still there"
        else:
            events = [e for e in evidence.get(EVENT, ()) if dig(e, "involvedObject", "uid") == uid]
            stamps = [seconds_at(event["lastTimestamp"]) for event in events if event.get("lastTimestamp")]
            applied, in_place = bool(events), bool(events) and not finished
            applied_at, timed = min(stamps, default=None), True
        return FaultStatus(applied, in_place, finished, timed, applied_at, problem=problem)

    def fault_kind(self, resource: Resource) -> str:
        experiment = _experiment(resource.get("spec", {}))
        return _FAULT_KINDS.get(experiment.removesuffix("-exec"), experiment)

    def duration_s(self, spec: Resource) -> float | None:
        seconds = _env(spec).get(_DURATION, "")
        return float(seconds) if seconds.isdecimal() else None


def _settings_for(fault: faults.Fault) -> tuple[str, dict[str, object], list[str]]:
    """Return the Litmus experiment, its variables, and notes on how it departs from the fault."""
    repeat_note = f"Litmus kills again every {_KILL_INTERVAL_S} s until the duration is over"
    settings: dict[str, object]
    delete_settings: dict[str, object] = {"CHAOS_INTERVAL": _KILL_INTERVAL_S, "FORCE": "true"}
    uncorrelated = ["correlation is not applied on Litmus"] if getattr(fault, "correlation", 0) else []
    match fault:
        case faults.Kill():
            return "pod-delete", delete_settings, [repeat_note]
        case faults.ContainerKill():
            container = fault.container or fault.target
            settings = {"TARGET_CONTAINER": container, "CHAOS_INTERVAL": _KILL_INTERVAL_S}
            return "container-kill", settings, [repeat_note]
        case faults.Pause():
            return "pod-delete", delete_settings, ["Litmus cannot pause a pod, so it deletes it", repeat_note]
        case faults.Latency():
            delay = _whole_number("delay", fault.delay * 1000, "milliseconds")
            jitter = _whole_number("jitter", fault.jitter * 1000, "milliseconds")
            return "pod-network-latency", {"NETWORK_LATENCY": delay, "JITTER": jitter}, uncorrelated
        case faults.Loss():
            settings = {"NETWORK_PACKET_LOSS_PERCENTAGE": decimal(fault.percent)}
            return "pod-network-loss", settings, uncorrelated
        case faults.Partition():
            notes = ["the cluster must enforce network policies"]
            return "pod-network-partition", {"POLICY_TYPES": "all"}, notes
        case faults.Cpu():
            # The similar pod-cpu-hog-exec is not used, because it ignores CPU_LOAD.
            settings = {"CPU_CORES": fault.workers, "CPU_LOAD": _whole_number("percent", fault.percent)}
            return "pod-cpu-hog", settings, []
        case faults.Memory():
            return "pod-memory-hog", {"MEMORY_CONSUMPTION": fault.size_mb, "NUMBER_OF_WORKERS": 1}, []
        case faults.HttpError():
            if fault.status not in _STATUSES:
                statuses = ", ".join(map(str, _STATUSES))
                raise InputError(f"status: Litmus has no {fault.status}, only {statuses}")
            settings = {
                "STATUS_CODE": fault.status,
                "MODIFY_RESPONSE_BODY": "true",
                "TARGET_SERVICE_PORT": fault.port,
                "TOXICITY": _whole_number("percent", fault.percent),
            }
            answers = [f"abort is not applied: Litmus answers with status {fault.status}"]
            return "pod-http-status-code", settings, answers if fault.abort else []
    raise InputError(f"Litmus has no {fault.kind}")


def _whole_number(key: str, number: float, unit: str = "percent") -> int:
    """Refuse a fraction, which Litmus would silently read as 0."""
    if not math.isclose(number, round(number)):
        raise InputError(f"{key}: Litmus takes whole {unit}, not {number:g}")
    return round(number)


def _check_shape(spec: Resource) -> None:
    for key in spec:
        if key not in _SPEC_KEYS:
            close = difflib.get_close_matches(key, _SPEC_KEYS, n=1)
            hint = f'; did you mean "{close[0]}"?' if close else ""
            raise InputError(f'spec: unknown key "{key}"{hint}')
    if len(spec.get("experiments", ())) != 1:
        raise InputError("spec.experiments: needs exactly one; give each further one a fault of its own")


def _check_namespace(spec: Resource, namespace: str) -> None:
    if not _ON_PODS.fullmatch(experiment := _experiment(spec)):
        raise InputError(f'spec.experiments: "{experiment}" is not known to keep to the pods of a namespace')
    if "TARGETS" in (env := _env(spec)):
        raise InputError("spec.experiments: TARGETS would override the selectors; use those")
    probes = dig(spec["experiments"][0], "spec", "probe") or ()
    named = [
        ("spec.appinfo.appns", dig(spec, "appinfo", "appns")),
        *(("spec.selectors", entry["namespace"]) for entry in _selectors(spec)),
        *((f"spec.experiments: {name}", env.get(name)) for name in ("APP_NAMESPACE", "CHAOS_NAMESPACE")),
        *(("spec.experiments: a probe", dig(probe, "k8sProbe/inputs", "namespace")) for probe in probes),
    ]
    for where, other in named:
        if other and other != namespace:
            raise InputError(f'{where}: reaches into "{other}", outside "{namespace}"')


def _result(engine: Resource, results: Sequence[Resource]) -> tuple[Resource, dict[str, str]]:
    """Return an engine's ChaosResult and each pod's state. A reused result's earlier runs are left out."""
    result = next((each for each in results if each["metadata"]["name"] == _result_name(engine)), None)
    if result is None:
        return {}, {}
    reused = "creationTimestamp" in engine["metadata"] and created_at(result) < created_at(engine)
    if reused and dig(result, "metadata", "labels", "chaosUID") != engine["metadata"]["uid"]:
        return {}, {}
    # The annotations last only a moment before Litmus moves them into the history.
    history = [] if reused else dig(result, "status", "history", "targets") or []
    pod_states = {target.get("name", ""): target.get("chaosStatus", "") for target in history}
    for key, mark in (dig(result, "metadata", "annotations") or {}).items():
        if key.startswith("pod/"):
            pod_states[key.removeprefix("pod/")] = mark
    return result, pod_states


def _problem(engine: Resource, result: Resource, finished: bool) -> str:
    if not engine.get("status"):
        return "no operator has taken it up; is Litmus running, and watching this namespace?"
    status = dig(result, "status", "experimentStatus")
    if (reason := dig(status, "errorOutput", "reason") or dig(status, "failStep")) not in (None, "", "N/A"):
        return f"Litmus says: {reason}"
    return "the engine ended with nothing injected" if finished else "the engine is still running"


def _result_name(engine: Resource) -> str:
    spec = engine.get("spec", {})
    parts = (engine["metadata"]["name"], _experiment(spec), _env(spec).get("INSTANCE_ID"))
    return "-".join(filter(None, parts))


def _experiment(spec: Resource) -> str:
    return str((spec.get("experiments") or [{}])[0].get("name", ""))


def _env(spec: Resource) -> dict[str, str]:
    entries = dig((spec.get("experiments") or [{}])[0], "spec", "components", "env") or ()
    return {e["name"]: e.get("value", "<by reference>" if "valueFrom" in e else "") for e in entries}


def _selectors(spec: Resource) -> list[Resource]:
    return [entry for entries in spec.get("selectors", {}).values() for entry in entries]


def _split(names: str | None) -> list[str]:
    return [name.strip() for name in names.split(",")] if names else []
