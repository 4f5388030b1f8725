"""Component 3 as published: how fast each way of choosing faults finds distinct weaknesses."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, groupby
from typing import Any

from faultstream.offline.study.injections import RECOVERY_SIGNAL, SIGNALS, Injection
from faultstream.offline.study.rows import Row, column, with_holm
from faultstream.offline.study.statistics import ALPHA, cliffs_delta, kruskal_wallis, mann_whitney, median
from faultstream.runs.statistics import area

Campaign = Sequence[Injection]

_ARCHIVED_NUMBERS = range(1, 11)
"""Of an arm's campaigns, and of a campaign's injections."""


def campaigns_of(injections: Iterable[Injection]) -> tuple[list[Campaign], list[Campaign]]:
    """The campaigns to analyse, and the archived ones that are incomplete or beyond the study's ten."""
    analysed: list[Campaign] = []
    skipped: list[Campaign] = []
    for (_, number), members in groupby(injections, lambda injection: (injection.arm, injection.campaign)):
        campaign = list(members)
        whole = number in _ARCHIVED_NUMBERS and [each.number for each in campaign] == list(_ARCHIVED_NUMBERS)
        (analysed if whole or not campaign[0].archived else skipped).append(campaign)
    return analysed, skipped


def discovery_curve(campaign: Campaign, signals: Collection[str] | None = None) -> list[int]:
    """How many pairs of signal and target are known after each injection."""
    found: set[tuple[str, str]] = set()
    curve = []
    for injection in campaign:
        if not injection.failed:
            counted = injection.signals if signals is None else injection.signals.intersection(signals)
            found |= {(signal, injection.target) for signal in counted}
        curve.append(len(found))
    return curve


def campaign_row(campaign: Campaign, signals: Collection[str] = SIGNALS) -> Row:
    curve = discovery_curve(campaign, signals)
    return {
        "arm": campaign[0].arm,
        "campaign": campaign[0].campaign,
        "discovery_curve": curve,
        "auc": area(curve),
        "total_unique_at_k10": curve[-1],
        "injections_to_first_weakness": next((k for k, found in enumerate(curve, 1) if found), None),
    }


def files(campaigns: Sequence[Campaign]) -> dict[str, Any]:
    rows = [campaign_row(campaign) for campaign in campaigns]
    without_recovery = [campaign_row(campaign, set(SIGNALS) - {RECOVERY_SIGNAL}) for campaign in campaigns]
    return {
        "component3_per_campaign.csv": [
            {name: cell for name, cell in row.items() if name != "discovery_curve"} for row in rows
        ],
        "component3-scoring.json": scoring(rows),
        "component3-scoring-no-recovery.json": {
            "post_hoc": True,
            "excluded_signal": RECOVERY_SIGNAL,
            **scoring(without_recovery),
        },
    }


def scoring(campaigns: Sequence[Row]) -> dict[str, Any]:
    """Compare the arms, from rows with an `arm` and an `auc`. Pairs are tested only if the arms differ."""
    areas = {arm: column(campaigns, "auc", arm=arm) for arm in dict.fromkeys(row["arm"] for row in campaigns)}
    compared = {arm: values for arm, values in areas.items() if len(values) >= 2}
    h, p = kruskal_wallis(list(compared.values())) if len(compared) >= 2 else (None, None)
    pairs = combinations(compared, 2) if p is not None and p < ALPHA else ()
    return {
        "per_campaign": list(campaigns),
        "auc_by_arm_summary": {
            arm: {"n": len(values), "median": median(values), "values": values}
            for arm, values in areas.items()
        },
        "kruskal_wallis": {"statistic": h, "p_value": p, "n_arms": len(compared)},
        "pairwise_mann_whitney": with_holm(
            [{"arm_a": a, "arm_b": b, **pair_test(areas[a], areas[b])} for a, b in pairs]
        ),
    }


def pair_test(a: Sequence[float], b: Sequence[float]) -> Row:
    u, p = mann_whitney(a, b)
    effect = cliffs_delta(a, b)
    return {
        "median_a": median(a),
        "median_b": median(b),
        "U_statistic": u,
        "p_value": p,
        "cliffs_delta": effect.delta,
        "effect_size": effect.magnitude,
        "delta_ci_95_lo": effect.low,
        "delta_ci_95_hi": effect.high,
    }
