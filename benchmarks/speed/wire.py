"""The bytes that a sample takes in a topic's records, before compression."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed.rows import Row
from faultstream.codec import Encoder, encode
from faultstream.producers.base import Sample

_METRICS_A_POD = 10
_STEPS = 500
_SHAPES = ((20, 0.001), (1000, 0.01))
"""Pods, and the chance that each is replaced in a step."""


def measure(trials: int) -> Iterator[Row]:
    for pods, churn in _SHAPES:
        packed, plain = zip(*(_bytes_a_sample(pods, churn, seed) for seed in range(trials)), strict=True)
        what = f"{pods * _METRICS_A_POD:,} series, {churn:.1%} of them new at each step"
        yield Row(f"Bytes a sample on the wire: {what}", packed, at_most=15)
        yield Row("The same in plain frames", plain)


def _bytes_a_sample(pods: int, churn: float, seed: int) -> tuple[float, float]:
    """Make frames as a producer does, and count their records as a sender packs them, and unpacked."""
    chance, encoder = np.random.default_rng(seed), Encoder()
    suffixes = chance.integers(16**5, size=pods)
    packed = plain = samples = 0
    for step in range(_STEPS):
        suffixes = np.where(chance.random(pods) < churn, chance.integers(16**5, size=pods), suffixes)
        names = [name for pod, suffix in enumerate(suffixes.tolist()) for name in _series_of(pod, suffix)]
        sample = Sample(dict(zip(names, chance.lognormal(size=len(names)).tolist(), strict=True)))
        for frame in sample.frames("watch-0123456789", "prometheus", 1_700_000_000.0 + 5 * step):
            packed += len(encoder.encode(frame))
            plain += len(encode(frame))
            samples += len(frame.series)
    return packed / samples, plain / samples


def _series_of(pod: int, suffix: int) -> Iterator[str]:
    labels = f'namespace="shop",pod="service{pod // 2:04}-6c9d7f5b8-{suffix:05x}"'
    return (f"container_metric_{metric:02}:rate{{{labels}}}" for metric in range(_METRICS_A_POD))
