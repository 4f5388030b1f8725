import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from faultstream.errors import InputError
from faultstream.experiments.loading import experiment_schema, load_plan
from faultstream.experiments.schedule import VERSION, FinishedTrials, lanes_of
from faultstream.runs.out_folder import claim_out
from faultstream.runs.recording import Recorder
from tests.support.runs import started
from tests.support.services import ROOT

CLUSTER = {
    "target": {"namespaces": ["shop"]},
    "telemetry": {"prometheus": "http://localhost:9090"},
    "load": {"url": "http://$namespace.localhost/"},
    "phases": {"baseline": "5m", "fault": "2m"},
    "faults": [{"kind": "loss", "target": "carts"}],
}
EXPERIMENTS = [
    path
    for path in (
        *ROOT.glob("examples/**/*.yaml"),
        *ROOT.glob("faultstream/**/demo.yaml"),
        *ROOT.glob("tests/formats/*/*.yaml"),
    )
    if "faults" in yaml.safe_load(path.read_text())
]


@pytest.fixture
def load(tmp_path):
    def load(**changes):
        (tmp_path / "e.yaml").write_text(yaml.safe_dump(CLUSTER | changes))
        return load_plan(tmp_path / "e.yaml")

    return load


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(experiment_schema())


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: path.name)
def test_every_shipped_experiment_loads_and_meets_the_schema(path, validator):
    assert load_plan(path).faults
    validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.slow
def test_the_shipped_schema_is_current_and_catches_a_misspelt_key():
    schema = json.loads((ROOT / "docs/experiment.schema.json").read_text())
    assert schema == experiment_schema(), "run: faultstream schema > docs/experiment.schema.json"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(CLUSTER | {"faults": [{"kind": "loss", "target": "a", "precent": 5}]}, schema)


def test_a_ramp_becomes_steps_that_each_have_an_end(load):
    [steps] = load(faults=[{"kind": "latency", "target": "carts", "ramp": {"delay": ["50ms", "1s"]}}]).faults
    assert [(s.id, s.label, s.fault.delay, s.fault.duration_s) for s in steps] == [
        ("1.1", "delay 50ms", 0.05, 120),
        ("1.2", "delay 1s", 1, 120),
    ]


def test_bounds_are_numbers_shares_or_multiples(load):
    checks = load(checks=[{"series": "cpu_cores", "below": "3x", "above": "5%"}]).checks
    assert [(c.side, c.bound, c.relative, c.during) for c in checks] == [
        ("below", 3, True, ("fault", "recovery")),
        ("above", 0.05, False, ("baseline", "fault", "recovery")),
    ]


def test_a_file_extends_another_key_by_key(load, tmp_path):
    load()
    (tmp_path / "child.yaml").write_text("extends: e.yaml\nphases: {fault: 10s}\nchecks:\n")
    phases = load_plan(tmp_path / "child.yaml").experiment.phases
    assert (phases.baseline, phases.fault) == (300, 10)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chekcs": []}, 'unknown key "chekcs"; did you mean "checks"?'),
        ({"faults": [{"kind": "cpu", "target": "a", "duraton": "1m"}]}, 'faults[0]: unknown key "duraton"'),
        ({"faults": [{"kind": "cpu", "target": "a", "duration": "2 mins"}]}, 'faults[0].duration: "2 mins"'),
        ({"faults": [{"kind": "cpu", "target": "a", "duration": 0}]}, "must be more than 0"),
        ({"faults": [{"kind": "latncy", "target": "a"}]}, "choose from"),
        (
            {"faults": [{"kind": "loss", "target": "a", "ramp": {"percent": [5, 500]}}]},
            "faults[0].ramp: percent",
        ),
        ({"faults": [{"kind": "loss", "target": "a", "ramp": {"percent": []}}]}, "at least one"),
        ({"checks": [{"series": "cpu_core", "below": 1}]}, 'no metric "cpu_core"; did you mean "cpu_cores"?'),
        ({"checks": [{"series": "rate(x[1m])", "below": 1}]}, "exact labels"),
        ({"checks": [{"series": "cpu_cores"}]}, "needs a bound"),
        ({"checks": [{"series": "cpu_cores", "below": "fast"}]}, '"fast" is not a bound'),
        ({"abort": [{"series": "load_error_rate", "above": 1}]}, "abort[0].series"),
        ({"injector": "local"}, "namespaces take chaos-mesh or litmus"),
        ({"target": {}}, "needs either"),
        ({"phases": {"baseline": "20s"}}, "must be at least 55s"),
        ({"detectors": ["ewm"]}, "detectors: detector 'ewm' is unknown"),
        ({"extends": "e.yaml"}, "in a circle"),
        ({"labels": {8080: "web"}}, "labels: YAML does not read one of the keys as text"),
        ({"version": 2}, "upgrade faultstream"),
        ({"target": {"namespaces": ["a", "b"]}, "load": {"url": "http://localhost/"}}, "$namespace"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, changes, message):
    with pytest.raises(InputError, match=r"e\.yaml: ") as caught:
        load(**changes)
    assert message in str(caught.value)


