"""The statistical tests and bootstrap intervals with which `faultstream study` recomputes a published study.

Each bootstrap uses the study's seed and order of random draws, so its interval matches the published
one to the last digit. Samples must hold no missing values. An empty sample's median and quartiles are NaN.
"""

import math
import random
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from faultstream.detectors.base import Floats
from faultstream.offline.study.dataframes import Row

SEED = 42
RESAMPLES = 10_000
ALPHA = 0.05

Sample = Sequence[float] | Floats
Interval = tuple[float, float]
Pair = tuple[bool, bool]
"""A yes-or-no prediction, and the truth."""

_EFFECT_SIZE_LIMITS = ((0.147, "negligible"), (0.33, "small"), (0.474, "medium"))


def median(values: Sample) -> float:
    return float(np.median(values)) if len(values) else math.nan


def quartiles(values: Sample) -> tuple[float, float, float]:
    """
    >>> quartiles([1, 2, 3, 4])
    (1.75, 2.5, 3.25)
    """
    q1, q3 = np.percentile(values, [25, 75]) if len(values) else (math.nan, math.nan)
    # The 50th percentile can differ from the median in its last bit, which shows once it is rounded.
    return float(q1), median(values), float(q3)


def percentile_interval(estimates: Floats) -> Interval:
    low, high = np.percentile(estimates, [2.5, 97.5])
    return float(low), float(high)


def interval_cells(interval: Interval | None, prefix: str = "ci_95") -> Row:
    low, high = interval or (None, None)
    return {f"{prefix}_lo": low, f"{prefix}_hi": high}


def median_interval(values: Sample, *, minus: Sample | None = None) -> Interval:
    """The 95% percentile bootstrap interval of a median, or of its difference from an independent median."""
    if not len(values) or (minus is not None and not len(minus)):
        return math.nan, math.nan
    # scipy's bootstrap refuses a sample of one, which a short series of runs can have.
    rng = np.random.default_rng(SEED)

    def medians(sample: Sample) -> Floats:
        return np.asarray(np.median(rng.choice(sample, (RESAMPLES, len(sample))), axis=1))

    return percentile_interval(medians(values) if minus is None else medians(values) - medians(minus))


def holm(p_values: Sample) -> list[float]:
    """Adjust a family of p-values for multiple tests by Holm's method, keeping their order.

    >>> holm([0.04, 0.01, 0.5])
    [0.08, 0.03, 0.5]
    """
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.minimum(scaled, 1.0))
    return [float(p) for p in adjusted]


def with_holm(tests: Iterable[Row]) -> list[Row]:
    """Add Holm's adjustment of `p_value` to each row of one family of tests."""
    family = list(tests)
    adjusted = zip(family, holm([test["p_value"] for test in family]), strict=True)
    return [test | {"p_adjusted_holm": p, "significant_after_holm": p < ALPHA} for test, p in adjusted]


def wilcoxon(differences: Sample) -> tuple[float, float]:
    """The signed-rank statistic and two-sided p of paired differences. If all of them are 0, p is 1."""
    if not np.any(differences):
        return 0.0, 1.0
    result = stats.wilcoxon(differences)
    return float(result.statistic), float(result.pvalue)


def mann_whitney(x: Sample, y: Sample) -> tuple[float, float]:
    """The U statistic of `x`, and the two-sided p."""
    if _all_equal(x, y):
        return len(x) * len(y) / 2, 1.0
    result = stats.mannwhitneyu(x, y)
    return float(result.statistic), float(result.pvalue)


def kruskal_wallis(samples: Sequence[Sample]) -> tuple[float, float]:
    """The H statistic and p of two or more samples."""
    if _all_equal(*samples):
        return 0.0, 1.0
    result = stats.kruskal(*samples)
    return float(result.statistic), float(result.pvalue)


def van_elteren(strata: Iterable[tuple[Sample, Sample]]) -> float | None:
    """The two-sided p of a rank-sum test that ranks within each stratum (van Elteren, 1960).

    It uses the normal approximation, and returns None if no stratum has both samples.
    """
    shifts, variances = [], []
    for x, y in strata:
        if len(x) and len(y):
            size = len(x) + len(y)
            scores = stats.rankdata(np.concatenate([x, y])) / (size + 1)
            shifts.append(scores[: len(x)].sum() - len(x) / 2)
            variances.append(len(x) * len(y) / size * scores.var(ddof=1))
    if not shifts:
        return None
    deviation = np.sqrt(sum(variances))
    return float(2 * stats.norm.sf(abs(sum(shifts)) / deviation)) if deviation else 1.0


def _all_equal(*samples: Sample) -> bool:
    return len(np.unique(np.concatenate(samples))) == 1


@dataclass(frozen=True)
class EffectSize:
    """Cliff's delta, which is positive when the first sample is the larger, with its 95% interval."""

    delta: float
    low: float
    high: float
    method: Literal["BCa", "percentile_fallback"]

    def as_cells(self, digits: int | None = None) -> Row:
        delta, low, high = (
            each if digits is None else round(each, digits) for each in (self.delta, self.low, self.high)
        )
        size = next((name for bound, name in _EFFECT_SIZE_LIMITS if abs(self.delta) < bound), "large")
        return {"cliffs_delta": delta, "effect_size": size, "delta_ci_95_lo": low, "delta_ci_95_hi": high}


