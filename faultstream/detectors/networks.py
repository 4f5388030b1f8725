"""Trains (with torch) and runs (with numpy) the networks of the autoencoder and Deep SVDD detectors.

A network is a list of arrays, each with a leading axis over the ensemble's members. The functions that run
one use only what arrays and tensors have in common, so training and scoring share their code.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from faultstream.detectors.base import Count, Floats, Positive, Tuning

Singles = NDArray[np.float32]
Tensor: TypeAlias = Any
"""A torch tensor in training, and a numpy array after it."""


class NetworkTuning(Tuning, frozen=True):
    """The parameters of the detectors that train networks."""

    members: Count = 3
    """How many networks are trained and averaged."""
    min_width: Count = 8
    max_width: Count = 32
    """A hidden layer needs enough units that some are always active, and few for a small checkpoint."""
    steps: Count = 200
    learning_rate: Positive = 0.01
    weight_decay: Annotated[float, Meta(ge=0)] = 0.0
    """`steps`, `learning_rate` and `weight_decay` configure AdamW, which uses all rows at each step."""
    max_rows: Count = 1000
    """A longer baseline is thinned to this many evenly spaced windows."""

    def hidden_width(self, columns: int) -> int:
        return min(max(columns // 2, self.min_width), self.max_width)


def initial_weights(widths: Sequence[int], members: int, seed: int) -> list[Singles]:
    """Draw each layer as `torch.nn.Linear` would, but not from torch's process-wide generator."""
    random = np.random.default_rng(seed % 2**64)
    return [
        (random.uniform(-1, 1, (members, inputs, outputs)) / np.sqrt(inputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]


def leaky_relu(x: Tensor, slope: float = 0.1) -> Tensor:
    return slope * x + (1 - slope) * x.clip(min=0)


def train(
    parameters: Sequence[Singles],
    rows: Floats,
    errors: Callable[[Sequence[Tensor], Tensor], Tensor],
    tuning: NetworkTuning,
) -> list[Singles]:
    """Return the parameters that make the mean square of `errors(parameters, rows)` small."""
    import torch

    # Sums split over threads round differently, and a score must not depend on the number of cores.
    torch.set_num_threads(1)
    stride = -(-len(rows) // tuning.max_rows)
    batch = torch.tensor(rows[::stride], dtype=torch.float32)
    tensors = [torch.tensor(array, requires_grad=True) for array in parameters]
    # This is AdamW because plain Adam's weight decay would erase the weights of constant columns.
    optimiser = torch.optim.AdamW(tensors, lr=tuning.learning_rate, weight_decay=tuning.weight_decay)
    for _ in range(tuning.steps):
        optimiser.zero_grad()
        errors(tensors, batch).square().mean().backward()
        optimiser.step()
    return [tensor.detach().numpy().copy() for tensor in tensors]


def as_batch(row: Floats) -> Singles:
    return row.astype(np.float32)[None]
