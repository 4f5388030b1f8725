import re

import pytest
import yaml

from faultstream.campaigns.space import load_space
from faultstream.errors import InputError
from faultstream.experiments.loading import load_plan
from faultstream.experiments.reset import reset
from faultstream.injectors import INJECTORS
from faultstream.injectors.faults import BaseFault
from faultstream.offline.study.design import CANDIDATES
from tests.support.campaigns import space_in
from tests.support.services import ROOT

STUDY = ROOT / "examples/deathstarbench/campaign.yaml"
PAUSE = {"fault": {"kind": "pause"}}


def test_the_example_has_the_studys_candidates_in_its_order():
    def described(candidates):
        return [(each.id, each.template, each.category, each.target) for each in candidates]

    space = load_space(STUDY)
    assert described(space.candidates) == described(CANDIDATES.values())
    assert ("text-service", "url-shorten-service") in space.calls


def test_templates_meet_the_files_targets_unless_they_have_their_own(tmp_path):
    slow = {"fault": {"kind": "latency", "delay": "1s"}, "targets": ["user"], "category": "mine"}
    space = space_in(tmp_path, templates=[PAUSE, slow])
    assert [(each.id, each.category, each.description) for each in space.candidates] == [
        ("C01", "pod", "pause on gateway"),
        ("C02", "pod", "pause on storage"),
        ("C03", "mine", "latency (delay 1s) on user"),
    ]
    assert space.budget == 3
    assert ("timeline", "storage") in space.calls


def test_a_template_may_be_of_a_kind_that_only_its_injector_defines(tmp_path, monkeypatch):
    class Backlog(BaseFault, frozen=True, kw_only=True, tag="backlog"):
        pass

    injector = INJECTORS.load("local")
    monkeypatch.setattr(injector, "FAULTS", (*injector.FAULTS, Backlog))
    space = space_in(tmp_path, injector="local", templates=[{"fault": {"kind": "backlog"}}])
    assert [type(step.fault) for step in space.plan(space.candidates).steps] == [Backlog] * 2


def test_a_check_replaces_the_standard_one_of_its_name(tmp_path):
    checks = [
        {"name": "latency", "series": 'load_latency_ms{quantile="0.5"}', "below": 80},
        {"name": "well", "series": "load_error_ratio", "below": 0.01, "during": "baseline"},
    ]
    space = space_in(tmp_path, checks=checks)
    assert space.signals == ("latency", "errors")
    assert [check.bound for check in space.plan([]).checks if check.name == "latency"] == [80]


def test_the_digest_follows_what_is_injected_and_not_the_budget(tmp_path):
    digest = space_in(tmp_path).digest
    assert space_in(tmp_path, budget=2).digest == digest
    assert space_in(tmp_path, targets=["storage", "gateway"]).digest != digest


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "has format version 2"),
        ({"budjet": 2}, 'unknown key "budjet"; did you mean "budget"?'),
        ({"budget": 5}, "budget: is 5, and there are 4 candidates"),
        ({"templates": None}, 'the key "templates" is missing'),
        ({"templates": []}, "templates: needs at least one"),
        ({"targets": None}, "templates[0]: needs `targets`"),
        ({"targets": ["user", "user"]}, 'targets: "user" is given twice'),
        ({"templates": [PAUSE | {"targets": ["db"]}]}, 'templates[0].targets: "db" is unknown; choose from'),
        ({"templates": [PAUSE, {"fault": {"kind": "pause", "duration": 10}}]}, "templates[1]: an earlier"),
        ({"templates": [{"fault": {"kind": "sloth"}}]}, "templates[0].fault.kind: 'sloth' is unknown"),
        ({"templates": [{"fault": {"kind": "loss", "percent": 200}}]}, "templates[0].fault.percent:"),
        ({"templates": [{"fault": {"kind": "kill", "duration": 0}}]}, "templates[0].fault.duration:"),
        ({"templates": [{"fault": {"kind": "kill", "target": "user"}}]}, "templates[0].fault.target:"),
        ({"templates": [{"fault": {"kind": "loss", "ramp": {"percent": [1]}}}]}, "templates[0].fault.ramp:"),
        ({"faults": [{"kind": "kill", "target": "user"}]}, "faults: a campaign chooses its own"),
        ({"repetitions": 2}, "repetitions:"),
        ({"target": {"namespaces": ["a", "b"]}}, "target.namespaces: a campaign takes one"),
        ({"injector": ["chaos-mesh", "litmus"]}, "injector: a campaign takes one"),
        ({"checks": [{"series": "load_error_ratio"}]}, "checks[0]: needs a bound"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, changes, message):
    with pytest.raises(InputError, match=re.escape(f"c.yaml: {message}")):
        space_in(tmp_path, **changes)