def test_two_tools_cross_over_in_counterbalanced_order(load):
    plan = load(injector=["chaos-mesh", "litmus"], repetitions=2, target={"namespaces": ["a", "b"]})
    lanes = lanes_of(plan, Path("out"))
    assert ["".join(trial.injector[0] for trial in lane) for lane in lanes] == ["cllc", "lccl"]
    assert len({trial.folder for lane in lanes for trial in lane}) == 8


def test_an_abort_condition_that_could_never_be_met_is_refused(load):
    with pytest.raises(InputError, match=r"abort\[0\]: a bound must be a finite number"):
        load(abort=[{"series": "load_error_ratio", "above": float("nan")}])


def ledger_of(plan, out):
    with claim_out(out, "a series") as claim:
        return FinishedTrials(plan, claim, lanes_of(plan, out)[0])


def finish(plan, out, trial):
    ledger = ledger_of(plan, out)
    Recorder(trial.folder / "recording", started()).close()
    ledger.add(trial)


def test_a_series_resumes_with_more_repetitions_but_not_with_other_faults(load, tmp_path):
    plan = load(repetitions=2)
    [[first, second]] = lanes_of(plan, tmp_path)
    finish(plan, tmp_path, first)
    resumed = ledger_of(load(repetitions=3), tmp_path)
    assert (first in resumed, second in resumed) == (True, False)
    with pytest.raises(InputError, match="holds runs of another version"):
        ledger_of(load(repetitions=2, faults=[{"kind": "kill", "target": "carts"}]), tmp_path)


def test_a_series_resumes_with_its_keys_reordered_and_a_new_token(tmp_path):
    def plan_with(fault, token_file):
        telemetry = CLUSTER["telemetry"] | {"access": {"token_file": token_file}}
        text = yaml.safe_dump(
            CLUSTER | {"telemetry": telemetry, "faults": [fault], "repetitions": 2}, sort_keys=False
        )
        (tmp_path / "e.yaml").write_text(text)
        return load_plan(tmp_path / "e.yaml")

    plan = plan_with({"kind": "loss", "target": "carts"}, "old")
    [[trial, _]] = lanes_of(plan, tmp_path)
    finish(plan, tmp_path, trial)
    assert trial in ledger_of(plan_with({"target": "carts", "kind": "loss"}, "new"), tmp_path)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_series_that_a_release_began_resumes(version, tmp_path):
    sample = ROOT / f"tests/formats/v{version}"
    shutil.copy(sample / "progress.json", tmp_path)
    plan = load_plan(sample / "experiment.yaml")
    [trials] = lanes_of(plan, tmp_path)
    for trial in trials[:2]:
        Recorder(trial.folder / "recording", started()).close()
    ledger = ledger_of(plan, tmp_path)
    assert [trial in ledger for trial in trials] == [True, True, False, False]


def test_a_series_of_a_later_release_is_refused(load, tmp_path):
    (tmp_path / "progress.json").write_text(
        json.dumps({"version": VERSION + 1, "experiment": "", "finished": []})
    )
    with pytest.raises(InputError, match=r"progress\.json: .* upgrade faultstream"):
        ledger_of(load(repetitions=2), tmp_path)
