"""The default detector, through the pipeline, on a made-up system of six services."""

import numpy as np
import pytest

from faultstream.events import Alert, Score
from tests.support import runs
from tests.support.runs import START, only

SERVICES = ("edge", "api", "carts", "db", "mail", "search")
CALLS = (("edge", "api"), ("api", "carts"), ("carts", "db"), ("api", "mail"), ("edge", "search"))
METRICS = ("cpu", "latency", "requests", "errors")
SERIES = [f'{metric}{{service="{service}"}}' for service in SERVICES for metric in METRICS]
BASELINE = 60


def of(service, *metrics):
    return [SERIES.index(f'{metric}{{service="{service}"}}') for metric in metrics or METRICS]


def everywhere(*metrics):
    return [column for service in SERVICES for column in of(service, *metrics)]


def system(steps, seed=0):
    values = 100 * np.exp(0.05 * np.random.default_rng(seed).normal(size=(steps, len(SERIES))))
    values[:, everywhere("errors")] = 0
    return values


def outputs(values, series=SERIES, **settings):
    settings = {"baseline_until": START + BASELINE - 1, "window_s": 1} | settings
    frames = [runs.frame(step, row, series) for step, row in enumerate(values.tolist())]
    return runs.outputs_of(runs.started(sources=runs.SOURCES[:1], **settings), frames)


def alerts(values, **settings):
    return list({alert.opened: alert for alert in only(Alert, outputs(values, **settings))}.values())


def spans(values, **settings):
    found = alerts(values, **settings)
    return [(a.opened - START, a.closed and a.closed - START, a.suspects[0]) for a in found]


@pytest.mark.slow
@pytest.mark.parametrize("baseline", [30, 300])
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_and_lone_spikes_raise_no_alert(baseline, seed):
    values = 100 * np.exp(0.05 * np.random.default_rng(seed).standard_t(3, (1000, len(SERIES))))
    values[400::50, of("db")] *= 100
    assert spans(values, baseline_until=START + baseline - 1) == []


@pytest.mark.slow
def test_repeated_values_raise_no_alert():
    assert spans(system(100).repeat(10, axis=0)) == []


def test_bursts_that_the_baseline_had_raise_no_alert_and_an_incident_there_hides_no_fault():
    values = system(400)
    values[20:22, of("mail", "cpu", "latency")] *= 4
    values[300:302, of("mail", "cpu", "latency")] *= 3.5
    assert spans(values, baseline_until=START + 199) == []
    values[50:52] *= 100
    values[350:370, of("db", "cpu", "latency", "requests")] *= 10
    assert spans(values, baseline_until=START + 199) == [(351, 371, "db")]


def test_a_move_just_short_of_an_alert_is_not_learned_while_it_is_new():
    values = system(10).repeat(5, axis=0)  # Few values, so one more would move the spread far.
    values[40:, of("carts", "cpu")] = 4 * system(10)[:, of("carts", "cpu")]
    scores = only(Score, outputs(values, baseline_until=START + 29))
    second, *later = (score for score in scores if 41 <= score.time - START <= 44)
    assert 3 < second.value < second.threshold
    assert min(score.value for score in later) > 0.9 * second.value


@pytest.mark.slow
def test_a_long_fault_is_one_alert_that_closes_on_recovery():
    values = system(2200)
    values[100:2100, of("carts", "latency", "cpu")] *= 2.5
    assert spans(values) == [(101, 2101, "carts")]
    during = [score for score in only(Score, outputs(values)) if 101 <= score.time - START < 2100]
    assert all(score.value > score.threshold for score in during)


def test_a_faint_fault_over_many_series_is_one_alert():
    series = [f'cpu{{service="s{number}"}}' for number in range(400)]
    values = 100 * np.exp(0.01 * np.random.default_rng(0).normal(size=(140, len(series))))
    values[100:130] *= 1.09
    assert [span[:2] for span in spans(values, series=series)] == [(101, 131)]


def test_an_open_alert_hides_no_fault_elsewhere():
    values = system(300)
    values[100:250, of("db", "latency", "cpu")] *= 10
    values[150:180, of("search", "latency", "cpu")] *= 4
    assert spans(values) == [(101, 251, "db"), (151, 181, "search")]


def test_a_fault_that_spreads_stays_one_alert():
    values = system(200)
    for late, service in enumerate(["db", "carts", "api", "edge", "mail", "search"]):
        values[100 + late : 150, of(service, "latency", "cpu")] *= 8
    assert [span[:2] for span in spans(values, calls=CALLS)] == [(101, 151)]


