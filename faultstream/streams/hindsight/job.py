"""From a finished run's rows to each scorer's AUC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from faultstream.detectors.base import Floats
from faultstream.events import Hindsight, Phase
from faultstream.streams.hindsight.features import FeatureTable, UnscorableError, tabulate
from faultstream.streams.hindsight.networks import autoencoder, deep_svdd
from faultstream.streams.hindsight.rules import ewma, static_threshold
from faultstream.streams.hindsight.trees import isolation_forest
from faultstream.streams.stages.intake import Row
from faultstream.streams.stages.scoring import cause_of

_FLAT_FEATURE, _FLAT_SCORE = 1e-8, 1e-12


@dataclass(frozen=True)
class HindsightJob:
    """Like a fit, it shares nothing that changes, so a runner may give it to a thread."""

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
                aucs[name] = _auc(table, scorer())
            except Exception as error:  # The others' scores stand.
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
    from sklearn.metrics import auc, roc_curve

    if not np.isfinite(scores).all() or scores.std() < _FLAT_SCORE:
        return None
    # `roc_auc_score` to the last bit, on which the ties in a signed-rank test depend, with fewer checks.
    false_positives, true_positives, _ = roc_curve(table.faulty, scores, pos_label=True)
    return float(auc(false_positives, true_positives))
