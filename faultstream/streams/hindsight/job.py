"""Scores a finished run with each of the study's scorers, and measures each by its AUC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import SKLEARN_LOCK, Floats
from faultstream.events import Hindsight, Phase
from faultstream.streams.hindsight.features import RESTARTS, FeatureTable, UnscorableError, tabulate
from faultstream.streams.hindsight.networks import autoencoder, deep_svdd
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.scoring import cause_of

_ALPHA = 0.3
_MIN_VARIANCE = 1e-6
_MAX_RATIO = 3
_TINY = 1e-9
_FLAT_FEATURE, _FLAT_SCORE = 1e-8, 1e-12


@dataclass(frozen=True)
class HindsightJob:
    """The scoring of one run. A runner may run it in a thread."""

    run_id: str
    rows: Sequence[Row]
    phases: Sequence[Phase]

    def run(self) -> Hindsight:
        identity = f"{self.run_id}/hindsight"
        try:
            table = tabulate(self.rows, self.phases)
        except UnscorableError as reason:
            return Hindsight(run=self.run_id, id=identity, skipped=str(reason))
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
            id=identity,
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
    rows = (values - mean) / np.where(deviation < _FLAT_FEATURE, 1, deviation)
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
    """Return None for scores that never vary, as the study does."""
    from sklearn.metrics import roc_auc_score  # Slow to import, and live runs do not need it.

    if not np.isfinite(scores).all() or scores.std() < _FLAT_SCORE:
        return None
    return float(roc_auc_score(table.faulty, scores))


def _ewma(training: Floats, rows: Floats) -> Floats:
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


def _isolation_forest(training: Floats, rows: Floats) -> Floats:
    """Return the negated `decision_function` of a forest grown on the training rows with the study's seed."""
    from sklearn.ensemble import IsolationForest  # Slow to import, and live runs do not need it.

    return np.asarray(-IsolationForest(random_state=42).fit(training).decision_function(rows))


def _static_threshold(table: FeatureTable) -> Floats:
    """Give a point for a restart, and another for any other feature above three times its usual size."""
    restarted, spiked = np.zeros((2, len(table.times)), np.bool_)
    for name, values in table.features.items():
        usual = values[table.training].mean()
        if name == RESTARTS:
            restarted |= values > usual + _TINY
        else:
            spiked |= np.abs(values) / max(abs(usual), _TINY) > _MAX_RATIO
    return restarted.astype(np.float64) + spiked
