import pytest

from faultstream.documents import seconds
from faultstream.events import Frame
from faultstream.experiments.safety.guard import Guard
from faultstream.experiments.spec import Abort
from faultstream.producers.load.series import LoadTotals
from tests.support import runs
from tests.support.runs import START


def guard_of(**abort):
    return Guard(runs.started(), [Abort(**abort)], grace_s=10)


@pytest.mark.parametrize(("responses", "tripped"), [(0, True), (5, False)])
def test_a_load_with_no_answer_at_all_aborts_before_its_timeout(responses, tripped):
    guard = guard_of(series="load_error_ratio", above=0.5)
    for step in range(55):
        load = LoadTotals(duration_s=1, responses=responses if step > 40 else 9, overdue=step > 40)
        guard.observe(load.frame("run", "load", START + step))
    assert ("no request was answered in 10s" in str(guard.tripped)) == tripped


def test_an_abort_is_blind_while_its_series_is_only_a_bound_under_the_limit():
    guard = guard_of(series="p99", above=2, lasting=seconds(0))
    guard.observe(runs.frame(0, [1.0], ["load_requests_per_s"], "load"))
    guard.observe(
        Frame(run="run", source="metrics", time=START, series=("p99",), values=[1], at_least=("p99",))
    )
    assert guard.alarm() == (
        "inconclusive",
        "aborted, as telemetry was lost: the abort condition's p99 has given no value",
    )
