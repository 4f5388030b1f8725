import pytest
from msgspec import structs

from faultstream.events import (
    ALERT_RULES,
    Expectations,
    FaultEvent,
    FaultVerdict,
    Firing,
    Gap,
    Paging,
    RuleReading,
    Score,
)
from faultstream.streams.pipeline import Pipeline
from tests.support import runs
from tests.support.runs import START, by_kind, fault_event, only, outputs_of, progress, verdict_of

FAULT = (fault_event("active", 55), fault_event("cleared", 65))
ABOUT_CARTS = {"service": "carts"}


def readings(fired=(), firing=(), unknown=(), steps=range(80), labels=ABOUT_CARTS):
    """`fired` has the time at which each rule began to fire, and `unknown` the steps that failed."""
    for step in steps:
        yield RuleReading(
            run="run",
            source=ALERT_RULES.name,
            after=START + step - 1,
            time=START + step,
            firing=tuple(firing),
            fired=tuple(
                Firing(rule=rule, labels=labels, time=START + at)
                for rule, at in fired
                if step - 1 < at <= step
            ),
            unknown="it is down" if step in unknown else "",
        )


def run(rules, faults=FAULT, within_s=None, **terms):
    expect = Expectations(paged_within_s=within_s, **terms) if within_s else None
    calls = ("edge", "api"), ("api", "carts"), ("carts", "db")
    started = runs.started(sources=(*runs.SOURCES, ALERT_RULES), expect=expect, calls=calls)
    started = structs.replace(started, labels={"namespace": "shop"})
    telemetry = [event for event in runs.events() if not isinstance(event, FaultEvent)]
    stream = [*faults, *telemetry, *rules, progress(ALERT_RULES.name, 79, done=True)]
    return started, sorted(stream, key=lambda event: event.end if isinstance(event, Gap) else event.time)


def pagings(*arguments, **options):
    return only(Paging, outputs_of(*run(*arguments, **options)))


def test_each_rule_is_listed_once_with_its_delay_and_phase():
    [paging] = pagings(readings([("Down", 57.5), ("Down", 60), ("Slow", 70)]))
    assert paging.outcome == "paged"
    assert [(page.rule, page.delay_s, page.during) for page in paging.pages] == [
        ("Down", 2.5, "fault"),
        ("Slow", 15, "recovery"),
    ]


@pytest.mark.parametrize(
    ("rule", "labels", "terms", "objection"),
    [
        ("Down", {"pod": "carts-6c9d7f5b8-x2k4q", "severity": "Critical"}, {}, ""),
        ("Down", {"job": "carts", "instance": "10.0.0.1:80"}, {}, ""),
        ("Down", {"statefulset": "carts", "pod": "exporter-0", "job": "kube-state-metrics"}, {}, ""),
        ("Slow", {"service": "edge"}, {}, ""),
        ("Slow", {"service": "carts", "callee": "db"}, {}, ""),
        ("CartsDown", {"job": "blackbox"}, {}, ""),
        ("Burn", {}, {"paged_by": ("Burn",)}, ""),
        ("Down", {"app": "carts", "severity": "ticket"}, {"paging_severities": ("ticket",)}, ""),
        ("Burn", {}, {}, "it names no service, and is not in `expect.paged_by`"),
        ("Down", {"job": "blackbox", "instance": "http://carts.shop.svc:8080/health"}, {}, ""),
        ("KubeAPIDown", {"job": "apiserver"}, {}, "it is about apiserver"),
        ("CartsDbDown", {"job": "carts-db"}, {}, "it is about carts-db"),
        ("Down", {"service": "carts", "namespace": "other"}, {}, "it is about the namespace other"),
        ("Down", {"service": "db"}, {}, "it is about db"),
        ("CartsDown", {"service": "carts-db", "namespace": "carts"}, {}, "it is about carts-db"),
        ("Down", {"service": "carts", "severity": "info"}, {}, "its severity is info"),
        ("Burn", {"severity": "warning"}, {"paged_by": ("Burn",)}, "its severity is warning"),
    ],
)
def test_only_an_alert_about_the_fault_at_a_paging_severity_is_a_page(rule, labels, terms, objection):
    outputs = outputs_of(*run(readings([(rule, 57)], labels=labels), within_s=5, **terms))
    [paging], [result] = only(Paging, outputs), verdict_of(outputs).checks
    assert [page.objection for page in paging.pages + paging.not_counted] == [objection]
    assert result.outcome == ("fail" if objection else "pass")
    assert result.detail.endswith(objection)


