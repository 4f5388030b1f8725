"""Any text may name a metric or a label, as in Prometheus 3."""

import csv
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from faultstream.errors import InputError
from faultstream.events import Check
from faultstream.experiments.loading import load_plan
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prometheus import read_prometheus
from faultstream.offline.readers.tables import read_table
from faultstream.series import fold_series, format_series, metric_of, parse_series, services_of
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.glossary import Glossary
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.roles import roles_of
from tests.support.runs import pushed
from tests.support.system import FAULT, System

NAMES = st.text(min_size=1) | st.text('a.{}"\\,= é\n', min_size=1)
LATENCY = '{"GET /{id} latency_ms","service.name"="carts","équipe responsable"="a"}'


@given(NAMES, st.dictionaries(NAMES.filter("__name__".__ne__), st.text()))
def test_any_names_and_values_come_back(metric, labels):
    name = format_series(metric, labels)
    assert (parse_series(name), metric_of(name)) == ((metric, labels), metric)


@pytest.mark.parametrize(
    "name",
    [
        '{"http.requests", "k8s.io/app"="carts"}',
        '{"k8s.io/app"="carts","http.requests",}',
        '{__name__="http.requests", "k8s.io/app"="carts"}',
        'http.requests{"k8s.io/app"="carts"}',
        'http.requests{k8s.io/app="carts"}',
    ],
)
def test_each_way_to_write_a_series_is_read(name):
    assert (parse_series(name), metric_of(name)) == (
        ("http.requests", {"k8s.io/app": "carts"}),
        "http.requests",
    )


def test_an_answer_of_prometheus_3_is_read():
    """The file is what Prometheus 3.5 answered to `{"GET /{id}_total"}[3s]`."""
    dataset = read_prometheus(Path(__file__).with_name("prometheus3.json"), ReadOptions())
    [name] = dataset.series
    assert fold_series(name) == (
        '{"GET /{id}_total",http.response.status_code="500",job="collector",service="carts",'
        '"équipe responsable"="a"}',
        "carts",
    )
    assert dataset.values[-1, 0] == pytest.approx(10, rel=0.01)


def test_a_quoted_counter_in_a_csv_header_becomes_a_rate(tmp_path):
    header = ["time", '{"http.requests_total", "service.name"="carts"}', '{"cpu", "service.name"="db"}']
    with (tmp_path / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, [1700000000, 10, 1], [1700000010, 40, 2]])
    dataset = read_table(tmp_path / "m.csv", ReadOptions())
    assert (services_of(dataset.series), dataset.values[1].tolist()) == (["carts", "db"], [3, 2])


def test_conventions_and_roles_read_quoted_names():
    assert Glossary().meaning('{"http.requests", "http.response.status_code"="503"}').measure == "errors"
    for selector in '{"GET /{id} latency_ms"}', '{"équipe responsable"="a"}', 'GET*{service="carts"}':
        glossary = Glossary(roles_of({selector: "ignore"}, "roles.yaml"))
        assert [glossary.is_ignored(name) for name in (LATENCY, '{"GET /{other}"}')] == [True, False]


def test_an_experiment_may_check_any_name_in_quotes(tmp_path):
    def load(series):
        experiment = {
            "target": "sandbox",
            "phases": {"baseline": "1m", "fault": "10s"},
            "faults": [{"kind": "kill", "target": "db"}],
            "checks": [{"series": series, "below": 1}],
        }
        (tmp_path / "e.yaml").write_text(yaml.safe_dump(experiment))
        return load_plan(tmp_path / "e.yaml")

    assert [check.series for check in load(LATENCY).checks] == [LATENCY]
    for mistake in "errors / requests", '{service="db"}', '{"a",b=~"c"}':
        with pytest.raises(InputError, match="write a name and exact labels"):
            load(mistake)


def test_a_quoted_series_is_checked_blamed_and_exported():
    system = System()
    system.add(LATENCY, 50)[FAULT] += 400
    system.fault("carts")
    selector = '{"GET /{id} latency_ms", service="carts"}'
    check = Check(name="fast", series=selector, side="below", bound=100, during=("fault",))
    played = system.play(checks=(check,))
    assert [(alert.severity, alert.culprit) for alert in played.alerts] == [("impact", "carts")]
    assert [(each.series, each.outcome) for each in played.verdict.checks] == [(LATENCY, "fail")]

    pipeline, exporter = Pipeline.start(system.started()), Exporter()
    for event in system.events()[:95]:
        pushed(pipeline, event)
    exporter.track(pipeline)
    families = text_string_to_metric_families(generate_latest(exporter).decode())
    [evidence] = (family for family in families if family.name == "faultstream_outage_evidence")
    assert evidence.samples[0].labels["series"] == fold_series(LATENCY)[0]
