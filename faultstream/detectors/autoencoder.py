"""The `autoencoder` detector: a network that reconstructs a window well only if it resembles the baseline."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from faultstream.detectors import networks
from faultstream.detectors.base import Assessment, Baseline, Columns, Detector, Indices, State, Window
from faultstream.detectors.networks import NetworkTuning, Tensor, leaky_relu
from faultstream.detectors.scales import StandardScale


class Autoencoder(Detector):
    """Scores a window by the mean squared error of passing it through a narrow layer and back."""

    tuning: NetworkTuning = NetworkTuning()

    def fit(self, baseline: Baseline) -> None:
        self._scale = StandardScale.fit(baseline.values)
        columns = baseline.values.shape[1]
        hidden = self.tuning.hidden_width(columns)
        bottleneck = max(1, min(columns // 4, hidden // 2))
        widths = columns, hidden, bottleneck, hidden, columns
        weights = networks.initial_weights(widths, self.tuning.members, baseline.seed)
        biases = [np.zeros_like(layer[:, :1]) for layer in weights]
        rows = self._scale.apply(baseline.values)
        self._parameters = networks.train([*weights, *biases], rows, _errors, self.tuning)

    def assess(self, window: Window) -> Assessment:
        row = self._scale.apply(window.values)
        squares = np.square(_errors(self._parameters, networks.as_batch(row)), dtype=np.float64)
        # A missing value was filled in, so the error in rebuilding it says nothing about its series.
        errors = np.where(np.isnan(self._scale.as_in_baseline(window.values)), 0.0, squares.mean(axis=(0, 1)))
        return Assessment(float(errors.mean()), np.sqrt(errors[self._scale.places]))

    def keep(self, kept: Indices, columns: Columns) -> None:
        self._scale = self._scale.keep(kept)

    def snapshot(self) -> State:
        return {"scale": asdict(self._scale), "parameters": self._parameters}

    def restore(self, state: State) -> None:
        self._scale = StandardScale.restore(state["scale"])
        self._parameters = state["parameters"]


def _errors(parameters: Sequence[Tensor], rows: Tensor) -> Tensor:
    w1, w2, w3, w4, b1, b2, b3, b4 = parameters
    code = leaky_relu(rows @ w1 + b1) @ w2 + b2  # No ReLU here, since a narrow layer of them can die.
    return leaky_relu(code @ w3 + b3) @ w4 + b4 - rows
