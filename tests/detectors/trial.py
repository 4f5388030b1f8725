"""Made-up windows, and the pipeline's way of feeding them to a detector."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np

from faultstream.detectors import Baseline, Columns, Detector, Window
from faultstream.detectors.registry import create
from faultstream.streams.conventions import drift_metrics

STEP_S = 5.0


def noise(rows, width=12, seed=0):
    """Series around 100 that share one load, as a system's do."""
    random = np.random.default_rng(seed)
    return 100 + 3 * random.normal(size=(rows, 1)) + 3 * random.normal(size=(rows, width))


def columns(width, series=()):
    return Columns(series or tuple(f"metric_{i}" for i in range(width)), (), np.full(width, -1))


def baseline(values, seed=0, series=()):
    values = read_only(values)
    return Baseline(
        STEP_S * np.arange(len(values)),
        values,
        columns(values.shape[1], series),
        seed=seed,
        drift_metrics=drift_metrics(()),
    )


def window(values, time=1000.0):
    return Window(time, read_only(values), columns(len(values)))


def read_only(values):
    array = np.array(values, dtype=float)
    array.flags.writeable = False  # Several detectors are handed the same array.
    return array


def fitted(name, values, **options):
    detector = create(name)
    detector.fit(baseline(values, **options))
    return detector


def pack(state):
    def array(value):
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"{type(value)} is not plain data")
        return msgspec.msgpack.Ext(1, msgspec.msgpack.encode((value.dtype.str, value.shape, value.tobytes())))

    return msgspec.msgpack.encode(state, enc_hook=array)


def unpack(packed):
    def array(_, data):
        dtype, shape, content = msgspec.msgpack.decode(data)
        # Read-only and unaligned, as an array within a larger message may be.
        return np.frombuffer(b"\0" + content, dtype, offset=1).reshape(shape)

    return msgspec.msgpack.decode(packed, ext_hook=array)


@dataclass
class Trial:
    detector: Detector
    time: float
    threshold: float = math.inf

    @classmethod
    def start(cls, name, values, **options):
        """Fit on most of a baseline, and set the threshold on the rest."""
        split = len(values) * 7 // 10
        trial = cls(fitted(name, values[:split], **options), STEP_S * split)
        trial.threshold = trial.detector.threshold(trial.scores(values[split:]))
        return trial

    def step(self, values):
        current = window(values, self.time)
        self.time += STEP_S
        assessment = self.detector.assess(current)
        self.detector.learn(current, assessment.score > self.threshold)
        return assessment

    def scores(self, rows):
        return np.array([self.step(values).score for values in rows])

    def alarms(self, rows):
        return self.scores(rows) > self.threshold

    def restored(self):
        detector = type(self.detector)()
        detector.restore(unpack(pack(self.detector.snapshot())))
        return Trial(detector, self.time, self.threshold)