@pytest.mark.slow
def test_slow_drift_is_followed_and_a_fault_on_top_is_told_from_what_had_become_usual():
    values = system(3000) * np.geomspace(1, 10, 3000)[:, None]
    values[2900:2920, of("mail", "latency")] *= 10
    [alert] = alerts(values)
    [first, *_] = alert.evidence
    assert (alert.opened - START, first.series) == (2901, 'latency{service="mail"}')
    assert (first.usual, first.value) == (pytest.approx(900, rel=0.1), pytest.approx(9500, rel=0.2))


def test_load_is_no_fault_and_hides_none():
    load = np.exp(0.7 * np.sin(np.arange(300) / 4))
    load[150:] = 3.5  # Well past anything in the baseline.
    values = system(300)
    values[:, everywhere("cpu", "requests")] *= load[:, None]
    values[100:110, of("db", "cpu")] *= 4  # Within the range that the load gives it.
    assert spans(values) == [(101, 111, "db")]


def test_the_call_graph_tells_a_cause_from_the_callers_that_suffer_more():
    values = system(130)
    values[100:120, of("db", "latency")] *= 2.2
    values[100:120, of("carts", "latency") + of("api", "latency")] *= 3
    assert spans(values)[0][2] in {"carts", "api"}
    assert spans(values, calls=CALLS)[0][2] == "db"


def first_suspect_of_delays(caller_metric, callee_metric, callee_unit, caller_adds, callee_adds):
    """A steady caller with three latencies and a noisy callee with one, all near 2 until they slow down."""
    series = [f'{caller_metric}{{quantile="{q}",service="carts"}}' for q in (0.5, 0.9, 0.99)]
    noise = np.random.default_rng(0).normal(size=(130, 4))
    values = 2 * np.exp([0.05, 0.05, 0.05, 0.3] * noise)
    values[100:120] += [caller_adds] * 3 + [callee_adds]
    values[:, -1] /= callee_unit
    return spans(values, series=[*series, f'{callee_metric}{{service="db"}}'], calls=CALLS)[0][2]


@pytest.mark.parametrize(
    "metrics",
    [("latency_ms", "wait_p50_ms", 1), ("latency_ms", "query_duration_seconds", 1000), ("latency", "p50", 1)],
)
def test_a_caller_is_excused_the_time_that_it_waits_for_its_callee_and_no_more(metrics):
    assert first_suspect_of_delays(*metrics, caller_adds=100, callee_adds=100) == "db"
    assert first_suspect_of_delays(*metrics, caller_adds=100, callee_adds=20) == "carts"


def test_a_latency_of_unknown_unit_is_not_compared_with_one_in_seconds():
    assert first_suspect_of_delays("latency_seconds", "p50", 1e-3, caller_adds=100, callee_adds=20) == "carts"


def test_a_cycle_of_calls_does_not_excuse_a_service_its_own_delay():
    values = system(130)
    values[100:120, of("carts", "latency")] *= 10
    values[100:120, of("mail", "cpu")] *= 1.8
    assert spans(values, calls=(("carts", "db"), ("db", "carts")))[0][2] == "carts"


@pytest.mark.filterwarnings("error")
def test_the_largest_latencies_still_name_the_callee():
    values = system(130)
    values[100:120, of("carts", "latency") + of("db", "latency")] = 1.7e308
    assert spans(values, calls=CALLS)[0][2] == "db"


def test_what_only_the_outside_sees_is_put_down_to_the_entry_point():
    values = np.c_[system(130), np.zeros(130)]
    values[100:120, -1] = 0.25
    assert spans(values, series=[*SERIES, "failed"], calls=CALLS) == [(101, 121, "edge")]


def test_a_service_that_vanishes_is_blamed():
    values = system(150)
    values[100:120, of("mail")] = np.nan
    assert spans(values) == [(101, 121, "mail")]


def test_a_service_that_appears_is_learned_then_watched():
    values = system(200)
    values[:80, of("mail")] = np.nan
    values[150:170, of("mail", "latency")] *= 10
    assert spans(values) == [(151, 171, "mail")]


def test_gaps_neither_hide_a_fault_nor_end_its_alert():
    values = system(170)
    values[100:150, of("db", "latency")] *= 10
    values[1::3, of("db", "latency")] = values[2::3, of("db", "latency")] = np.nan
    assert spans(values) == [(105, 151, "db")]


def test_putting_up_with_more_false_alerts_finds_fainter_faults():
    values = system(130)
    values[100:120, of("db", "latency")] *= 1.9
    assert spans(values) == []
    assert [suspect for *_, suspect in spans(values, false_alerts_per_hour=60)] == ["db"]


def test_an_alert_that_outstays_its_time_becomes_the_new_normal():
    values = system(300)
    values[100:, of("api", "cpu")] *= 10
    values[250:270, of("api", "cpu")] *= 10
    assert spans(values) == [(101, None, "api")]
    assert spans(values, rebaseline_after_s=30) == [(101, 131, "api"), (251, 271, "api")]
