"""The numpy networks against PyTorch, whose results they must give."""

from itertools import pairwise

import numpy as np
import pytest

from faultstream.streams.hindsight.networks import Network, autoencoder

pytestmark = pytest.mark.slow


def noise(rows, width):
    return np.random.default_rng(rows).normal(size=(rows, width))


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(42)
        yield torch


def sequential(torch, widths):
    layers = [(torch.nn.Linear(*sides), torch.nn.ReLU()) for sides in pairwise(widths)]
    return torch.nn.Sequential(*[module for layer in layers for module in layer][:-1])


def train(torch, model, loss):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


@pytest.mark.parametrize("widths", [(7, 3, 1, 3, 7), (5, 2, 1, 2, 5), (7, 3, 3), (6, 3, 3), (4, 2, 2)])
def test_a_network_starts_from_pytorchs_weights(torch, widths):
    for ours, theirs in zip(Network(widths).layers, sequential(torch, widths)[::2], strict=True):
        assert ours == pytest.approx(
            np.column_stack([theirs.weight.detach(), theirs.bias.detach()]), abs=1e-7
        )


@pytest.mark.parametrize("widths", [(7, 3, 1, 3, 7), (5, 2, 1, 2, 5)])
def test_the_autoencoder_learns_what_pytorch_learns(torch, widths):
    rows, model = noise(100, widths[0]), sequential(torch, widths)
    batch = torch.tensor(rows, dtype=torch.float32)
    train(torch, model, lambda: (model(batch[:60]) - batch[:60]).square().mean())
    errors = (model(batch) - batch).square().mean(dim=1).detach().numpy()
    assert autoencoder(rows[:60], rows) == pytest.approx(errors, rel=1e-3)


def test_a_network_is_drawn_to_a_centre_as_in_pytorch(torch):
    # Not Deep SVDD's own centre: there a bias's first gradient is only rounding, which Adam magnifies.
    rows, model = noise(60, 7).astype(np.float32), sequential(torch, (7, 3, 3))
    batch, network = torch.tensor(rows), Network((7, 3, 3))
    train(torch, model, lambda: (model(batch) - 1).square().sum(dim=1).mean())
    network.train(rows.T, np.ones((3, 1), np.float32), terms=len(rows))
    np.testing.assert_allclose(network(rows.T).T, model(batch).detach().numpy(), rtol=0, atol=1e-5)
