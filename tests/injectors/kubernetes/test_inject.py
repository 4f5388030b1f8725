import asyncio
import itertools
import re
import time

import msgspec
import pytest
import yaml

from faultstream.clients.kubernetes import cluster as kube
from faultstream.injectors.base import NotRemoved, PreparedFault
from faultstream.injectors.kubernetes.injector import TOOLS, KubernetesInjector, leftovers
from faultstream.injectors.kubernetes.timeline import Timeouts
from tests.docs.manual import DOCS, blocks
from tests.support.kubernetes import account_kubeconfig, derive_kubeconfig

chaos_mesh = pytest.mark.parametrize("tool", ["chaos-mesh"])


async def test_a_fault_runs_its_course_with_only_the_documented_permissions(bench, tmp_path):
    [role] = [each.text for each in blocks(DOCS / "how-to/kubernetes.md") if each.title == "role.yaml"]
    rules = yaml.safe_load(role)["rules"]
    injector = bench.injector(
        account_kubeconfig(bench.kubeconfig, tmp_path / "config", bench.namespace, rules)
    )
    await (await bench.start(injector=injector, duration=1))
    assert bench.states == ["active", "cleared"]
    assert bench.details == {"active": "", "cleared": ""}
    # The cluster's times are cut to the second.
    assert bench.controller.applied["f1"] - 1.1 < bench.times["active"] <= bench.times["cleared"]
    assert bench.controller.lifted["f1"] - 1.1 < bench.times["cleared"] <= time.time()
    assert bench.controller.resources() == []


@pytest.mark.parametrize(
    ("tool", "kind"),
    # Chaos Mesh shows a partition as it shows latency, while Litmus shows each kind in another resource.
    [*itertools.product(TOOLS, ["latency", "kill"]), ("litmus", "partition")],
)
async def test_a_stop_removes_it(bench, kind):
    task = await bench.land(kind)
    bench.stop.set()
    await task
    assert bench.details == {"active": "", "cleared": "stopped early"}
    assert "f1" in bench.controller.lifted
    assert bench.controller.resources() == []


@chaos_mesh
async def test_so_does_cancelling(bench):
    task = await bench.land()
    task.cancel()
    await asyncio.wait([task])
    assert bench.states == ["active", "cleared"]
    assert bench.controller.resources() == []


@chaos_mesh
@pytest.mark.parametrize("turns", [0, 5])
async def test_a_stop_around_the_creation_leaves_nothing(idle, turns):
    task = await idle.start()
    for _ in range(turns):
        await asyncio.sleep(0)
    idle.stop.set()
    await task
    assert idle.details == {"failed": "stopped before it took effect"}
    assert idle.controller.resources() == []


@chaos_mesh
async def test_a_kill_is_cleared_when_its_duration_is_over(bench):
    await (await bench.start("container-kill", duration=1))
    assert bench.times["cleared"] == bench.times["active"] + 1
    assert bench.controller.resources() == []


@pytest.mark.parametrize(
    ("tool", "behaviour", "reason"),
    [
        ("chaos-mesh", "selects", "selected no pod"),
        ("chaos-mesh", "lands", "^Apply failed on media-0: cannot find daemonIP"),
        ("litmus", "lands", "ended with nothing injected"),
    ],
)
async def test_a_fault_that_never_lands_fails_with_the_reason(bench, behaviour, reason):
    setattr(bench.controller, behaviour, False)
    await (await bench.start(duration=1))
    assert bench.states == ["failed"]
    assert re.search(reason, bench.details["failed"])
    assert bench.controller.resources() == []


async def test_so_does_one_that_no_controller_takes_up(idle):
    await (await idle.start(injector=idle.injector(landing_s=1.5)))
    assert "has taken it up" in idle.details["failed"]
    assert idle.controller.resources() == []


async def test_an_early_end_is_reported(bench):
    task = await bench.land()
    bench.controller.ends_early = True
    await task
    assert "ended early" in bench.details["cleared"]


async def test_a_deletion_by_someone_else_ends_it(bench):
    task = await bench.land()
    bench.controller.api("DELETE", bench.controller.path_of(bench.injection.details["resource"]))
    await task
    assert bench.states == ["active", "cleared"]
    assert re.match("deleted by someone else|ended early", bench.details["cleared"])
    assert bench.controller.resources() == []


@pytest.mark.parametrize(
    ("behaviour", "why"), [("lets_go", "its finalizer"), ("recovers", "Recover failed|reverted")]
)
async def test_a_removal_that_hangs_is_never_forced(bench, behaviour, why):
    task = await bench.land(injector=bench.injector(removal_s=2))
    setattr(bench.controller, behaviour, False)
    bench.stop.set()
    with pytest.raises(NotRemoved, match=f"({why}).*faultstream cleanup"):
        await task
    assert ("cleared" in bench.states) == (behaviour == "lets_go")
    assert bench.controller.resources() != []
    setattr(bench.controller, behaviour, True)
    await KubernetesInjector.remove(bench.injection)
    assert bench.controller.resources() == []


@chaos_mesh
async def test_a_finalizer_that_someone_forces_is_no_recovery(idle):
    with idle.controller as controller:
        task = await idle.land(injector=idle.injector(removal_s=1))
    path = controller.path_of(idle.injection.details["resource"])
    controller.api("DELETE", path)
    controller.api("PATCH", path, {"metadata": {"finalizers": []}})
    with pytest.raises(NotRemoved, match="deleted without being undone"):
        await task
    assert idle.states == ["active"]


