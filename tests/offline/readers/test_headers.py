import pytest

from faultstream.offline.readers.headers import series_name
from faultstream.series import fold_series, metric_of
from faultstream.streams.conventions import conventional_meaning

FAILED, ALL = 'sum(rate(r_total{app="api",code=~"5.."}[1m]))', 'sum(rate(r_total{app="api"}[1m]))'
QUERIES = {
    'sum(rate(http_errors_total{service="api"}[5m]))': ("http_errors:rate", "symptom", "up"),
    'sum(rate(http_errors_total{service="api"}[1m]))': ("http_errors:rate", "symptom", "up"),
    'irate(requests_total{job="api",code=~"5.."}[$__rate_interval])': ("requests:rate", "symptom", "up"),
    'increase(requests_total{pod=~"api-.*",env="$env"}[${__range}])': ("requests:rate", "traffic", "down"),
    'histogram_quantile(0.9, sum by (le) (rate(r_seconds_bucket{app="api"}[5m])))': (
        "r_seconds",
        "symptom",
        "up",
    ),
    'histogram_quantile($q, rate(r_ms_bucket{app="api"}[5m])) / 1000': ("r_duration", "symptom", "up"),
    f"{FAILED} / {ALL} * 100": ("r:percent", "symptom", "up"),
    f"1 - {FAILED} / {ALL}": ("success:ratio", "symptom", "down"),
    f"topk(5, {FAILED}) * 60": ("r:per_min", "symptom", "up"),
    '100 - avg(irate(cpu_seconds_total{job="api",mode="idle"}[5m])) * 100': (
        "used:percent",
        "resource",
        "up",
    ),
    'sum(memory_bytes{app="api"}) / sum(memory_limit_bytes)': ("memory_bytes", "resource", "up"),
    'sum by (service) (rate(requests_total[5m])) {service="api"}': ("requests:rate", "traffic", "down"),
    "sum(rate(requests_total[5m])) by (service) api": ("requests:rate", "traffic", "down"),
    'sum(requests_total{service="api"})': ("requests_total", "traffic", "down"),
    'B sum(requests_total{service="api"})': ("requests_total", "traffic", "down"),
    'requests_total{service="api",code=~"5.."}': ("requests_total", "symptom", "up"),
    'requests_total{service="api"} offset 1h': ("requests_total", "traffic", "down"),
    'count(up{job="api"} == 0)': ("value", None, "both"),
}
NAMES = {
    '{__name__="a_total", service="api"}': 'a_total{service="api"}',
    'b {__name__="b", service="api"}': 'b{service="api"}',
    'Value {__name__="c", job="api"}': 'c{job="api"}',
    'Value {service="api"}': 'value{service="api"}',
    'Value #A {service="api"}': 'value{query="Value #A",service="api"}',
    'Value #B {service="api"}': 'value{query="Value #B",service="api"}',
    'A up{query="x"}': 'up{query="x",query_="A"}',
    "{service=api, code=500}": 'value{code="500",service="api"}',
    "cpu{service='a, b'}": 'cpu{service="a, b"}',
    "cpu.mean {service: db}": 'cpu.mean{service="db"}',
    'CPU{SERVICE="db"}': 'CPU{service="db"}',
}
UNCHANGED = (
    *("Value", "Value #A", "A-series", "Latency (ms)", "max(latency)", "Errors/sec", "GET /{id}", "A b"),
    *('cpu{service="a", mode="b"}', 'db_time{query="select count(*) from t_total where a != \\"\\""}', ""),
)


@pytest.mark.parametrize("header", QUERIES)
def test_a_query_gets_its_service_and_its_role(header):
    name = series_name(header)
    meaning = conventional_meaning(name)
    assert (metric_of(name), meaning.role, meaning.bad) == QUERIES[header]
    assert fold_series(name)[1] == "api"


@pytest.mark.parametrize("header", NAMES)
def test_grafanas_default_names(header):
    assert series_name(header) == NAMES[header]


@pytest.mark.parametrize("header", UNCHANGED)
def test_any_other_header_is_the_name(header):
    assert series_name(header) == header


def test_different_headers_get_different_names_that_stand_for_themselves():
    headers = [*QUERIES, *NAMES, *UNCHANGED]
    names = list(map(series_name, headers))
    assert len(set(names)) == len(headers)
    assert list(map(series_name, names)) == names


@pytest.mark.parametrize("offset", ["1h", "-5m", "1h30m", "$shift"])
def test_an_offset_keeps_the_metric(offset):
    assert metric_of(series_name(f"requests_total offset {offset}")) == "requests_total"


def test_a_dashboards_variable_is_no_service():
    assert fold_series(series_name('rate(a_total{service="$service"}[1m])'))[1] is None


def test_a_rate_is_kept_and_a_bare_sum_becomes_one(read):
    dataset = read("time,sum(rate(n_total[1m])),sum(n_total)\n1700000000,10,10\n1700000010,30,30\n")
    assert dataset.values[1].tolist() == [30, 2]
