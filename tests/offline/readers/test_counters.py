import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from faultstream.events import Metric, SeriesRole
from faultstream.offline.readers.counters import convert_counters
from faultstream.offline.readers.options import ReadOptions
from faultstream.streams.glossary import Glossary
from tests.offline.readers.answers import alerts_of

ROWS = np.arange(200.0)
TIMES = 1_700_000_000 + 15 * ROWS
IN_FAULT = (ROWS >= 150) & (ROWS < 170)


def random():
    return np.random.default_rng(1)


def total(rate=100):
    return 5e6 + np.cumsum(random().poisson(15 * np.broadcast_to(rate, ROWS.shape)))


def noisy(level):
    return level * random().normal(1, 0.02, len(ROWS))


def restarted(values, *rows):
    for row in rows:
        values = np.where(row <= ROWS, values - values[row] + 700, values)
    return values


def staircase(step_s, interval_s, *, jitter_s=0.0, rate=100, stops_s=(np.inf, np.inf)):
    """Return the times and values of a range query over a counter that is scraped less often."""
    scrapes = np.arange(-interval_s, 3600, interval_s) + 0.4
    scrapes += random().uniform(-jitter_s, jitter_s, len(scrapes))
    busy_s = scrapes - np.clip(scrapes - stops_s[0], 0, stops_s[1] - stops_s[0] if stops_s[0] < np.inf else 0)
    times = np.arange(0.0, 3600, step_s)
    return times, 1e6 + np.floor(rate * busy_s)[np.searchsorted(scrapes, times, side="right") - 1]


def converted(series, times=TIMES, **options):
    """Return the converted values, the names of the counters, and the notes."""
    samples, notes = {name: (times, np.array(values, float)) for name, values in series.items()}, []
    uses = convert_counters(samples, ReadOptions(**options), notes)
    counters = {name for use in uses if use.taken_for == "counter" for name in use.names}
    return {name: values for name, (_, values) in samples.items()}, counters, notes


