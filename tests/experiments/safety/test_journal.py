"""The samples in tests/formats name made-up processes and clusters, so they are read and never removed."""

import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from faultstream.clients.kubernetes.cluster import ClusterIdentity
from faultstream.errors import InputError
from faultstream.experiments.safety.journal import (
    JOURNAL_VERSION,
    LOAD_JOB,
    job_entry,
    journalled,
    read_entry,
    remove_left_behind,
)
from faultstream.injectors.base import PreparedFault
from faultstream.injectors.kubernetes.injector import TOOLS, injection_of
from faultstream.injectors.local.plans import Effect, Plan, ProxyPlan, plan_of
from faultstream.producers.load.wrk.job import PlacedJob

PAUSE = PreparedFault(id="a", injector="local", kind="pause", target="carts", duration_s=1, details={})


@pytest.fixture(params=range(1, JOURNAL_VERSION + 1))
def samples(request):
    folder = Path(__file__).parents[2] / f"formats/v{request.param}/journal"
    return list(folder.iterdir())


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSTREAM_JOURNAL", str(tmp_path))
    return tmp_path


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def cluster_of(injection):
    return ClusterIdentity(*(injection.details[key] for key in ClusterIdentity._fields))


def test_every_injectors_entries_open_whole(samples):
    assert {read_entry(sample).injector for sample in samples} == {"local", LOAD_JOB, *TOOLS}
    for sample in samples:
        assert json.loads(sample.read_bytes())["injection"].items() <= as_json(read_entry(sample)).items()


def test_local_entries_hold_every_plan_whole(samples):
    injections = [each for each in map(read_entry, samples) if each.injector == "local"]
    plans = [plan_of(injection) for injection in injections]
    assert set(map(type, plans)) == set(get_args(Plan))
    assert {type(plan.effect) for plan in plans if isinstance(plan, ProxyPlan)} == set(get_args(Effect))
    for injection, plan in zip(injections, plans, strict=True):
        assert injection.details.items() <= as_json(plan).items()


def test_cluster_entries_are_what_would_be_written_today(samples):
    for old in map(read_entry, samples):
        if tool := TOOLS.get(old.injector):
            assert injection_of(old.details["resource"], tool, cluster_of(old), old.details["notes"]) == old
        elif old.injector == LOAD_JOB:
            assert job_entry(PlacedJob(cluster_of(old), old.target, old.id, old.duration_s)) == old


async def test_an_entry_is_its_runs_until_the_block_ends(journal):
    with journalled(PAUSE):
        assert read_entry(journal / "a.json") == PAUSE
        assert [removal async for removal in remove_left_behind()] == []
    assert not list(journal.iterdir())


def test_an_error_leaves_the_entry_for_cleanup(journal):
    with pytest.raises(InputError), journalled(PAUSE):
        raise InputError("the server is away")
    assert read_entry(journal / "a.json") == PAUSE


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b'{"version": 1, "injec', "is damaged"),
        (b'{"version": 1, "injection": {"id": "\xff"}}', "is damaged"),
        (
            b'{"version": 99, "faults": []}',
            "format version 99 and this release reads up to 1; upgrade faultstream",
        ),
    ],
)
async def test_an_entry_that_cannot_be_read_is_named_and_kept(journal, data, problem):
    (journal / "a.json").write_bytes(data)
    [removal] = [removal async for removal in remove_left_behind()]
    assert removal.what == str(journal / "a.json")
    assert problem in removal.problem
    assert (journal / "a.json").read_bytes() == data
