"""Keys in other spellings, and the hints for unknown keys, in each kind of file that users write."""

import pytest
import yaml

from faultstream.agent.config import parse_config
from faultstream.campaigns.space import load_space
from faultstream.errors import InputError
from faultstream.experiments.loading import load_plan
from faultstream.experiments.plugins import create_sources
from faultstream.producers.prometheus.queries import queries_of
from faultstream.streams.roles import roles_of

PLAIN = """
target: {namespaces: [shop]}
telemetry:
  prometheus: http://localhost:9090
  access: {token: s3cretOne, headers: {X-Scope-OrgID: shop}}
  queries: {Errors: {promql: up, min_change: 1}}
sources: {More: {kind: scrape, targets: {Carts: "http://localhost:1/metrics"}}}
phases: {baseline: 5m, reset_timeout: 1m}
labels: {Team: a, team: b}
"""
RESPELLED = """
Target: {NAMESPACES: [shop]}
Telemetry:
  Prometheus: http://localhost:9090
  Access: {Token: s3cretTwo, Headers: {X-Scope-OrgID: shop}}
  Queries: {Errors: {PromQL: up, minChange: 1}}
Sources: {More: {Kind: scrape, Targets: {Carts: "http://localhost:1/metrics"}}}
Phases: {Baseline: 5m, reset-timeout: 1m}
Labels: {Team: a, team: b}
"""


@pytest.fixture
def save(tmp_path):
    def save(text, name="e.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_an_experiment_means_the_same_in_any_spelling(save):
    plain = load_plan(
        save(PLAIN + "faults: [{kind: memory, target: a, size_mb: 1, ramp: {size_mb: [5, 9]}}]")
    )
    other = load_plan(
        save(RESPELLED + "FAULTS: [{Kind: Memory, Target: a, SizeMB: 1, Ramp: {sizeMb: [5, 9]}}]")
    )
    assert [step.fault.size_mb for step in other.steps] == [5, 9]
    assert (other.digest, other.faults, other.queries) == (plain.digest, plain.faults, plain.queries)
    assert other.experiment.labels == {"Team": "a", "team": "b"}
    assert other.experiment.telemetry.access.headers == {"X-Scope-OrgID": "shop"}


def test_a_file_overrides_the_one_that_it_extends_in_another_spelling(save):
    save(PLAIN, "base.yaml")
    plan = load_plan(
        save("""
        Extends: base.yaml
        PHASES: {BASELINE: 7m}
        Telemetry: {Queries: {Errors: {PromQL: down}}}
        Sources: {More: {TARGETS: {Carts: "http://localhost:2/metrics"}}}
        """)
    )
    assert (plan.experiment.phases.baseline, plan.experiment.phases.reset_timeout) == (420, 60)
    assert [(query.promql, query.min_change) for query in plan.queries] == [("down", 1)]
    assert plan.experiment.sources["More"]["targets"] == {"Carts": "http://localhost:2/metrics"}


def test_a_campaigns_reproduction_holds_no_secret_in_any_spelling(save):
    space = load_space(save(RESPELLED + "Targets: [carts]\nTemplates: [{Fault: {Kind: loss, Percent: 7}}]"))
    text = space.experiment_text(space.candidates[0])
    assert "s3cret" not in text
    assert yaml.safe_load(text)["faults"] == [{"kind": "loss", "target": "carts", "percent": 7}]
    assert load_plan(save(text, "again.yaml")).experiment.telemetry.access.token == "s3cretTwo"


def test_the_other_files_take_any_spelling(tmp_path):
    rule = {"Type": "Schema-Drift", "atCall": 2, "Params": {"Rename": {"Id": "ID"}}}
    [fault] = parse_config({"Faults": [rule]}, "faults.json").faults
    assert (fault.at_call, fault.params.rename) == (2, {"Id": "ID"})
    assert roles_of({"CPU": {"Min-Change": 2}}, "")[0].min_change == 2
    assert queries_of({"Up": {"PROMQL": "up"}}, "")[0].name == "Up"
    [source] = create_sources({"A": {"KIND": "scrape", "Targets": {"B": "http://localhost:1/"}}}, tmp_path)
    assert (source.name, list(source.targets)) == ("A", ["B"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extend: a.yaml", 'unknown key "extend"; did you mean "extends"?'),
        ("recovery: 5m", 'unknown key "recovery"; it belongs under phases'),
        ("fault: []", 'unknown key "fault"; did you mean "faults"? If not, it belongs under phases'),
        ("load: {rates: 5}", 'load: unknown key "rates"; did you mean "rate"?'),
        ("load: {step: 5}", 'load: unknown key "step"; it belongs under telemetry'),
        ("load: {steps: 5}", 'unknown key "steps"; the keys here are generator, url, rate, timeout,'),
        ("faults: [{kind: cpu, target: a, delay: 1}]", 'key "delay"; it belongs to the kind latency'),
        ("faults: [{kind: kill, target: a, delai: 1}]", "the keys here are kind, target, duration, ramp"),
        ("faults: [{kind: kill, target: a, checks: []}]", 'key "checks"; it belongs at the top level'),
        ("faults: [{kind: kill, Kind: cpu}]", 'faults[0]: "kind" and "Kind" are the same key; keep one'),
        ("faults: [{kind: partial_write, target: a, mode: x}]", "unknown; choose from lost_ack, subset"),
        ("telemetry: {token: a}", 'telemetry: unknown key "token"; it belongs under telemetry.access'),
        (
            "telemetry: {scrape: {web: {URI: a}}}",
            'telemetry.scrape.web: unknown key "URI"; the keys here are url,',
        ),
    ],
)
def test_a_hint_names_only_what_is_valid_at_that_place(save, text, message):
    with pytest.raises(InputError) as caught:
        load_plan(save(f"target: sandbox\nphases: {{baseline: 1m}}\n{text}"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "written", ["Password: a,hunter2", "Password:hunter2", "password hunter2", "Token: a,hunter2=b"]
)
def test_a_secret_that_yaml_takes_for_a_key_is_not_repeated(save, written):
    with pytest.raises(InputError, match=r"telemetry\.access") as caught:
        load_plan(save(f"phases: {{baseline: 1m}}\nTelemetry: {{ACCESS: {{{written}}}}}"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("key", "home"), [("delay_s", "under faults[0].params"), ("seed", "at the top level")]
)
def test_a_rules_misplaced_key_is_told_where_it_belongs(key, home):
    with pytest.raises(InputError) as caught:
        parse_config({"faults": [{"type": "slow", "rate": 1, key: 1}]}, "faults.json")
    assert f'faults[0]: unknown key "{key}"; it belongs {home}; the keys here are type, ' in str(caught.value)
