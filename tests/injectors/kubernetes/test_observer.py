import asyncio
import contextlib
import time

import pytest

from faultstream.clients.kubernetes.cluster import Cluster
from faultstream.errors import InputError
from faultstream.events import FaultEvent, Progress
from faultstream.experiments.chaos_observer import ChaosObserver
from faultstream.injectors.kubernetes.injector import TOOLS
from faultstream.injectors.kubernetes.timeline import Timeouts
from faultstream.producers.base import TickGrid
from tests.support.kubernetes import account_kubeconfig

chaos_mesh = pytest.mark.parametrize("tool", ["chaos-mesh"])


@contextlib.asynccontextmanager
async def observing(bench, kubeconfig=None, namespaces=None, start=None):
    """Yield the fault events so far. None may come after progress has passed its time."""
    namespaces = [bench.namespace] if namespaces is None else namespaces
    observer = ChaosObserver(Cluster(kubeconfig or bench.kubeconfig), namespaces, timeouts=Timeouts(lag_s=5))
    await observer.check()
    faults, passed = [], []

    async def collect():
        async for event in observer.events("run", TickGrid(start or time.time(), 0.2)):
            assert not passed or event.time > passed[-1]
            if isinstance(event, Progress):
                passed.append(event.time)
            elif isinstance(event, FaultEvent) and event.fault.startswith(bench.namespace):
                faults.append(event)

    async with asyncio.TaskGroup() as group:
        task = group.create_task(collect())
        await bench.until(lambda: passed)
        yield faults
        task.cancel()


async def create(bench, *args, id="theirs", **keys):
    """Create a resource as someone else would, without our labels, and return its path."""
    resource = (await bench.prepare(*args, id=id, **keys)).details["resource"] | {"metadata": {"name": id}}
    path = bench.controller.path_of(resource)
    bench.controller.api("POST", path.rpartition("/")[0], resource)
    return path


def states(faults):
    return [event.state for event in faults]


async def test_others_faults_become_events_for_an_account_that_can_only_read(bench, tmp_path):
    groups = {
        "chaos-mesh.org": "*",
        "litmuschaos.io": "*",
        "": "events",
        "networking.k8s.io": "networkpolicies",
    }
    rules = [{"apiGroups": [g], "resources": [r], "verbs": ["list", "watch"]} for g, r in groups.items()]
    reader = account_kubeconfig(bench.kubeconfig, tmp_path / "config", bench.namespace, rules)
    kinds = ["cpu", "kill", "partition"]
    async with observing(bench, reader) as faults:
        for kind in kinds:
            await create(bench, kind, id=kind, duration=1)
        await bench.until(lambda: states(faults).count("cleared") == 3)
    for kind in kinds:
        story = [(event.state, event.target) for event in faults if event.kind == kind]
        assert story == [("requested", "media"), ("active", "media"), ("cleared", "media")]


async def test_a_resource_that_is_run_again_is_a_second_fault(bench):
    resume = {
        "chaos-mesh": {"metadata": {"annotations": {"experiment.chaos-mesh.org/pause": None}}},
        "litmus": {"spec": {"engineState": "active"}},
    }
    async with observing(bench) as faults:
        path = await create(bench)
        await bench.until(lambda: len(faults) == 2)
        bench.controller.api("PATCH", path, TOOLS[bench.tool].STOP)
        await bench.until(lambda: len(faults) == 3)
        bench.controller.api("PATCH", path, resume[bench.tool])
        await bench.until(lambda: len(faults) == 5)
        bench.controller.api("DELETE", path)
        await bench.until(lambda: len(faults) == 6)
    assert states(faults) == ["requested", "active", "cleared"] * 2
    assert len({event.fault for event in faults}) == 2


async def test_one_that_never_lands_fails(bench):
    bench.controller.lands = False
    async with observing(bench) as faults:
        await create(bench, duration=1)
        await bench.until(lambda: len(faults) == 2)
    assert states(faults) == ["requested", "failed"]


@chaos_mesh
async def test_of_what_came_before_only_a_fault_still_in_place_counts_in_any_namespace(bench):
    await create(bench, id="over", duration=0.3)
    await create(bench, "kill", id="killed", duration=0.1)
    await create(bench, "memory", id="lasting", target="user")
    await bench.until(lambda: "over" in bench.controller.lifted and len(bench.controller.applied) == 3)
    await asyncio.sleep(1.2)  # Resources are dated to the second.
    start = time.time()
    async with observing(bench, namespaces=[], start=start) as faults:
        await bench.until(lambda: len(faults) == 2)
    assert [(event.state, event.kind, event.target) for event in faults] == [
        ("requested", "memory", "user"),
        ("active", "memory", "user"),
    ]
    assert faults[1].time >= start


@chaos_mesh
async def test_an_outage_loses_no_fault(bench, relay):
    async with observing(bench, relay.kubeconfig) as faults:
        relay.cut()
        await create(bench, duration=0.3)
        await bench.until(lambda: bench.controller.lifted)
        relay.mend()
        await bench.until(lambda: len(faults) == 3)
    assert states(faults) == ["requested", "active", "cleared"]


@chaos_mesh
async def test_one_tool_is_enough_and_none_is_refused(bench, monkeypatch, tmp_path):
    installed = {"chaos-mesh.org/v1alpha1"}

    async def serves(cluster, kind):
        return kind.api_version in installed

    monkeypatch.setattr(Cluster, "serves", serves)
    rules = [{"apiGroups": ["chaos-mesh.org"], "resources": ["*"], "verbs": ["list", "watch"]}]
    reader = account_kubeconfig(bench.kubeconfig, tmp_path / "config", bench.namespace, rules)
    async with observing(bench, reader) as faults:
        await create(bench)
        await bench.until(lambda: "active" in states(faults))
    with pytest.raises(InputError, match="cannot list"):
        await ChaosObserver(Cluster(reader), []).check()
    installed.clear()
    with pytest.raises(InputError, match="neither Chaos Mesh nor Litmus"):
        await ChaosObserver(Cluster(reader), []).check()
