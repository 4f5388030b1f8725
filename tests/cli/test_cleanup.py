"""`faultstream cleanup` and load Jobs, on the real API server. No pod runs, so no load is sent."""

import contextlib
import signal

import pytest
import yaml

from faultstream.clients.kubernetes.cluster import JOB
from tests.support.command import FAULTSTREAM, faultstream
from tests.support.kubernetes import Api, derive_kubeconfig, make_namespace
from tests.support.services import free_port, running, wait_for


@pytest.fixture
def loading(kubernetes, tmp_path):
    """A run whose Job has been created, with a kubeconfig of its own."""
    api, namespace = Api(kubernetes), make_namespace(kubernetes)
    kubeconfig = derive_kubeconfig(kubernetes, tmp_path / "kubeconfig")
    document = {
        "target": {"namespaces": [namespace], "kubeconfig": kubeconfig},
        "load": {"generator": "wrk-job", "image": "wrk", "url": "http://127.0.0.1/"},
        "phases": {"warmup": "1m", "baseline": "1m"},
    }
    (tmp_path / "e.yaml").write_text(yaml.safe_dump(document))
    command = [*FAULTSTREAM, "run", tmp_path / "e.yaml", "--out", tmp_path / "out"]
    with running(command, tmp_path / "run.log") as run:
        run.jobs = lambda: api.items(JOB.path(namespace))
        wait_for(run.jobs, f"the Job; see {tmp_path}/run.log")
        yield run


@contextlib.contextmanager
def pointed_elsewhere(kubeconfig):
    original = kubeconfig.read_text()
    derive_kubeconfig(kubeconfig, kubeconfig, server=f"https://127.0.0.1:{free_port()}")
    yield
    kubeconfig.write_text(original)


def test_the_job_of_a_killed_run_is_deleted_where_it_was_made(loading, journal, tmp_path):
    assert "Nothing was left behind" in faultstream("cleanup").stdout
    loading.kill()
    loading.wait()
    with pointed_elsewhere(tmp_path / "kubeconfig"):
        assert "the kubeconfig now leads to" in faultstream("cleanup", exits=1).stdout
    [job] = loading.jobs()

    assert job["metadata"]["name"] in faultstream("cleanup").stdout
    assert not loading.jobs()
    assert not list(journal.iterdir())


def test_an_interrupted_run_leaves_neither_job_nor_entry(loading, journal):
    assert len(list(journal.iterdir())) == 1
    loading.send_signal(signal.SIGINT)
    assert loading.wait(60) == 3
    assert not loading.jobs()
    assert not list(journal.iterdir())
