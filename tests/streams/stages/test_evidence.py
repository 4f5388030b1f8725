"""What an experiment's verdict makes of bounds, ranges, waiting requests and a system that stays down."""

import math

import pytest

from faultstream.events import INJECTOR, Check, Expectations, FaultEvent, Frame, Phase, Source
from tests.support import runs
from tests.support.runs import START, outputs_of, verdict_of

SOURCES = (Source("control", "runs"), INJECTOR, Source("metrics", "metrics"))
RPS, UP, ERRORS = 'rps{service="carts"}', 'up{service="carts"}', 'errors{service="carts"}'


def verdict_on(step_of, *checks, fault=(50, 60), **settings):
    """`step_of` gives a step's values by series, and under other keys the rest of its frame."""
    phases = ("baseline", -1), ("fault", fault[0]), ("recovery", fault[1])
    stream = [
        Phase(run="run", source="control", time=START + t, name=name, planned_s=1) for name, t in phases
    ]
    for state, step in zip(("active", "cleared"), fault, strict=True):
        fields = {"fault": "1", "state": state, "target": "carts", "kind": "kill"}
        stream.append(FaultEvent(run="run", source=INJECTOR.name, time=START + step, **fields))
    for step in range(90):
        values = {RPS: 10.0 + step % 2} | step_of(step)
        marks = {key: values.pop(key) for key in Frame.__struct_fields__ if key in values}
        values = {name: value for name, value in values.items() if value is not None}
        frame = {"series": tuple(values), "values": list(values.values()), **marks}
        stream.append(Frame(run="run", source="metrics", time=START + step, **frame))
    stream += [runs.progress(source.name, 89, done=True) for source in SOURCES]
    start = runs.started(sources=SOURCES, checks=checks, **settings)
    outputs = outputs_of(start, stream)
    assert outputs_of(start, stream, restore_at=[20, *range(42, len(stream), 7)]) == outputs
    return verdict_of(outputs)


def check(series="latency", bound=20, **fields):
    return Check(**{"name": "check", "series": series, "side": "below", "bound": bound} | fields)


def outcomes(verdict):
    return [result.outcome for result in verdict.checks]


def averaged(step, range_s, harm=(50, 60)):
    """A latency of 1, and of 100 under harm, as a query with that range shows it."""
    harmed = sum(harm[0] < each <= harm[1] for each in range(step - range_s + 1, step + 1))
    return {"latency": 1 + 99 * harmed / range_s, "ranges_s": {"latency": range_s}}


@pytest.mark.parametrize(
    ("range_s", "bound", "expected"),
    [
        (5, 20, ["pass", "fail", "pass"]),
        (20, 20, ["pass", "fail", "pass"]),
        (20, 90, ["pass", "inconclusive", "pass"]),
        (35, 90, ["pass", "inconclusive", "inconclusive"]),
    ],
)
def test_harm_in_a_range_is_the_faults_and_a_shorter_phase_cannot_pass(range_s, bound, expected):
    assert outcomes(verdict_on(lambda step: averaged(step, range_s), check(bound=bound))) == expected


def test_a_window_across_a_faults_end_is_not_the_recoverys():
    def step_of(step):
        return {"latency": 100 if 50 < step <= 61 else 1}

    verdict = verdict_on(step_of, check(statistic="worst"), fault=(50, 60.9))
    assert outcomes(verdict) == ["pass", "fail", "pass"]


@pytest.mark.parametrize(("harm_until", "outcome"), [(60, "inconclusive"), (70, "fail")])
def test_a_recovery_that_a_range_hides_is_not_said_to_be_late(harm_until, outcome):
    verdict = verdict_on(
        lambda step: averaged(step, 12, (50, harm_until)), expect=Expectations(recovered_within_s=5)
    )
    assert outcomes(verdict) == [outcome]