COUNTERS = {
    "nginx_ingress_controller_requests": total(),
    "value": total(),
    "Value #A": total() / 1000,
    "widgets": restarted(total(), 5, 20),
    "pg_stat_database_xact_commit": total(np.where(ROWS < 15, 100, 0)),
    "container_cpu_usage_seconds": total() / 1e4,
    "connections_accepted": total(),
    "request_duration_seconds_count": total(),
    "scraped_slowly": total()[(ROWS // 4 * 4).astype(int)],
    "with_holes": np.where(ROWS % 7 == 3, np.nan, total()),
    "http_errors": total(np.where(IN_FAULT, 20, 0.001)),
    "orders_created": total(),
    "user_logins": total() - 5e6,
    "kafka_server_messages_in": total(),
    "node_netstat_Tcp_ActiveOpens": total(),
    "rabbitmq_queue_messages_delivered": total(),
    "jvm_memory_allocated_bytes": total(),
    "haproxy_backend_sessions": total(),
    "total_connections": total() - 5e6,
    "upstream_response_time_count": total(),
    "node_cpu": total() / 100,
    "tmp_disk_tables": restarted(total(), 120),
    "energy_joules": restarted(total(), 120) / 7,
    "process_time_ms": total() * 0.37,
    "starts_quietly": total(100 * (ROWS > 8)),
    "rare_errors": ROWS // 70,
    "request_failures": 40 + np.cumsum(300 * IN_FAULT * (ROWS < 158)),
    'responses{code="500"}': 500 * (ROWS < 100) + ROWS % 100 // 30,
    "idle_total": np.full(200, 7),
    "crash_loop_total": np.where(IN_FAULT, ROWS % 2 * 50, total()),
    "node_disk_read_bytes_total": np.full(200, 4096),
}
GAUGES = {
    "constant": np.full(200, 3),
    "steps_up": ROWS // 40,
    "process_resident_memory_bytes": total(),
    "container_memory_working_set_bytes": total() - 4e6 * (ROWS > 120),
    "rabbitmq_queue_messages": restarted(total(), 120),
    "queue_messages_unacked": total(),
    "go_goroutines": total(),
    "db_connections": total(2) - 5e6 + 1000,
    "cache_entries": total(0.3),
    "errors": 20 * IN_FAULT,
    "timeouts": IN_FAULT * (ROWS - 140) // 4,
    "failed_pods": ROWS // 70,
    "seldom": ROWS % 120 // 30,
    "disk_used": total(),
    "process_start_time_seconds": TIMES,
    "active_requests": total(),
    "requests_per_second": total(),
    "request_latency_ms": total(),
    "users": np.minimum(50 * ROWS, 2000),
    "grows_late": np.cumsum(IN_FAULT * noisy(100)).round(),
    "ramp": np.minimum(2.5 * ROWS, 200).round(),
    "staged_requests": 100 * np.maximum(0, (ROWS - 80) // 8),
    "drift": total() / 7,
    "value": total() * 4096,
    "daily_cycle": (1e5 * (2 + np.sin(ROWS / 30))).round(),
    "requests": np.where(ROWS < 60, 50 * ROWS, noisy(3000)).round(),
    "noisy_trend": (100 * ROWS + 3 * noisy(1000)).round(),
    "node_memory_total": np.full(200, 16e9),
    "requests_total": noisy(100),
    "errors_total": IN_FAULT * noisy(20),
    "spiky_errors_total": (ROWS % 5 == 0) * 0.2,
    "smooth_total": 2 + np.sin(ROWS / 30),
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_is_recognized(name):
    assert converted({name: COUNTERS[name]})[1] == {name}


@pytest.mark.parametrize("name", GAUGES)
def test_a_gauge_is_left_as_it_is(name):
    assert_array_equal(converted({name: GAUGES[name]})[0][name], GAUGES[name])


@pytest.mark.parametrize(
    "name", ["disk_used", "drift", "ramp", "grows_late", "value", "failed_pods", "seldom"]
)
def test_a_gauge_that_only_rises_gets_a_note(name):
    assert converted({name: GAUGES[name], "noise": noisy(5), "constant": GAUGES["constant"]})[2] == [
        f'took "{name}" for a gauge: it only rises, but so may a level; if it is a counter, give --counters'
    ]


def test_a_quiet_series_is_a_counter_if_its_siblings_are():
    series = {'served{code="200"}': total(), 'served{code="500"}': ROWS // 90}
    assert converted(series)[1] == set(series)


def test_a_series_that_only_rises_is_a_gauge_if_its_siblings_are():
    assert not converted({'m{job="a"}': total(), 'm{job="b"}': noisy(5)})[1]


def test_series_without_a_name_are_judged_apart():
    series = {'value{job="a"}': total(), 'value{job="b"}': noisy(5), 'value{job="c"}': np.full(200, 3)}
    series['value{code="500"}'] = ROWS // 90
    assert converted(series)[1] == {'value{job="a"}', 'value{code="500"}'}


def test_the_notes_name_the_series_the_reason_and_the_flag():
    assert converted({"served": total(), "legend_total": noisy(5), "n_total": total()})[2] == [
        "2 counters became rates a second",
        'took "served" for a counter: its metric only rises, apart from restarts; '
        "if it is none, give --gauges",
        'took "legend_total" for a gauge: it is named like a counter but often falls; '
        "if it is a counter, give --counters",
    ]


def test_the_flags_settle_it_and_the_narrower_selector_wins():
    series = dict.fromkeys(['disk{pod="web-0"}', 'disk{pod="db-0"}', "a_total", "b_total"], total())
    _, counters, notes = converted(
        series, counters=("disk", "b_total", "typo"), gauges=("*_total", '{service="db"}')
    )
    assert counters == {'disk{pod="web-0"}', "b_total"}
    assert '--counters "typo" applies to no series' in notes


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("mysql_global_status_queries", "traffic"),
        ("mysql_global_status_questions", "traffic"),
        ("mysql_global_status_aborted_connects", "symptom"),
        ("mysql_global_status_connections", None),
        ("rabbitmq_queue_messages_delivered", "traffic"),
    ],
)
def test_a_converted_counter_has_the_role_of_its_rate_unless_the_user_gives_one(name, role):
    declared = [Metric(name, is_rate=True)]
    assert Glossary(declared=declared).meaning(name).role == role
    assert Glossary([SeriesRole(series="*", role="ignore")], declared=declared).is_ignored(name)


def test_a_restart_of_one_pod_in_a_sum_makes_no_spike():
    rates = converted({"n_total": total() - 2e6 * (ROWS >= 100)})[0]["n_total"]
    assert (np.flatnonzero(np.isnan(rates)).tolist(), np.nanmax(rates) < 110) == ([0, 100], True)


@pytest.mark.parametrize(
    ("step_s", "interval_s", "jitter_s"),
    [(15, 60, 0), (14, 30, 0), (25, 30, 0), (1, 15, 0), (15, 30, 1), (10, 45, 0), (5, 60, 3), (60, 300, 0)],
)
def test_a_staircase_has_level_rates_and_its_standstill_is_zero(step_s, interval_s, jitter_s):
    times, values = staircase(step_s, interval_s, jitter_s=jitter_s, stops_s=(2100, 3000))
    rates = converted({"n_total": values}, times)[0]["n_total"]
    lag_s = 2.25 * interval_s + step_s
    is_busy = ((times > lag_s) & (times < 2100)) | (times > 3000 + lag_s)
    assert_allclose(rates[is_busy], 100, rtol=0.02 + 2 * jitter_s / interval_s)
    # One scrape that brings nothing may have been missed, so a standstill shows at the second.
    assert not rates[(times > 2100 + 3.125 * interval_s + step_s) & (times < 3000)].any()
    assert not (rates[times < 2100] == 0).any()


@pytest.mark.parametrize(("step_s", "interval_s"), [(15, 60), (1, 60), (14, 30), (25, 30), (5, 15)])
def test_a_missed_scrape_is_spread_over_both_intervals(step_s, interval_s):
    times, values = staircase(step_s, interval_s)
    levels = np.unique(values)
    values[values == levels[45]] = levels[44]
    rates = converted({"n_total": values}, times)[0]["n_total"][times > 2 * interval_s]
    assert np.count_nonzero(rates == 0) <= 1
    assert_allclose(rates[rates > 0], 100, rtol=0.02)


@pytest.mark.parametrize("phases", [(0, 1), (0, 0, 1), (0, 0, 2), (0, 0, 1, 2, 3)])
def test_a_sum_of_staircases_is_level_over_their_period(phases):
    each = np.cumsum(random().poisson(1500 * ~IN_FAULT))
    values = sum(each[((ROWS - phase) // 4 * 4 + phase).clip(0).astype(int)] for phase in phases)
    rates, _, notes = converted({"n_total": values})
    assert_allclose(rates["n_total"][10:150], 100 * len(phases), rtol=0.06)
    assert not rates["n_total"][159:170].any()
    assert "every 1m" in notes[1]


def test_each_staircase_has_its_own_interval():
    times, slow = staircase(15, 60)
    rates, _, notes = converted(
        {"a_total": slow, "b_total": staircase(15, 30)[1], "c_total": 100 * times}, times
    )
    assert_allclose([each[5:] for each in rates.values()], 100, rtol=0.001)
    assert (
        notes[1] == 'the rates of "a_total" and 1 more are held between scrapes, which come every 30s to 1m'
    )


def test_rare_errors_share_the_interval_of_their_target_once_they_are_many():
    times, requests = staircase(15, 60)
    errors = 1.0 * (times > 600) + 600 * (times > 1200) + 600 * (times > 1260)
    series = {'n_total{job="a"}': requests, 'e_total{job="a"}': errors, 'e_total{job="b"}': errors}
    _, shared, apart = converted(series, times)[0].values()
    assert_allclose([15 * shared[40:43], 15 * apart[40:43]], [[0, 1, 0]] * 2)
    assert_allclose([shared[80:91], apart[80:91]], [[0, *[10] * 9, 0], [0, *[40, 0, 0, 0] * 2, 0, 0]])


def test_a_hole_in_a_staircase_makes_no_spike():
    times, values = staircase(15, 60)
    values[150:161] = np.nan
    assert_allclose(converted({"n_total": values}, times)[0]["n_total"][161:], 100)


@pytest.mark.parametrize("size", [1, 25])
@pytest.mark.parametrize("chance", [0.03, 0.1, 0.3, 0.6])
def test_rare_events_are_no_staircase(chance, size):
    events = size * (random().random((20, 200)) < chance)
    rates = converted({f'n_total{{a="{n}"}}': np.cumsum(each) for n, each in enumerate(events)})[0]
    assert_allclose(15 * np.array(list(rates.values()))[:, 1:], events[:, 1:])


def test_a_few_ticks_of_cpu_time_are_no_staircase():
    ticks = random().poisson(2.5, (50, 200)) / 100
    notes = converted({f'cpu_seconds_total{{a="{n}"}}': np.cumsum(each) for n, each in enumerate(ticks)})[2]
    assert notes == ["50 counters became rates a second"]


@pytest.mark.parametrize("cut", [100, 151, 152, 153, 160, 215])
def test_no_rate_uses_a_later_sample(cut):
    times, values = staircase(14, 30, jitter_s=1, stops_s=(2100, 3000))
    whole, short = (converted({"served": values[:end]}, times[:end])[0]["served"] for end in (None, cut))
    assert_array_equal(short, whole[:cut])


@pytest.mark.parametrize(
    ("header", "values", "is_faulty"),
    [
        ('served_requests{service="api"}', total(100 * ~IN_FAULT), True),
        ('mysql_global_status_queries{service="api"}', total(100 * ~IN_FAULT), True),
        ('served_requests{service="api"}', restarted(total(), 150), False),
        ('requests_total{service="api"}', total(100 * ~IN_FAULT)[(ROWS // 3 * 3).astype(int)], True),
        ('sum(rate(errors_total{service="api"}[5m]))', noisy(2) * (1 + 2 * IN_FAULT), True),
    ],
    ids=["no _total", "ignored as a total", "restart", "staircase", "query"],
)
def test_a_replay_alerts_on_the_fault_alone(tmp_path, header, values, is_faulty):
    csv.writer(text := io.StringIO()).writerows([("time", header), *zip(TIMES, values, strict=True)])
    alerts = alerts_of(tmp_path, text.getvalue(), "export.csv")
    within_s = 105 if header.startswith("requests_total") else 75  # Two scrapes of 45 s, and a row.
    assert [(0 <= each["opened"] - TIMES[150] <= within_s, each["suspects"]) for each in alerts] == [
        (True, ["api"])
    ] * is_faulty
