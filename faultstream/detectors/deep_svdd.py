"""The `deep_svdd` detector: Deep Support Vector Data Description (Ruff et al., ICML 2018)."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from faultstream.detectors import networks
from faultstream.detectors.base import Assessment, Baseline, Columns, Detector, Indices, State, Window
from faultstream.detectors.networks import NetworkTuning, Tensor, leaky_relu
from faultstream.detectors.scales import StandardScale

_SMALLEST_CENTRE = 1e-4


class DeepSvdd(Detector):
    """Learns to map the baseline close to one point, and scores a window by its squared distance from it.

    The network has no biases and the point is not the origin. Otherwise it could map everything there.
    """

    tuning: NetworkTuning = NetworkTuning(weight_decay=0.1)

    def fit(self, baseline: Baseline) -> None:
        self._scale = StandardScale.fit(baseline.values)
        rows = self._scale.apply(baseline.values)
        hidden = self.tuning.hidden_width(rows.shape[1])
        widths = rows.shape[1], hidden, hidden
        weights = networks.initial_weights(widths, self.tuning.members, baseline.seed)
        centre = _embed(weights, rows).mean(axis=1, keepdims=True, dtype=np.float32)
        centre[np.abs(centre) < _SMALLEST_CENTRE] = _SMALLEST_CENTRE
        self._centre = centre
        self._weights = networks.train(
            weights, rows, lambda w, batch: _embed(w, batch) - batch.new_tensor(centre), self.tuning
        )

    def assess(self, window: Window) -> Assessment:
        offsets = _embed(self._weights, networks.as_batch(self._scale.apply(window.values))) - self._centre
        return Assessment(float(np.square(offsets, dtype=np.float64).sum(axis=-1).mean()))

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        return {"scale": asdict(self._scale), "weights": self._weights, "centre": self._centre}

    def restore(self, state: State) -> None:
        self._scale = StandardScale.restore(state["scale"])
        self._weights, self._centre = state["weights"], state["centre"]


def _embed(weights: Sequence[Tensor], rows: Tensor) -> Tensor:
    first, second = weights
    return leaky_relu(rows @ first) @ second