@pytest.mark.parametrize(
    ("ends", "ratio", "outcome"), [(70, 0, "pass"), (70, 0.3, "inconclusive"), (99, 0, "inconclusive")]
)
def test_a_fault_is_held_to_what_becomes_of_the_requests_that_it_left_waiting(ends, ratio, outcome):
    def step_of(step):
        if 55 < step < ends:
            return {"ratio": 0, "at_least": ("ratio",), "pending": ("ratio",), "waiting_since": START + 55}
        return {"ratio": ratio * (step == ends)}

    assert outcomes(verdict_on(step_of, check("ratio", 0.02, during=("fault",)))) == [outcome]


@pytest.mark.parametrize(
    ("side", "value", "outcome"),
    [("below", 1, "pass"), ("below", 9, "inconclusive"), ("above", 1, "fail"), ("above", 9, "inconclusive")],
)
def test_a_baseline_that_is_a_lower_bound_proves_only_one_way(side, value, outcome):
    def step_of(step):
        return {"latency": 1, "at_least": ("latency",)} if step <= 50 else {"latency": value}

    assert outcomes(verdict_on(step_of, check(bound=2, side=side, relative=True, during=("fault",)))) == [
        outcome
    ]


def test_the_worst_window_may_be_among_those_that_are_missing():
    def step_of(step):
        return {"latency": math.nan if 20 < step < 25 else 1}

    checks = [check(statistic=statistic, during=("baseline",)) for statistic in ("mean", "worst")]
    assert outcomes(verdict_on(step_of, *checks)) == ["pass", "inconclusive"]


@pytest.mark.parametrize(
    ("during_fault", "outcome", "value"),
    [({}, "pass", 0), ({ERRORS: 4}, "fail", 2), ({RPS: None, UP: 0}, "inconclusive", 0)],
)
def test_an_absent_optional_series_is_zero_only_while_its_service_reports(during_fault, outcome, value):
    def step_of(step):
        return {"optional": ("errors",)} | (during_fault if 55 < step <= 60 else {})

    [result] = verdict_on(step_of, check("errors", 1, during=("fault",))).checks
    assert (result.outcome, result.value) == (outcome, value)


@pytest.mark.parametrize(
    ("selector", "during_fault"),
    [
        ('errors{servce="carts"}', {ERRORS: 4}),
        (ERRORS, {"errors": 4}),
        ("errors", {RPS: None, "up": 0}),
    ],
)
def test_absence_is_no_zero_under_a_misspelt_label_or_a_sum_that_is_down(selector, during_fault):
    def step_of(step):
        return {"optional": ("errors",), "up": 1, "traffic": 5} | (during_fault if 55 < step <= 60 else {})

    assert outcomes(verdict_on(step_of, check(selector, 1, during=("fault",)))) == ["inconclusive"]


def test_errors_that_are_born_in_the_baseline_are_an_incident_and_are_noticed():
    def step_of(step):
        return {"optional": ("errors",)} | ({ERRORS: 9 + step % 2} if step > 15 else {})

    verdict = verdict_on(step_of, check("errors", 2, relative=True, during=("fault",)), fault=(39, 60))
    assert [incident.start - START for incident in verdict.baseline_incidents] == [16]
    assert (outcomes(verdict), verdict.faults[0].detected) == (["fail"], True)


def test_one_infinite_window_does_not_lift_a_mean():
    def step_of(step):
        return {"good": math.nan, "infinite": {"good": 1}} if step == 55 else {"good": 0}

    assert outcomes(verdict_on(step_of, check("good", 0.9, side="above", during=("fault",)))) == ["fail"]


def test_a_count_of_past_failures_does_not_say_that_the_system_is_down():
    def step_of(step):
        return {UP: int(not 50 < step <= 60), "load_requests_per_s": 30, "failed_jobs": 100 * (step > 50)}

    assert verdict_on(step_of).outcome == "pass"


def test_the_setup_names_the_services_that_a_check_watched():
    assert verdict_on(lambda _: {}, check("rps")).setup['the check "check" watched'] == "carts"