def test_what_fired_before_the_fault_earns_nothing_even_within_its_first_step():
    faults = fault_event("active", 55.6), FAULT[1]
    [paging] = pagings(readings([("JustBefore", 55.3)], firing=["Watchdog"]), faults)
    assert (paging.outcome, paging.already_firing) == ("nobody", ("JustBefore", "Watchdog"))


def test_an_alert_goes_to_the_fault_that_began_last():
    second = fault_event("active", 70, fault="f2"), fault_event("cleared", 72, fault="f2")
    found = pagings(readings([("Down", 71)]), (*FAULT, *second))
    assert [(each.fault, each.outcome, each.watched_s) for each in found] == [
        ("f1", "nobody", 15),
        ("f2", "paged", 9),
    ]


def test_a_fault_that_never_landed_has_no_paging():
    assert not pagings(readings([("Down", 57)]), [fault_event("failed", 55)])


@pytest.mark.parametrize(
    ("rules", "outcome"),
    [
        (readings(unknown=[60]), "unknown"),
        (readings(unknown=[75]), "unknown"),
        (readings(unknown=[55]), "nobody"),
        (readings(steps=[*range(58), *range(62, 80)]), "unknown"),
        (readings(steps=range(60)), "unknown"),
        ([Gap(run="run", source=ALERT_RULES.name, start=START, end=START + 79)], "unknown"),
        ([], "unknown"),
    ],
)
def test_nobody_is_said_only_if_the_rules_were_heard_throughout(rules, outcome):
    assert [paging.outcome for paging in pagings(rules)] == [outcome]


@pytest.mark.parametrize(
    ("rules", "within_s", "outcome", "detail"),
    [
        (readings([("Down", 60)]), 5, "pass", "Down fired after 5s"),
        (readings([("Down", 70)]), 20, "pass", "Down fired after 15s, in recovery"),
        (readings([("Down", 61)]), 5, "fail", "Down fired after 6s"),
        (readings(), 25, "fail", "it paged nobody"),
        (readings(), 60, "inconclusive", "no rule fired in 24s; lengthen the recovery phase"),
        (readings(unknown=[57]), 5, "inconclusive", "it is down"),
        (readings([("Down", 61)], unknown=[57]), 5, "inconclusive", "Down fired after 6s, but it is down"),
    ],
)
def test_the_expectation(rules, within_s, outcome, detail):
    verdict = verdict_of(outputs_of(*run(rules, within_s=within_s)))
    assert (verdict.outcome, [check.detail for check in verdict.checks]) == (outcome, [detail])


def test_a_ramp_is_held_to_one_page_and_names_the_step():
    faults = [
        fault_event(state, at, fault=f"1.{number}", step=f"percent {number}")
        for number, start in enumerate((50, 55, 60), 1)
        for state, at in (("active", start), ("cleared", start + 5))
    ]
    [check] = verdict_of(outputs_of(*run(readings([("Down", 57)]), faults, within_s=3))).checks
    assert (check.outcome, check.during) == ("pass", "cpu on carts (percent 2)")


def test_neither_the_order_of_sources_nor_repeats_nor_restarts_change_anything():
    started, stream = run(readings([("Down", 57)]), within_s=5)
    expected = by_kind(outputs_of(started, stream))
    doubled = [event for event in stream for _ in range(2)]
    assert by_kind(outputs_of(started, doubled, restore_at=range(400, 640, 40))) == expected
    for first in (True, False):
        reordered = sorted(stream, key=lambda event: (event.source == ALERT_RULES.name) != first)
        assert by_kind(outputs_of(started, reordered)) == expected


def test_scores_and_detection_neither_see_the_rules_nor_wait_for_them():
    without = by_kind(outputs_of(runs.started(), runs.events()))
    for rules in (readings([("Down", 45)]), None):
        started, stream = run(rules or ())
        heard = [event for event in stream if rules or event.source != ALERT_RULES.name]
        outputs = by_kind(outputs_of(started, heard))
        assert (outputs[Score], outputs[FaultVerdict]) == (without[Score], without[FaultVerdict])


def test_a_long_watch_settles_a_fault_as_it_goes_and_keeps_few_readings():
    pipeline, found = Pipeline.start(run(())[0]), []
    for event in FAULT:
        pipeline.push(event)
    for reading in readings([("TooLate", 366)], steps=range(1000)):
        found += pipeline.push(reading)
        found += pipeline.push(structs.replace(progress("chaos", 0), time=reading.time))
        assert len(pipeline.pager.readings) <= 2
    assert [(paging.outcome, paging.watched_s) for paging in found] == [("nobody", 310)]
