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
