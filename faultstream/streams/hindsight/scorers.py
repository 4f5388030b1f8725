"""The study's scorers other than its neural networks. Each gives every row of a run a score."""

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.streams.hindsight.features import RESTARTS, FeatureTable

_ALPHA = 0.3
_MIN_VARIANCE = 1e-6
_MAX_RATIO = 3
_TINY = 1e-9


def ewma(training: Floats, rows: Floats) -> Floats:
    """Return each row's largest z-score against a mean and a variance that never stop adapting."""
    mean, variance = training.mean(axis=0), training.var(axis=0)
    z = np.empty_like(rows)
    for line, row in enumerate(rows):
        variance = np.maximum(variance, _MIN_VARIANCE)
        z[line] = (row - mean) / np.sqrt(variance)
        mean = _ALPHA * row + (1 - _ALPHA) * mean
        variance = _ALPHA * (row - mean) ** 2 + (1 - _ALPHA) * variance
    scores: Floats = np.abs(z).max(axis=1)
    return scores


def isolation_forest(training: Floats, rows: Floats) -> Floats:
    """Return the negated `decision_function` of a forest grown on the training rows with the study's seed."""
    from sklearn.ensemble import IsolationForest  # Slow to import, and live runs do not need it.

    return np.asarray(-IsolationForest(random_state=42).fit(training).decision_function(rows))


def static_threshold(table: FeatureTable) -> Floats:
    """Give a point for a restart, and another for any other feature above three times its usual size."""
    restarted, spiked = np.zeros((2, len(table.times)), np.bool_)
    for name, values in table.features.items():
        usual = values[table.training].mean()
        if name == RESTARTS:
            restarted |= values > usual + _TINY
        else:
            spiked |= np.abs(values) / max(abs(usual), _TINY) > _MAX_RATIO
    return restarted.astype(np.float64) + spiked
