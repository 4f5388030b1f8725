"""Component 3 corrected: the same curves and tests on sound signals, and coverage with its ties drawn."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from faultstream.offline.study.design import CANDIDATES
from faultstream.offline.study.discovery import Campaign, campaigns_of, discovery_curve, pair_test
from faultstream.offline.study.injections import Injection
from faultstream.offline.study.rows import Row, with_holm
from faultstream.offline.study.statistics import (
    SEED,
    kruskal_wallis,
    median,
    median_interval,
    percentile_interval,
)
from faultstream.runs.statistics import area

_SIMULATED_CAMPAIGNS = 2_000


def tables(variants: Mapping[str, Sequence[Injection]]) -> dict[str, list[Row]]:
    """Every table has the rows of each variant, under its name."""
    rows: dict[str, list[Row]] = defaultdict(list)
    for variant, injections in variants.items():
        for name, table in _variant_tables(injections).items():
            rows[name] += [{"variant": variant, **row} for row in table]
    return dict(rows)


def _variant_tables(injections: Sequence[Injection]) -> dict[str, list[Row]]:
    campaigns, _ = campaigns_of(injections)
    # A longer campaign has a larger area whatever it finds, so areas end where the shortest does.
    length = min(map(len, campaigns))
    areas: dict[str, list[float]] = defaultdict(list)
    for campaign in campaigns:
        areas[campaign[0].arm].append(area(discovery_curve(campaign[:length])))
    compared = {arm: values for arm, values in areas.items() if len(values) >= 2}
    return {
        "component3_curves.csv": [row for campaign in campaigns for row in _curve_rows(campaign)],
        "component3_arms.csv": list(_arm_rows(areas, list(compared.values()), length)),
        "component3_tests.csv": with_holm(
            [{"arm_a": a, "arm_b": b, **pair_test(areas[a], areas[b])} for a, b in combinations(compared, 2)]
        ),
        "component3_simulated.csv": list(_simulate(injections, length)),
    }


def _curve_rows(campaign: Campaign) -> Iterator[Row]:
    for injection, found in zip(campaign, discovery_curve(campaign), strict=True):
        yield {
            "arm": injection.arm,
            "campaign": injection.campaign,
            "injection": injection.number,
            "left_out": injection.failed,
            "weaknesses_found": found,
        }


def _arm_rows(areas: Mapping[str, list[float]], compared: list[list[float]], length: int) -> Iterator[Row]:
    h, p = kruskal_wallis(compared) if len(compared) >= 2 else (None, None)
    for arm, values in areas.items():
        low, high = median_interval(values) if len(values) >= 2 else (None, None)
        yield {
            "arm": arm,
            "campaigns": len(values),
            "injections": length,
            "auc_median": median(values),
            "ci_95_lo": low,
            "ci_95_hi": high,
            "kruskal_wallis_h": h,
            "kruskal_wallis_p": p,
        }


def _simulate(injections: Sequence[Injection], length: int) -> Iterator[Row]:
    """Campaigns over the study's candidates, in which each choice meets one of its recorded outcomes."""
    outcomes = defaultdict(list)
    for injection in injections:
        if injection.design and not injection.failed:
            outcomes[injection.candidate].append(injection)
    if len(outcomes) < length:
        return
    candidates = sorted(outcomes)
    for strategy, choose in {"random": _at_random, "coverage": _by_coverage}.items():
        rng = random.Random(SEED)
        areas = [
            area(discovery_curve([rng.choice(outcomes[name]) for name in choose(candidates, length, rng)]))
            for _ in range(_SIMULATED_CAMPAIGNS)
        ]
        low, high = percentile_interval(np.array(areas))
        yield {
            "strategy": strategy,
            "candidates": len(candidates),
            "campaigns": len(areas),
            "auc_median": median(areas),
            "auc_p2_5": low,
            "auc_p97_5": high,
        }


def _at_random(candidates: Sequence[str], length: int, rng: random.Random) -> list[str]:
    return rng.sample(candidates, length)


def _by_coverage(candidates: Sequence[str], length: int, rng: random.Random) -> list[str]:
    """Categories take turns and prefer a target that they have not had. The shuffle breaks the ties."""
    untried = {name: CANDIDATES[name] for name in rng.sample(candidates, len(candidates))}
    categories = sorted({candidate.category for candidate in untried.values()})
    covered = set()
    chosen = []
    for turn in range(length):
        wait = {category: (place - turn) % len(categories) for place, category in enumerate(categories)}
        ranks = {
            name: ((candidate.category, candidate.target) in covered, wait[candidate.category])
            for name, candidate in untried.items()
        }
        chosen.append(min(ranks, key=ranks.__getitem__))
        candidate = untried.pop(chosen[-1])
        covered.add((candidate.category, candidate.target))
    return chosen
