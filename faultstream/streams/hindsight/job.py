"""Runs each of the study's scorers on a finished run, and measures it by its AUC."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Hindsight, Phase
from faultstream.streams.hindsight.features import FeatureTable, UnscorableError, tabulate
from faultstream.streams.hindsight.networks import autoencoder, deep_svdd
from faultstream.streams.hindsight.scorers import ewma, isolation_forest, static_threshold
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.scoring import cause_of

_FLAT_FEATURE, _FLAT_SCORE = 1e-8, 1e-12
# scikit-learn swaps the process's warning filters as it works, which goes wrong in two threads at once.
_ONE_SCORER_AT_A_TIME = threading.Lock()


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
                with _ONE_SCORER_AT_A_TIME:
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
        "ewma": lambda: ewma(training, rows),
        "isolation_forest": lambda: isolation_forest(training, rows),
        "autoencoder": lambda: autoencoder(training, rows),
        "deep_svdd": lambda: deep_svdd(training, rows),
        "static_threshold": lambda: static_threshold(table),
        "clock": lambda: table.times - table.times[0],
    }


def _auc(table: FeatureTable, scores: Floats) -> float | None:
    """Return None for scores that never vary, as the study does."""
    from sklearn.metrics import roc_auc_score  # Slow to import, and live runs do not need it.

    if not np.isfinite(scores).all() or scores.std() < _FLAT_SCORE:
        return None
    return float(roc_auc_score(table.faulty, scores))
