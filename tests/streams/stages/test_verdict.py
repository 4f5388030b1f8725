import pytest

from faultstream.events import FaultEvent
from tests.support import runs
from tests.support.runs import fault_event, outputs_of, verdict_of


def verdict_with(*told, happened=(55, 65), steps=80):
    """The verdict on a run where one thing happened, and the injector told of these."""
    telemetry = [e for e in runs.events(steps=steps, fault=happened) if not isinstance(e, FaultEvent)]
    return verdict_of(outputs_of(runs.started(), [*told, *telemetry]))


def test_a_quiet_run_without_faults_passes():
    assert verdict_with(happened=None).outcome == "pass"


def test_a_fault_that_nothing_noticed_fails_and_still_has_suspects():
    verdict = verdict_with(fault_event("active", 55), fault_event("cleared", 65), happened=None)
    assert (verdict.outcome, verdict.reasons) == ("fail", ("cpu on carts was not noticed",))
    assert verdict.faults[0].delay_s is None
    assert verdict.faults[0].suspects


def test_a_fault_that_the_baseline_held_is_not_blamed_on_the_detector():
    verdict = verdict_with(fault_event("active", 5), happened=(5, 80))
    reason = "cpu on carts began in the baseline, and was learned as normal"
    assert (verdict.outcome, verdict.reasons) == ("inconclusive", (reason,))


def test_an_alert_that_was_already_open_earns_nothing():
    assert not verdict_with(fault_event("active", 60), fault_event("cleared", 65)).faults[0].detected


def test_the_delay_counts_from_when_the_fault_took_effect():
    early, late = (
        verdict_with(fault_event("requested", 45), fault_event("active", step)).faults[0]
        for step in (53, 54.5)
    )
    assert (early.delay_s - late.delay_s, late.end) == (1.5, None)


def test_a_fault_between_two_windows_is_judged_by_the_next():
    [fault] = verdict_with(fault_event("active", 55.2), fault_event("cleared", 55.4)).faults
    assert (fault.windows, fault.suspects[0]) == (1, "carts")


@pytest.mark.parametrize(
    ("told", "steps", "reason"),
    [
        ([fault_event("requested", 55)], 80, "cpu on carts never took effect"),
        ([fault_event("failed", 55, detail="no pod matches")], 80, "never took effect: no pod matches"),
        ([fault_event("active", 5), fault_event("cleared", 9)], 80, "no window was scored during"),
        ([], 30, "no window was scored"),
        ([], 80, "no fault is on record"),
    ],
)
def test_missing_is_not_healthy(told, steps, reason):
    verdict = verdict_with(*told, steps=steps)
    assert verdict.outcome == "inconclusive"
    assert reason in verdict.reasons[0]
