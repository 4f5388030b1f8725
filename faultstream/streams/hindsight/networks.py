"""The published study's two neural detectors, an autoencoder and Deep SVDD, rewritten in numpy.

They start from the weights that PyTorch draws with seed 42. With at most 62 parameters, PyTorch would spend
its time on call overhead, and importing it takes more memory than all the rest of an analysis.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.detectors.networks import Singles

_SEED = 42
_STEPS = 200
_LEARNING_RATE = 0.01
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_MIN_CENTRE = 1e-4


def autoencoder(training: Floats, rows: Floats) -> Floats:
    """Return each row's mean squared error of reconstruction."""
    width = rows.shape[1]
    hidden = max(2, width // 2)
    network = Network((width, hidden, max(1, width // 4), hidden, width))
    inputs, scored = _transposed(training), _transposed(rows)
    network.train(inputs, inputs, terms=inputs.size)
    return np.asarray(np.square(network(scored) - scored).mean(axis=0), np.float64)


def deep_svdd(training: Floats, rows: Floats) -> Floats:
    """Return each row's squared distance from the centre of the untrained network's outputs."""
    width = rows.shape[1]
    hidden = max(2, width // 2)
    network, inputs = Network((width, hidden, hidden)), _transposed(training)
    centre = network(inputs).mean(axis=1, keepdims=True)
    centre[np.abs(centre) < _MIN_CENTRE] = _MIN_CENTRE
    network.train(inputs, centre, terms=len(training))
    return np.asarray(np.square(network(_transposed(rows)) - centre).sum(axis=0), np.float64)


class Network:
    """Linear layers with a ReLU between each pair. A batch has one column per sample.

    Time goes mostly on the overhead of numpy calls. To save calls, a layer's bias is the last column of its
    matrix, multiplied by a row of ones, and all matrices are views of one vector that Adam updates at once.
    """

    def __init__(self, widths: tuple[int, ...]) -> None:
        self._widths = widths
        self._parameters = _initial_parameters(widths).copy()
        self.layers = _as_layers(self._parameters, widths)

    def __call__(self, batch: Singles) -> Singles:
        return self._forward(self._activations(batch))

    def train(self, batch: Singles, targets: Singles, terms: int) -> None:
        """Minimise the sum of squared errors, divided by `terms`, with Adam as PyTorch defines it."""
        activations = self._activations(batch)
        gradient, mean, square = np.zeros((3, len(self._parameters)), np.float32)
        backwards = list(zip(self.layers, activations, _as_layers(gradient, self._widths), strict=True))[::-1]
        for step in range(1, _STEPS + 1):
            error = (self._forward(activations) - targets) * (2 / terms)
            for layer, inputs, layer_gradient in backwards:
                error.dot(inputs.T, out=layer_gradient)
                if inputs is not activations[0]:
                    error = layer[:, :-1].T.dot(error) * np.sign(inputs[:-1])
            mean += (1 - _BETA_1) * (gradient - mean)
            square *= _BETA_2
            square += (1 - _BETA_2) * gradient * gradient
            denominator = np.sqrt(square) / math.sqrt(1 - _BETA_2**step) + _EPSILON
            self._parameters -= _LEARNING_RATE / (1 - _BETA_1**step) * mean / denominator

    def _activations(self, batch: Singles) -> list[Singles]:
        """Allocate each layer's input, with a last row of ones for the bias."""
        activations = [np.ones((width + 1, batch.shape[1]), np.float32) for width in self._widths[:-1]]
        activations[0][:-1] = batch
        return activations

    def _forward(self, activations: Sequence[Singles]) -> Singles:
        for layer, (inputs, outputs) in zip(self.layers, pairwise(activations), strict=False):
            np.maximum(layer.dot(inputs), 0, out=outputs[:-1])
        last: Singles = self.layers[-1].dot(activations[-1])
        return last


@cache
def _initial_parameters(widths: tuple[int, ...]) -> Singles:
    """Reproduce the initial values of a seeded `torch.nn.Linear`: each layer's weights, then its biases.

    PyTorch's generator is the Mersenne Twister of numpy's `RandomState`, and keeps 24 bits of each word.
    """
    twister = np.random.RandomState(_SEED)
    layers = []
    for inputs, outputs in pairwise(widths):
        unit = twister.randint(2**32, size=(inputs + 1) * outputs, dtype=np.uint32) % 2**24 / 2**24
        drawn = (2 * unit - 1) * np.float32(1 / math.sqrt(inputs))
        layers.append(np.column_stack([drawn[:-outputs].reshape(outputs, inputs), drawn[-outputs:]]))
    return np.concatenate(layers, axis=None, dtype=np.float32)


def _as_layers(vector: Singles, widths: Sequence[int]) -> list[Singles]:
    ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in pairwise(widths)])
    parts = np.split(vector, ends[:-1])
    return [part.reshape(outputs, -1) for part, outputs in zip(parts, widths[1:], strict=True)]


def _transposed(rows: Floats) -> Singles:
    return np.ascontiguousarray(rows.T, np.float32)
