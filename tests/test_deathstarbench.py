"""The DeathStarBench examples, as far as they can be tried without DeathStarBench."""

import collections
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.experiments.loading import load_plan
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.producer import run_slice
from faultstream.producers.prometheus.queries import load_queries
from faultstream.series import service_of_pod
from tests.producers.servers import store_history
from tests.support.services import (
    ROOT,
    free_port,
    get,
    listening,
    program,
    prometheus_server,
    running,
    wait_for,
)

EXAMPLES = ROOT / "examples/deathstarbench"
SCENARIOS = {
    "p1": ("kill", "compose-post-service"),
    "p2": ("container-kill", "nginx-thrift"),
    "p3": ("pause", "user-service"),
    "n1": ("latency", "social-graph-service"),
    "n2": ("latency", "post-storage-service"),
    "n3": ("latency", "user-timeline-service"),
    "n4": ("loss", "home-timeline-service"),
    "n5": ("partition", "media-service"),
    "r1": ("cpu", "compose-post-service"),
    "r2": ("memory", "post-storage-service"),
    "a1": ("http-error", "nginx-thrift"),
    "a2": ("http-error", "user-service"),
}


def scenario(code):
    (path,) = EXAMPLES.glob(f"{code}-*.yaml")
    return load_plan(path).experiment


def services():
    calls = scenario("p1").telemetry.calls
    return set(calls).union(*calls.values())


@pytest.mark.parametrize("code", SCENARIOS)
def test_a_scenario_loads_with_its_fault_and_the_shared_protocol(code):
    experiment = scenario(code)
    (fault,) = experiment.faults
    assert (fault.kind, fault.target) == SCENARIOS[code]
    assert fault.target in services()
    assert experiment.injector == ["chaos-mesh", "litmus"]
    assert (experiment.phases.baseline, experiment.phases.fault, experiment.load.rate) == (300, 120, 120)


def test_the_queries_see_every_service_and_neither_the_load_nor_litmus(tmp_path):
    tools = [
        "faultstream-load-0a1b2c3d-x2k4q",
        "faultstream-kill-user-service-0a1b2c3d-runner",
        "pod-delete-q8zt3m-x2k4q",
        "pod-network-latency-helper-x2k4q",
    ]
    pods = [("ours", f"{service}-6c9d7f5b8-x2k4q") for service in services()]
    pods += [("ours", tool) for tool in tools] + [("theirs", "other-service-6c9d7f5b8-x2k4q")]
    metrics = {
        "container_cpu_usage_seconds_total": 'container="main"',
        "container_memory_working_set_bytes": 'container="main"',
        "container_network_receive_bytes_total": 'interface="eth0"',
        "container_network_transmit_bytes_total": 'interface="eth0"',
        "kube_pod_container_status_restarts_total": 'container="main"',
        "kube_pod_status_ready": 'condition="true"',
    }
    now = int(time.time()) - 600
    history = {
        f'{metric}{{namespace="{namespace}",pod="{pod}",{label}}}': {now - 30: 1, now: 2}
        for metric, label in metrics.items()
        for namespace, pod in pods
    }
    store_history(tmp_path, history)

    with prometheus_server(tmp_path, []) as url:
        for query in load_queries(EXAMPLES / "queries.yaml"):
            asked = urlencode({"query": query.promql.replace("$namespace", "ours"), "time": now})
            result = json.loads(get(f"{url}/api/v1/query?{asked}"))["data"]["result"]
            assert {service_of_pod(series["metric"]["pod"]) for series in result} == services(), query.name


async def test_the_workload_sends_its_mix_of_well_formed_requests():
    sent = collections.defaultdict(list)

    async def answer(request):
        fields = dict(await request.post() or request.query)
        sent[f"{request.method} {request.path.removeprefix('/wrk2-api')}"].append(fields)
        return web.Response()

    async with RawTestServer(answer, host="127.0.0.1") as server:
        url, script = str(server.make_url("/")), EXAMPLES / "mixed-workload.lua"
        command = WrkCommand(url=url, program=program("wrk"), connections=2, script=script)
        for _ in range(20):
            report = await run_slice(command, 1)
            assert report.printed.non_2xx == 0
            if (total := sum(map(len, sent.values()))) >= 1000:
                break

    mix = {
        "POST /post/compose": 0.4,
        "GET /home-timeline/read": 0.3,
        "GET /user-timeline/read": 0.2,
        "POST /user/follow": 0.1,
    }
    assert {kind: len(requests) / total for kind, requests in sent.items()} == pytest.approx(mix, abs=0.08)
    assert all(0 <= int(fields["user_id"]) < 962 for requests in sent.values() for fields in requests)
    assert all(fields["user_id"] != fields["followee_id"] for fields in sent["POST /user/follow"])
    assert all(int(fields["stop"]) == int(fields["start"]) + 10 for fields in sent["GET /home-timeline/read"])
    posts = sent["POST /post/compose"]
    assert len({post["text"] for post in posts}) == len(posts)
    for post in posts:
        assert (post["username"], post["post_type"]) == (f"username_{post['user_id']}", "0")
        assert 1 <= post["text"].count(" @username_") <= 6
        assert 1 <= post["text"].count(" http://") <= 6
        assert len(json.loads(post["media_ids"])) == len(json.loads(post["media_types"]))


KUBECTL = """#!/bin/sh
echo "$*" >>"$CALLS"
case $* in
  *"get deployments"*) printf 'deployment.apps/%s\\n' user-mongodb user-service home-timeline-redis ;;
  *port-forward*) echo "Forwarding from 127.0.0.1:$PORT -> 8080"; exec sleep 60 ;;
esac
"""


@pytest.fixture
def reset(tmp_path):
    """Runs reset.sh against a stand-in for kubectl, and a graph loader that writes the timeline to a file."""
    program("curl")
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    (calls := tmp_path / "calls").touch()
    (timeline := tmp_path / "wrk2-api/home-timeline/read").parent.mkdir(parents=True)
    (loader := tmp_path / "socialNetwork/scripts/init_social_graph.py").parent.mkdir(parents=True)
    port = free_port()

    def run(posts, checkout=tmp_path):
        loader.write_text(f"open({str(timeline)!r}, 'w').write({json.dumps(posts)!r})")
        env = {
            "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
            "FAULTSTREAM_NAMESPACE": "ours",
            "DEATHSTARBENCH": str(checkout),
            "PYTHON": sys.executable,
            "CALLS": str(calls),
            "PORT": str(port),
        }
        done = subprocess.run(["./reset.sh"], cwd=EXAMPLES, env=env, capture_output=True, text=True)
        return done.returncode, done.stderr, calls.read_text().splitlines()

    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
    with running(server, tmp_path / "server.log", cwd=tmp_path):
        wait_for(lambda: listening(port), "the front end")
        yield run


def test_the_reset_deletes_the_stores_of_its_namespace_and_nothing_else(reset):
    status, complaints, calls = reset([{"post_id": "1"}])
    assert (status, complaints) == (0, "")
    assert all(call.startswith("--namespace ours ") for call in calls)
    assert [call for call in calls if "delete" in call] == [
        "--namespace ours delete pods --selector service in (user-mongodb,home-timeline-redis)"
    ]


def test_the_reset_fails_if_the_graph_did_not_load(reset):
    status, complaints, _ = reset([])
    assert (status, complaints) == (
        1,
        "reset.sh: the graph did not load: the timeline of user 1 has no posts\n",
    )


def test_the_reset_deletes_nothing_that_it_could_not_load_again(reset):
    assert reset([], checkout="/absent") == (1, "reset.sh: /absent is not a DeathStarBench checkout\n", [])
