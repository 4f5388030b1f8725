import pytest
from msgspec import structs

from faultstream.injectors.kubernetes.timeline import FaultTimeline
from faultstream.injectors.kubernetes.tool import FaultStatus


def reports(now, skew_s, applied_at):
    told = []
    sighting = FaultStatus(applied=True, in_place=True, finished=False, timed=False, applied_at=applied_at)
    FaultTimeline(lambda *report: told.append(report), 100, 60, lag_s=10).follow(sighting, now, skew_s)
    return told


def test_the_clusters_clock_is_corrected():
    assert reports(now=105, skew_s=300, applied_at=402) == [("active", 102, "")]


def test_news_that_is_older_than_the_lag_is_moved_up_and_says_so():
    assert reports(now=130, skew_s=0, applied_at=102) == [("active", 120, "really active 18s earlier")]


@pytest.mark.parametrize(("ahead_s", "start", "end"), [(-3600, 100, 100), (3600, 103, 106)])
def test_a_wrong_clock_in_the_controller_cannot_move_a_fault_out_of_its_span(ahead_s, start, end):
    told = []
    timeline = FaultTimeline(lambda *report: told.append(report[:2]), 100, 60, lag_s=10)
    status = FaultStatus(applied=True, in_place=True, finished=False, timed=False, applied_at=102 + ahead_s)
    timeline.follow(status, 103, 0)
    timeline.follow(structs.replace(status, in_place=False, lifted_at=105 + ahead_s), 106, 0)
    assert told == [("active", start), ("cleared", end)]