@chaos_mesh
@pytest.mark.parametrize("how", ["closed", "too old"])
async def test_a_watch_that_expires_is_renewed(bench, monkeypatch, how):
    real, watches = kube.Cluster.lines, []

    async def lines(cluster, path, query, quiet_s):
        watches.append(path)
        if how == "too old" and len(watches) == 1:
            query = query | {"resourceVersion": "1"}
        async for line in real(cluster, path, query, quiet_s):
            yield line

    monkeypatch.setattr(kube.Cluster, "lines", lines)
    monkeypatch.setattr(kube, "WATCH_S", 1 if how == "closed" else 600)
    task = await bench.land()
    await bench.until(lambda: len(watches) > 1)
    bench.controller.ends_early = True
    await task
    assert bench.states == ["active", "cleared"]


async def test_an_end_during_an_outage_is_learned_afterwards(bench, relay):
    task = await bench.land(injector=bench.injector(relay.kubeconfig))
    relay.cut()
    bench.controller.ends_early = True
    await bench.until(lambda: bench.controller.lifted)
    assert bench.states == ["active"]
    await asyncio.sleep(0.5)  # Chaos Mesh records the end a round after its daemon has lifted the fault.
    mended = time.time()
    relay.mend()
    await task
    assert bench.states == ["active", "cleared"]
    if bench.tool == "chaos-mesh":
        assert bench.times["cleared"] < mended


@chaos_mesh
async def test_a_server_that_stays_away_is_named(bench, relay):
    task = await bench.land(injector=bench.injector(relay.kubeconfig, removal_s=1))
    relay.cut()
    bench.stop.set()
    with pytest.raises(NotRemoved, match=r"cannot be reached|not answering"):
        await task


async def abandon(bench, **keys):
    """Leave a fault as a killed run would, and return its journal entry."""
    injection = await bench.prepare(**keys)
    resource = injection.details["resource"]
    bench.controller.api("POST", bench.controller.path_of(resource).rpartition("/")[0], resource)
    return msgspec.json.decode(msgspec.json.encode(injection), type=PreparedFault)


async def test_the_journal_entry_is_enough_to_remove_it_twice(bench):
    injection = await abandon(bench)
    await bench.until(lambda: bench.controller.applied)
    await KubernetesInjector.remove(injection)
    await KubernetesInjector.remove(injection)
    assert "f1" in bench.controller.lifted
    assert bench.controller.resources() == []
    assert bench.controller.api.config["users"][0]["user"]["token"] not in str(injection)


@chaos_mesh
async def test_removal_refuses_another_cluster(idle, tmp_path):
    path = derive_kubeconfig(idle.kubeconfig, tmp_path / "config")
    injection = await abandon(idle, injector=idle.injector(path))
    derive_kubeconfig(idle.kubeconfig, path, server=idle.controller.api.server + "/other")
    with pytest.raises(NotRemoved, match="now leads to"):
        await KubernetesInjector.remove(injection)
    (tmp_path / "config").unlink()
    with pytest.raises(NotRemoved, match="no such kubeconfig"):
        await KubernetesInjector.remove(injection)
    assert len(idle.controller.resources()) == 1


@chaos_mesh
async def test_someone_elses_resource_of_the_same_name_is_left_alone(idle):
    injection = await idle.prepare()
    theirs = injection.details["resource"] | {"metadata": {"name": "f1"}}
    idle.controller.api("POST", idle.controller.path("networkchaos"), theirs)
    reports = []
    await idle.injector().inject(injection, idle.stop, lambda *report: reports.append(report))
    await KubernetesInjector.remove(injection)
    assert [(state, "already exists" in detail) for state, _, detail in reports] == [("failed", True)]
    assert [item["metadata"].get("annotations") for item in idle.controller.resources()] == [None]


async def test_leftovers_are_ours_whose_time_is_over(idle):
    await abandon(idle, id="running")
    await abandon(idle, id="over", duration=0.001)
    cluster = kube.Cluster(idle.kubeconfig)
    assert await leftovers(cluster, idle.namespace) == []
    [left] = await leftovers(cluster, idle.namespace, Timeouts(landing_s=0, overtime_s=0))
    assert (left.id, left.injector, left.kind, left.target) == ("over", idle.tool, "latency", "media")
    await KubernetesInjector.remove(left)
    assert [item["metadata"]["name"] for item in idle.controller.resources()] == ["running"]


def test_a_result_from_an_earlier_engine_of_the_same_name_is_no_evidence():
    tool = TOOLS["litmus"]
    engine = {
        "metadata": {"name": "e", "uid": "new", "creationTimestamp": "2030-01-02T00:00:00Z"},
        "spec": {"experiments": [{"name": "pod-cpu-hog"}]},
    }
    metadata = {"name": "e-pod-cpu-hog", "creationTimestamp": "2030-01-01T00:00:00Z"}
    history = {"status": {"history": {"targets": [{"name": "a", "chaosStatus": "reverted"}]}}}

    def applied(uid, annotations):
        result = history | {"metadata": metadata | {"labels": {"chaosUID": uid}, "annotations": annotations}}
        return tool.read_status(engine, {tool.remains(engine)[0][0]: [result]}).applied

    assert not applied("old", {"pod/a": "injected"})
    assert not applied("new", {})
    assert applied("new", {"pod/a": "injected"})
