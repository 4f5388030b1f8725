"""Scores a finished run with each detector of the published study, for `faultstream study` to compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import SKLEARN_LOCK, Floats
from faultstream.events import Hindsight, Phase
from faultstream.streams.hindsight.features import RESTARTS, FeatureTable, UnscorableError, tabulate
from faultstream.streams.hindsight.networks import autoencoder, deep_svdd
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.scoring import cause_of

_EWMA_ALPHA = 0.3
_MIN_VARIANCE = 1e-6
_SPIKE_RATIO = 3
_EPSILON = 1e-9
_MIN_FEATURE_STD, _MIN_SCORE_STD = 1e-8, 1e-12


@dataclass(frozen=True)
class HindsightJob:
    """Computes each scorer's AUC for one run. A runner may call `run` in a thread."""

    run_id: str
    rows: Sequence[Row]
    phases: Sequence[Phase]

    def run(self) -> Hindsight:
        event_id = f"{self.run_id}/hindsight"
        try:
            table = tabulate(self.rows, self.phases)
        except UnscorableError as reason:
            return Hindsight(run=self.run_id, id=event_id, skipped=str(reason))
        aucs: dict[str, float | None] = {}
        failures = {}
        for name, scorer in _scorers(table).items():
            try:
                with SKLEARN_LOCK:
                    aucs[name] = _auc(table, scorer())
            except Exception as error:  # One scorer's failure must not lose the others' scores.
                aucs[name], failures[name] = None, cause_of(error)
        return Hindsight(
            run=self.run_id,
            id=event_id,
            times=table.times.tolist(),
            training=table.training.tolist(),
            faulty=table.faulty.tolist(),
            features={name: values.tolist() for name, values in table.features.items()},
            aucs=aucs,
            failed_scorers=failures,
        )


def _scorers(table: FeatureTable) -> dict[str, Callable[[], Floats]]:
    values = np.column_stack(list(table.features.values()))
    mean, deviation = values[table.training].mean(axis=0), values[table.training].std(axis=0)
    rows = (values - mean) / np.where(deviation < _MIN_FEATURE_STD, 1, deviation)
    training = rows[table.training]
    return {
        "ewma": lambda: _ewma(training, rows),
        "isolation_forest": lambda: _isolation_forest(training, rows),
        "autoencoder": lambda: autoencoder(training, rows),
        "deep_svdd": lambda: deep_svdd(training, rows),
        "static_threshold": lambda: _static_threshold(table),
        "clock": lambda: table.times - table.times[0],
    }


def _auc(table: FeatureTable, scores: Floats) -> float | None:
    """Return the scores' AUC, or None if they are not finite or never vary, as the study does."""
    from sklearn.metrics import roc_auc_score  # Slow to import, and live runs do not need it.

    if not np.isfinite(scores).all() or scores.std() < _MIN_SCORE_STD:
        return None
    return float(roc_auc_score(table.faulty, scores))


def _ewma(training: Floats, rows: Floats) -> Floats:
    """Return each row's largest z-score against an exponentially weighted moving mean and variance."""
    mean, variance = training.mean(axis=0), training.var(axis=0)
    z = np.empty_like(rows)
    for index, row in enumerate(rows):
        variance = np.maximum(variance, _MIN_VARIANCE)
        z[index] = (row - mean) / np.sqrt(variance)
        mean = _EWMA_ALPHA * row + (1 - _EWMA_ALPHA) * mean
        variance = _EWMA_ALPHA * (row - mean) ** 2 + (1 - _EWMA_ALPHA) * variance
    scores: Floats = np.abs(z).max(axis=1)
    return scores


def _isolation_forest(training: Floats, rows: Floats) -> Floats:
    """Return the negated `decision_function` of a forest grown on the training rows with the study's seed."""
    from sklearn.ensemble import IsolationForest  # Slow to import, and live runs do not need it.

    return np.asarray(-IsolationForest(random_state=42).fit(training).decision_function(rows))


def _static_threshold(table: FeatureTable) -> Floats:
    """Score 1 for a restart, plus 1 if any other feature is above three times its baseline mean."""
    restarted, spiked = np.zeros((2, len(table.times)), np.bool_)
    for name, values in table.features.items():
        baseline_mean = values[table.training].mean()
        if name == RESTARTS:
            restarted |= values > baseline_mean + _EPSILON
        else:
            spiked |= np.abs(values) / max(abs(baseline_mean), _EPSILON) > _SPIKE_RATIO
    return restarted.astype(np.float64) + spiked
