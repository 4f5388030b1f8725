"""The detector frees the series that are gone without a jump in its scores, and its state stays bounded."""

import copy
import tracemalloc

import numpy as np
import pytest

from faultstream.detectors import Baseline, Columns, Window
from faultstream.detectors.meaning import Meaning
from faultstream.detectors.registry import create
from faultstream.streams.stages.scoring import FitJob
from faultstream.streams.state import pack
from tests.detectors.trial import fitted, noise, window
from tests.support.system import DAY, HOUR, START, System

KINDS = {
    "cpu": (Meaning("resource", "up"), 0.4),
    "requests": (Meaning("traffic", "down", measure="requests"), 100),
    "latency": (Meaning("symptom", "up", measure="latency", unit_s=1.0), 0.1),
    "quality": (Meaning("symptom", "down", drifts=True), 0.8),
}


def columns_of(services):
    series = tuple(f'{kind}{{service="{service}"}}' for service in services for kind in KINDS)
    meanings = tuple(meaning for meaning, _ in KINDS.values()) * len(services)
    return Columns(series, tuple(services), np.arange(len(series)) // len(KINDS), meanings)


def healthy(windows, services):
    levels = np.tile([level for _, level in KINDS.values()], services)
    return levels * np.random.default_rng(0).lognormal(0, 0.01, (windows, len(levels)))


def step(detector, time, values, columns):
    current = Window(float(time), values, columns)
    assessment = detector.assess(current)
    detector.learn(current, assessment.score > 1)
    return assessment


def test_the_remaining_services_are_scored_and_blamed_as_if_nothing_had_been_freed():
    wide, narrow = columns_of([*(f"job-{n}" for n in range(50)), "api", "db"]), columns_of(["api", "db"])
    kept, hour = np.arange(200, 208), np.arange(108) % 24
    times, rows = HOUR * np.arange(108.0), healthy(108, 52)
    rows[40:, :200] = np.nan
    rows[(hour >= 4) & (hour < 6), 200] *= 4  # A daily job, which is known by the time of the freeing.
    rows[104:, [202, 206]] *= 1.9  # Near their bars, which a fall in the number of series would lower.
    rows[104:, 207] -= 0.05
    whole = create("default")
    whole.fit(Baseline(times[:30], rows[:30], wide, calls=(("api", "db"), ("api", "job-0"))))
    for time, row in zip(times[30:98], rows[30:98], strict=True):
        step(whole, time, row, wide)
    freed = copy.deepcopy(whole)
    freed.keep(kept, narrow)

    scores = []
    for time, row in zip(times[98:], rows[98:], strict=True):
        expected, result = step(whole, time, row, wide), step(freed, time, row[kept], narrow)
        assert result.score == pytest.approx(expected.score, rel=0.1, abs=1e-3)
        assert result.blame == pytest.approx(expected.blame[-2:], rel=0.1, abs=1e-3)
        assert result.conditions.tolist() == expected.conditions[kept].tolist()
        scores.append(result.score)
    assert max(scores[:6]) < 0.1
    assert (scores[-1] > 1, result.blame.argmax()) == (True, 1)
    assert len(pack(freed.snapshot())) < len(pack(whole.snapshot())) / 5


def test_the_state_levels_off_when_a_service_is_replaced_every_day():
    rows, detector, sizes = healthy(30, 3), create("default"), []
    detector.fit(Baseline(START + HOUR * np.arange(-30.0, 0), rows[:, :8], columns_of(["api", "job-0"])))
    rows[:, 4:8] = np.nan
    for day in range(34):
        columns = columns_of(["api", f"job-{day}", f"job-{day + 1}"])
        for hour in range(0, 24, 12):
            assert step(detector, START + day * DAY + hour * HOUR, rows[hour], columns).score < 1
        detector.keep(np.r_[:4, 8:12], columns_of(["api", f"job-{day + 1}"]))
        sizes.append(len(pack(detector.snapshot())))
    assert max(sizes[26:]) <= max(sizes[18:26])


def test_series_beyond_the_limit_of_cycles_add_nothing_as_the_days_pass():
    def growth(name, width):
        detector = fitted(name, noise(10, width))
        before = len(pack(detector.snapshot()))
        for hour, row in enumerate(noise(30, width)):
            detector.assess(current := window(row, hour * HOUR + 100))
            detector.learn(current, False)
        return len(pack(detector.snapshot())) - before

    assert growth("default:cycle_series=12", 200) == pytest.approx(growth("default", 12), rel=0.02)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_fit_makes_one_copy_of_its_baseline_and_a_snapshot_none_of_the_state():
    width = 8000
    rows, columns, learned = healthy(150, width // 4), columns_of(list(map(str, range(width // 4)))), []
    rows[100:130, 2] *= 10
    job = FitJob(list(range(150)), list(rows), columns, System().started())
    # The detectors and one window of their work take about 1.2 kB a series, and so would another copy.
    assert peak_bytes(lambda: learned.append(job.run())) < rows.nbytes + 1500 * width
    assert len(learned[0].left_out) == 30
    assert peak_bytes(learned[0].scorers["default"].fitted.detector.snapshot) < 10 * width