@pytest.mark.parametrize("path", [STUDY, *ROOT.glob("tests/formats/*/campaign/campaign.yaml")], ids=str)
def test_a_reproduction_is_the_same_experiment_in_any_folder(path, tmp_path):
    space = load_space(path)
    candidate = space.candidates[-1]
    (tmp_path / "e.yaml").write_text(space.experiment_text(candidate))
    moved, own = load_plan(tmp_path / "e.yaml"), space.plan([candidate])
    assert moved.faults[0][0].fault == own.faults[0][0].fault
    assert (moved.checks, moved.queries, moved.expect) == (own.checks, own.queries, own.expect)
    if load := own.experiment.load:
        assert moved.locate(moved.experiment.load.script) == own.locate(load.script)


async def test_a_reproduction_resets_in_the_campaigns_folder(tmp_path):
    home = tmp_path / "it's here"
    home.mkdir()
    space = space_in(home, phases={"baseline": 30, "reset": "touch 'was reset'"})
    (tmp_path / "e.yaml").write_text(space.experiment_text(space.candidates[0]))
    await reset(load_plan(tmp_path / "e.yaml"), None)
    assert (home / "was reset").exists()


def confidential(secret="hunter2", port=1):
    return {
        "telemetry": {
            "prometheus": f"localhost:{port}",
            "scrape": {"api": f"ada:{secret}@localhost:1/metrics"},
            "access": {"username": "ada", "password": secret, "ca_file": "ca.pem"},
        },
        "load": {"url": [f"http://localhost:1/?token={secret}"], "env": {"KEY": secret}},
        "phases": {"baseline": 30, "reset": f"mysql -p{secret} shop"},
    }


@pytest.fixture
def reproduction(tmp_path):
    space = space_in(tmp_path, **confidential())
    (path := tmp_path / "out/e.yaml").parent.mkdir()
    path.write_text(space.experiment_text(space.candidates[0]))
    return path


def test_a_reproduction_borrows_its_secrets_and_follows_a_new_password(reproduction, tmp_path):
    assert "hunter2" not in reproduction.read_text()
    own = space_in(tmp_path, **confidential("hunter3")).plan([]).experiment
    moved = load_plan(reproduction).experiment
    assert (moved.load, moved.telemetry.scrape) == (own.load, own.telemetry.scrape)
    assert (moved.telemetry.access.password, moved.phases.reset[-2]) == ("hunter3", "-phunter3")
    assert moved.telemetry.access.ca_file == str(tmp_path / "ca.pem")


def test_a_reproduction_never_runs_something_else(reproduction, tmp_path):
    space = space_in(tmp_path, **confidential(port=2))
    with pytest.raises(InputError, match="more than a secret has changed"):
        load_plan(reproduction)
    space.path.unlink()
    with pytest.raises(InputError, match=r"borrows telemetry.scrape, .*phases.reset, .* cannot be read"):
        load_plan(reproduction)
    reproduction.write_text(yaml.safe_dump(yaml.safe_load(reproduction.read_text()) | confidential("mine")))
    assert load_plan(reproduction).experiment.telemetry.access.password == "mine"