def cliffs_delta(x: Sample, y: Sample) -> EffectSize:
    """Compute Cliff's delta and its bootstrap interval. Both samples need two values or more.

    >>> cliffs_delta([3, 4], [1, 2])
    EffectSize(delta=1.0, low=1.0, high=1.0, method='percentile_fallback')
    """
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    delta = float(_dominance(first, second))
    if abs(delta) == 1 or _all_equal(x, y):
        # Every resample gives this same delta.
        return EffectSize(delta, delta, delta, "percentile_fallback")

    rng = np.random.default_rng(SEED)
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        low, high = stats.bootstrap(
            (first, second), _dominance, n_resamples=RESAMPLES, vectorized=True, method="BCa", rng=rng
        ).confidence_interval
    if np.isfinite([low, high]).all():
        return EffectSize(delta, float(low), float(high), "BCa")

    # One row is a resample of x and then one of y, which is the order in which the study draws them.
    sizes = [len(x), len(y)]
    indexes = rng.integers(np.repeat(sizes, sizes), size=(RESAMPLES, sum(sizes)))
    deltas = np.sort(_dominance(first[indexes[:, : len(x)]], second[indexes[:, len(x) :]]))
    tail = RESAMPLES // 40
    return EffectSize(delta, float(deltas[tail]), float(deltas[-tail - 1]), "percentile_fallback")


def _dominance(x: Floats, y: Floats, axis: int = -1) -> Floats:
    # This loops over y, since all pairs of all resamples at once would take gigabytes on large samples.
    # The resamples lie side by side and the counts are narrow, so each comparison is one quick pass.
    x, y = (np.ascontiguousarray(np.moveaxis(np.atleast_2d(each), axis, 0)) for each in (x, y))
    balance = np.zeros(np.broadcast_shapes(x.shape, y[:1].shape), np.min_scalar_type(-len(y) - 1))
    for each in y:
        balance += (x > each).view(np.int8)
        balance -= (x < each).view(np.int8)
    return np.asarray(balance.sum(axis=0) / (len(x) * len(y))).squeeze()


def balanced_accuracy(pairs: Sequence[Pair]) -> float | None:
    """The mean of the two classes' recalls. None if the truth has one class.

    >>> balanced_accuracy([(True, True), (True, False), (False, False)])
    0.75
    """
    scores = _balanced_accuracies(_confusion(pairs)[None])
    return float(scores[0]) if len(scores) else None


def pair_interval(pairs: Sequence[Pair]) -> Interval | None:
    """The study's interval for balanced accuracy, which resamples pairs as if they were independent."""
    if balanced_accuracy(pairs) is None:
        return None
    drawn = _confusion_cells(pairs)[_randranges(len(pairs), RESAMPLES * len(pairs))].reshape(RESAMPLES, -1)
    confusions = np.stack([(drawn == cell).sum(axis=1) for cell in range(4)], axis=1)
    scores = np.sort(_balanced_accuracies(confusions))
    return float(scores[int(0.025 * len(scores))]), float(scores[int(0.975 * len(scores))])


def group_interval(groups: Sequence[Sequence[Pair]]) -> Interval | None:
    """An interval for balanced accuracy that resamples groups, such as the answers to one question."""
    if balanced_accuracy([pair for group in groups for pair in group]) is None:
        return None
    size = len(groups)
    times_drawn = np.random.default_rng(SEED).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    confusions = times_drawn @ np.array([_confusion(group) for group in groups])
    return percentile_interval(_balanced_accuracies(confusions))


def _confusion_cells(pairs: Sequence[Pair]) -> NDArray[np.int8]:
    return np.array([2 * true + predicted for predicted, true in pairs], dtype=np.int8)


def _confusion(pairs: Sequence[Pair]) -> NDArray[np.intp]:
    return np.bincount(_confusion_cells(pairs), minlength=4)


def _balanced_accuracies(confusions: NDArray[np.intp]) -> Floats:
    """Return the balanced accuracy of each confusion matrix whose truth has both classes."""
    both = confusions[:, :2].any(axis=1) & confusions[:, 2:].any(axis=1)
    true_no, false_yes, false_no, true_yes = confusions[both].T
    return np.asarray((true_yes / (true_yes + false_no) + true_no / (true_no + false_yes)) / 2)


def _randranges(stop: int, count: int) -> NDArray[np.uint32]:
    """Return what `count` calls of `Random(SEED).randrange(stop)` would, without millions of calls.

    Each call keeps the top bits of the generator's next 32-bit word, and redraws while they are too large.

    >>> rng = random.Random(SEED)
    >>> _randranges(35, 1000).tolist() == [rng.randrange(35) for _ in range(1000)]
    True
    """
    rng = random.Random(SEED)
    kept = np.empty(0, dtype=np.uint32)
    while len(kept) < count:
        words = np.frombuffer(rng.randbytes(count * 4), dtype="<u4")
        draws = words >> (32 - stop.bit_length())
        kept = np.concatenate([kept, draws[draws < stop]])
    return kept[:count]
