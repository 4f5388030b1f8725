"""Seeded telemetry, in which every series is a column of its own: nothing folds away."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from faultstream.codec import Encoder
from faultstream.events import Frame, RunStarted, Settings, Source, Values

STEP_S = 5.0
BASELINE_STEPS = 60
METRICS_A_SERVICE = 20

_START = 1_700_000_000.0
_SOURCE = Source("prometheus", "metrics")
_POD_SUFFIXES = ("x2k4q", "m8w2z")
_FAULT_EVERY, _FAULT_STEPS, _FAULT_FACTOR = 20, 5, 3.0


def time_of(step: int) -> float:
    return _START + step * STEP_S


def run_started(name: str) -> RunStarted:
    settings = Settings(baseline_until=time_of(BASELINE_STEPS))
    return RunStarted(run=name, name=name, start=_START, step_s=STEP_S, sources=(_SOURCE,), settings=settings)


@dataclass(frozen=True)
class Run:
    """Steps count from 1. After the baseline, one service after another has a fault."""

    name: str
    series: int
    seed: int = 0
    churning: bool = False
    """Whether one pod is replaced at every step, so that no two steps have the same series."""
    _encoder: Encoder = field(default_factory=Encoder, init=False, compare=False)

    def frames(self, step: int) -> list[bytes]:
        """Return a step's packed frames. They refer to those of the call before, so send them in order."""
        parts = Frame.split(self.name, _SOURCE.name, time_of(step), self._names(step), self._values(step))
        return [self._encoder.encode(part) for part in parts]

    def _names(self, step: int) -> list[str]:
        replaced = step if self.churning else 0
        services = range(self.series // METRICS_A_SERVICE)
        return [name for service in services for name in _pod_series(service, int(service < replaced))]

    def _values(self, step: int) -> Values:
        levels = np.random.default_rng(self.seed).lognormal(2.0, 1.5, self.series)
        values = levels * np.random.default_rng([self.seed, step]).lognormal(0.0, 0.05, self.series)
        fault, age = divmod(step - BASELINE_STEPS - 1, _FAULT_EVERY)
        if fault >= 0 and _FAULT_STEPS <= age < 2 * _FAULT_STEPS:
            first = fault * METRICS_A_SERVICE % self.series
            values[first : first + METRICS_A_SERVICE] *= _FAULT_FACTOR
        return Values(values)


@cache
def _pod_series(service: int, generation: int) -> list[str]:
    pod = f"service{service:05}-6c9d7f5b8-{_POD_SUFFIXES[generation]}"
    return [
        f'container_metric_{metric:02}_total{{namespace="shop",pod="{pod}"}}'
        for metric in range(METRICS_A_SERVICE)
    ]
