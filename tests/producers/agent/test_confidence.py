import numpy as np
import pytest

from faultstream.producers.agent.confidence import ACCURACY, CALIBRATION_ERROR, LAUNDERING, ConfidenceMeter


def measured(*decisions):
    meter = ConfidenceMeter()
    for confidences, correct in decisions:
        meter.add([(f"stage-{n}", confidence) for n, confidence in enumerate(confidences)], correct)
    return meter.take(step_s=1)


def test_calibration_error_is_the_binned_gap_between_accuracy_and_confidence():
    random = np.random.default_rng(0)
    final = np.append(random.uniform(size=2000), [0.0, 1.0])
    correct = random.uniform(size=len(final)) < np.where(final < 0.5, np.sqrt(final), final**3)
    bins = np.digitize(final, np.arange(1, 10) / 10)
    expected = sum(
        np.mean(bins == n) * abs(correct[bins == n].mean() - final[bins == n].mean()) for n in range(10)
    )
    values = measured(*(([0.5, c], ok) for c, ok in zip(final.tolist(), correct.tolist(), strict=True)))
    assert values[CALIBRATION_ERROR] == pytest.approx(expected)
    assert values[ACCURACY] == pytest.approx(correct.mean())


def test_overconfidence_in_one_bin_does_not_cancel_doubt_in_another():
    assert measured(([0.9], False), ([0.1], True))[CALIBRATION_ERROR] == pytest.approx(0.9)
    assert measured(([1.0], False), ([0.9], True))[CALIBRATION_ERROR] == pytest.approx(0.45)


def test_laundering_is_the_rise_over_the_least_sure_stage_and_never_negative():
    assert measured(([0.6, 0.9, 0.95], None))[LAUNDERING] == pytest.approx(0.35)
    assert measured(([0.9, 0.6, 0.95], None), ([0.9, 0.2], None))[LAUNDERING] == pytest.approx(0.175)


@pytest.mark.parametrize(
    ("decisions", "known"),
    [
        ([], set()),
        ([([0.7], None)], set()),
        ([([], True)], {ACCURACY}),
        ([([0.7], True)], {ACCURACY, CALIBRATION_ERROR}),
        ([([0.7, 0.8], None)], {LAUNDERING}),
    ],
)
def test_what_was_not_reported_has_no_value(decisions, known):
    values = measured(*decisions)
    assert {name for name in (ACCURACY, CALIBRATION_ERROR, LAUNDERING) if values[name] is not None} == known


def test_unlabelled_decisions_count_only_towards_confidence():
    values = measured(([0.8], True), ([0.2], None))
    assert (values[ACCURACY], values[CALIBRATION_ERROR]) == (1, pytest.approx(0.2))
    assert values['stage_confidence{service="stage-0"}'] == pytest.approx(0.5)
