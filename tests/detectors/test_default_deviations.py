import itertools

import numpy as np

from faultstream.detectors.default.detector import RECENT, RecentDeviations
from faultstream.detectors.default.tuning import DefaultTuning


def test_the_recent_level_is_the_median():
    """A network of comparisons that is right for all zeros and ones is right for any values."""
    past = np.array(list(itertools.product([0, 1], repeat=RECENT)), np.float32).T
    width = past.shape[1]
    _, _, recent = RecentDeviations(past, np.zeros(width, np.uint8), DefaultTuning()).compare(np.zeros(width))
    assert recent.tolist() == np.median(past, axis=0).tolist()
