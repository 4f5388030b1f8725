"""The campaign benchmark is too long for CI, so this checks only that it can start."""

import pytest

from benchmarks.campaigns import SPACES
from faultstream.campaigns.space import load_space


@pytest.mark.parametrize(("name", "candidates"), [("example", 48), ("held-out", 36)])
def test_the_benchmark_finds_its_spaces(name, candidates):
    assert len(load_space(SPACES[name]).candidates) == candidates
