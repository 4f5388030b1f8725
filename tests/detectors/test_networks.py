import numpy as np
import pytest

from faultstream.detectors.registry import available
from tests.detectors.trial import Trial, fitted, noise, window

pytestmark = [pytest.mark.slow, pytest.mark.skipif("autoencoder" not in available(), reason="needs torch")]

both = pytest.mark.parametrize("name", ["autoencoder", "deep_svdd"])


@both
@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_network_neither_dies_nor_collapses(name, seed):
    trial = Trial.start(name, noise(60, width=5), seed=seed)
    assert trial.alarms(100 + 300 * np.r_[np.eye(5), -np.eye(5)]).all()


@both
def test_the_seed_decides_the_weights(name):
    probe = window(noise(1, seed=1)[0])
    assert len({fitted(name, noise(20), seed=seed).assess(probe).score for seed in (0, 1)}) == 2


@both
def test_torchs_global_generator_is_left_alone(name):
    import torch

    before = torch.get_rng_state().tolist()
    fitted(f"{name}:steps=2", noise(20))
    assert torch.get_rng_state().tolist() == before


def test_the_autoencoder_sees_series_part_ways_within_their_ranges():
    load = np.random.default_rng(0).uniform(50, 150, (200, 1))
    trial = Trial.start("autoencoder", load + 0.1 * noise(200, width=4))
    assert trial.alarms([[140, 140, 140, 140], [140, 80, 140, 80]]).tolist() == [False, True]