def test_a_relative_bound_goes_by_the_calm_part_of_the_baseline():
    def step_of(step):
        return {"latency": 100 if 10 < step < 30 or 50 < step <= 60 else 1}

    [result] = verdict_on(step_of, check(bound=3, relative=True, during=("fault",))).checks
    assert (result.outcome, result.bound) == ("fail", 3)


@pytest.mark.parametrize(
    ("usual", "harmed", "reason"),
    [
        ({UP: 1}, {UP: 0}, "what was up is not up again"),
        ({'cpu{service="db"}': 1}, {'cpu{service="db"}': None}, "what was up is not up again"),
        ({"load_requests_per_s": 30}, {"load_requests_per_s": 5}, "the load is not served again"),
        ({"load_error_ratio": 0}, {"load_error_ratio": 0.4}, "the load is not served again"),
        ({}, {RPS: 0}, "requests are not served again"),
        ({ERRORS: 0}, {ERRORS: 9}, "requests are not served again"),
    ],
)
def test_with_no_checks_the_system_must_come_back(usual, harmed, reason):
    back = verdict_on(lambda step: harmed if 50 < step <= 65 else usual)
    lost = verdict_on(lambda step: harmed if step > 50 else usual)
    assert (back.outcome, lost.outcome) == ("pass", "fail")
    assert lost.reasons[0].startswith(reason)


def test_with_no_checks_and_no_recovery_phase_nothing_shows_that_it_came_back():
    verdict = verdict_on(lambda step: {UP: int(step <= 80)}, fault=(80, 89))
    assert (verdict.outcome, verdict.faults[0].detected) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("others", "outcome"),
    [({}, "inconclusive"), ({'errors{service="api"}': 3}, "pass"), ({UP: 0}, "inconclusive")],
)
def test_an_idle_target_is_exercised_only_if_requests_elsewhere_felt_it(others, outcome):
    def step_of(step):
        return {RPS: 0, UP: 1, "queue": 1} | (others if 50 < step <= 60 else {})

    assert verdict_on(step_of, check("queue")).outcome == outcome


def test_what_was_expected_of_a_fault_that_met_no_request_has_not_failed():
    for expect in None, Expectations(noticed_within_s=5, blamed=True):
        assert verdict_on(lambda _: {RPS: 0, UP: 1}, expect=expect).outcome == "inconclusive"


@pytest.mark.parametrize(("afterwards", "recovered"), [(3, True), (30, False)])
def test_a_system_that_ends_faster_than_its_baseline_has_recovered(afterwards, recovered):
    def step_of(step):
        latency = (10 if step <= 50 else 100 if step <= 60 else afterwards) * (1 + step % 3 / 50)
        return {f'latency{{service="{service}"}}': latency for service in runs.SERVICES}

    assert verdict_on(step_of).faults[0].recovered is recovered


def test_the_first_seconds_of_long_waits_do_not_lower_a_mean_latency():
    def step_of(step):
        if 50 < step <= 54:
            return {"latency": step - 50, "at_least": ("latency",), "pending": ("latency",)}
        return {"latency": 5 if 54 < step <= 60 else 0.1}

    [result] = verdict_on(step_of, check(bound=4.5, during=("fault",))).checks
    assert (result.outcome, result.value) == ("fail", 5)


def test_requests_of_the_fault_that_time_out_at_the_end_do_not_say_that_it_is_still_down():
    def step_of(step):
        late = {"load_error_ratio": 0.5, "ranges_s": {"load_error_ratio": 31}} if step > 80 else {}
        return {UP: int(not 50 < step <= 60), "load_error_ratio": 0} | late

    assert verdict_on(step_of).outcome == "pass"


def test_an_idle_service_that_was_seen_to_go_down_answers_a_question_about_that_alone():
    assert verdict_on(lambda step: {RPS: 0, UP: int(not 50 < step <= 60)}).outcome == "pass"
