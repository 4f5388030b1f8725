"""The conformance suite's helpers, for detectors that are given by name."""

from functools import partial

from faultstream.detectors import conformance
from faultstream.detectors.conformance import baseline, noise, window
from faultstream.detectors.registry import create

__all__ = ["Trial", "fitted", "noise", "window"]


def fitted(name, values, **fields):
    detector = create(name)
    detector.fit(baseline(values, **fields))
    return detector


class Trial(conformance.DetectorTrial):
    @classmethod
    def start(cls, name, values, **fields):
        return super().start(partial(create, name), values, **fields)

    def alarms(self, rows):
        return self.scores(rows) > self.threshold

    def restored(self):
        return super().restored(type(self.detector))
