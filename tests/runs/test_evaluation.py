from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from faultstream.runs.evaluation import evaluate, total
from tests.support.outputs import alert, fault, result

TIMES = 10.0 * np.arange(101)


def measure(scores=None, **run):
    return evaluate(result(None if scores is None else {"default": scores}, **run))["default"]


@pytest.mark.parametrize(
    ("opened", "delays_s", "false", "stray"),
    [
        (110, (), 1, 0),
        (460, (), 1, 0),
        (470, (), 0, 1),
        (490, (), 0, 0),
        (500, (0,), 0, 0),
        (520, (20,), 0, 0),
        (610, (110,), 0, 0),
        (620, (), 0, 0),
        (630, (), 0, 0),
        (640, (), 0, 1),
    ],
)
def test_an_alert_counts_by_when_it_opens(opened, delays_s, false, stray):
    measured = measure(faults=[fault(500, 600)], alerts=[alert(opened)])

    assert (measured.delays_s, measured.false_alerts, measured.stray_alerts) == (delays_s, false, stray)


def test_only_a_detectors_own_first_alert_sets_its_delay():
    alerts = [alert(510, 520, "b"), alert(530, 540), alert(560)]

    measured = evaluate(result({"default": TIMES, "b": TIMES}, faults=[fault(500, 600)], alerts=alerts))

    assert (measured["default"].delays_s, measured["b"].delays_s) == ((30,), (10,))


def test_margins_are_in_hops_where_windows_are_longer_than_rows():
    run = result(faults=[fault(500, 600)], alerts=[alert(650)])
    settings = structs.replace(run.started.settings, window_s=60)

    measured = evaluate(replace(run, started=structs.replace(run.started, settings=settings)))

    assert measured["default"].delays_s == (150,)


def test_with_no_landed_fault_every_alert_is_false():
    measured = measure(faults=[fault(None, None)], alerts=[alert(200, 210), alert(1000)])

    assert (measured.faults, measured.false_alerts, measured.stray_alerts) == (0, 2, 0)
    assert measured.quiet_windows == 90
    assert measured.auc is measured.auc_between is measured.median_delay_s is None


def test_a_fault_that_is_never_cleared_lasts_to_the_last_window():
    measured = measure(TIMES, faults=[fault(500, None)], alerts=[alert(1000)])

    assert (measured.delays_s, measured.auc, measured.auc_between) == ((500,), 1.0, None)


def test_drift_earns_auc_but_no_auc_between():
    measured = measure(TIMES, faults=[fault(500, 600)])

    assert measured.auc == pytest.approx(38 / (38 + 37))
    assert measured.auc_between == 0


def test_margins_and_unscored_windows_count_for_neither_side():
    scores = np.zeros(101)
    scores[51:61] = 1
    scores[[49, 50, 61, 62, 63]] = 9
    scores[[30, 55]] = np.nan
    assert measure(scores, faults=[fault(500, 600)]).auc == 1

    for outside in (48, 64):
        assert measure(scores + 9 * (np.arange(101) == outside), faults=[fault(500, 600)]).auc < 1


def test_a_window_in_one_faults_margin_is_still_faulty_in_the_next():
    assert measure(1.0 * (TIMES == 510), faults=[fault(500, 510), fault(510, 520)]).auc == 0.75


def test_only_the_first_detector_is_credited_with_the_suspects():
    rankings = [("carts",), ("a", "b", "carts"), ("a", "b", "c", "carts"), ()]
    faults = [fault(200 + 100 * i, 220 + 100 * i, suspects=names) for i, names in enumerate(rankings)]

    first, second = evaluate(result({"default": TIMES, "b": TIMES}, faults=faults)).values()

    assert (first.top_1, first.top_3, second.top_1, second.top_3) == (1, 2, None, None)


def test_totals_add_counts_pool_delays_and_average_the_defined_aucs():
    runs = [
        measure(faults=[fault(300, 320), fault(500, 600)], alerts=[alert(310, 320), alert(520)]),
        measure(TIMES, faults=[fault(500, None)], alerts=[alert(200, 210), alert(900)]),
        measure(alerts=[alert(200)]),
    ]

    both = total(runs)

    assert (both.detected, both.faults, both.false_alerts, both.top_1) == (3, 3, 2, 3)
    assert (both.median_delay_s, both.auc, both.auc_between) == (20, 0.75, 0.5)
