"""The conformance suite passes a sound plug-in, and each of its checks catches a broken one."""

import itertools
import random

import numpy as np
import pytest

from faultstream.detectors import Assessment, Detector, conformance, narrowed


class OutOfRange(Detector):
    def fit(self, baseline):
        self.low, self.high = np.fmin.reduce(baseline.values), np.fmax.reduce(baseline.values)

    def assess(self, window):
        values = window.values[: len(self.low)]
        width = np.fmax(self.high - self.low, 1e-9)
        excess = np.fmax(np.fmax(self.low - values, values - self.high) / width, 0.0)
        return Assessment(score=float(excess.max()), evidence=excess)

    def keep(self, kept, columns):
        self.low, self.high = narrowed(self.low, kept), narrowed(self.high, kept)

    def snapshot(self):
        return {"low": self.low, "high": self.high}

    def restore(self, state):
        self.low, self.high = state["low"], state["high"]


def broken(**methods):
    return type("Broken", (OutOfRange,), methods)


def widen(self, window, alarming):
    self.high = self.high + getattr(self, "step", 0)
    self.step = 1


def overwrite(self, window, alarming):
    window.values[0] = 0


def keep_the_first(self, kept, columns):
    self.low, self.high = self.low[: len(kept)], self.high[: len(kept)]


CALLS = itertools.count()
FLAWS = {
    "two runs with one seed differ": broken(assess=lambda *_: Assessment(float(next(CALLS)))),
    "global random generator": broken(learn=lambda *_: random.random()),
    "a restored one differs": broken(learn=widen),
    "not plain data": broken(snapshot=lambda self: {"low": {1, 2}}),
    "the score is nan": broken(assess=lambda _, window: Assessment(float(window.values.sum()))),
    "the threshold is nan": broken(threshold=lambda *_: np.nan),
    "evidence is negative": broken(assess=lambda *_: Assessment(0.0, -np.ones(1))),
    "usual is longer": broken(assess=lambda *_: Assessment(0.0, usual=np.ones(99))),
    "blame needs one value": broken(assess=lambda *_: Assessment(0.0, blame=np.ones(12))),
    "no score passed": broken(threshold=lambda *_: 1e9),
    "healthy windows pass": broken(threshold=lambda *_: -1.0),
    "freeing columns moved": broken(keep=keep_the_first),
}


def test_a_sound_plugin_passes():
    conformance.check_detector(OutOfRange)


@pytest.mark.parametrize("message", FLAWS)
def test_a_flaw_is_named(message):
    with pytest.raises(AssertionError, match=message):
        conformance.check_detector(FLAWS[message])


def test_a_subclass_with_state_of_its_own_does_not_inherit_the_ability_to_free_columns():
    assert OutOfRange.can_keep
    assert broken(threshold=lambda *_: 1.0).can_keep
    refitted = broken(fit=OutOfRange.fit)
    assert not refitted.can_keep
    conformance.check_frees_columns(refitted)


def test_writing_to_a_window_raises():
    with pytest.raises(ValueError, match="read-only"):
        conformance.check_detector(broken(learn=overwrite))


def test_a_series_that_appears_must_not_break_a_detector():
    fixed_width = broken(assess=lambda self, window: Assessment(float(np.nansum(window.values - self.low))))
    with pytest.raises(ValueError, match="broadcast"):
        conformance.check_survives_awkward_series(fixed_width)
