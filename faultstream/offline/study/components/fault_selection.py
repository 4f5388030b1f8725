"""Component 3 of the published study: which way of choosing faults finds weaknesses in the fewest injections?

An "arm" is one strategy's campaigns. A campaign's score is the area under its curve of weaknesses found. The
corrected version uses corrected signals, cuts campaigns to one length, and simulates the arms with no model.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, groupby

import numpy as np
from msgspec import structs

from faultstream.offline.study import statistics
from faultstream.offline.study.components import injections
from faultstream.offline.study.components.injections import RECOVERY_SIGNAL, SIGNALS, Injection
from faultstream.offline.study.dataframes import Row, groups, numbers, table
from faultstream.offline.study.design import CANDIDATES
from faultstream.offline.study.records import Findings, MeasuredRun
from faultstream.offline.study.run_metrics import corrected_load
from faultstream.offline.study.statistics import interval_cells, median, median_interval, with_holm
from faultstream.runs.evaluation import area

Campaign = Sequence[Injection]

_ARCHIVED_NUMBERS = range(1, 11)
"""In the study, each arm's campaigns and each campaign's injections are numbered 1 to 10."""
_SIMULATED_CAMPAIGNS = 2_000


def compare_strategies(measured: Sequence[MeasuredRun]) -> Findings:
    runs = injections.in_campaign_order(measured)
    campaigns, skipped = _campaigns_of(injections.published_injections(runs))
    notes = [
        f"Component 3 leaves out campaign {first.campaign} of {first.arm}: the study takes campaigns "
        "1 to 10, each with all ten injections."
        for first, *_ in skipped
    ]
    if not campaigns:
        return Findings(notes=(*notes, "Component 3 needs campaigns, and there are none."))
    if len(lengths := set(map(len, campaigns))) > 1:
        notes.append(
            f"Component 3: campaigns have {min(lengths)} to {max(lengths)} injections. Published areas "
            f"favour the longer ones; corrected areas end at injection {min(lengths)}."
        )
    if broken := sum(map(injections.already_broken, runs)):
        notes.append(
            f"Component 3: {broken} of {len(runs)} injections seem to have met a system that was "
            "already failing. The corrected variant healthy_start leaves them out."
        )
    variants = injections.corrected_variants(runs)
    all_injections = variants[injections.CORRECTED_SIGNALS]
    corrected = {"component3_injections.csv": list(map(_injection_row, runs, all_injections))}
    for variant, judged in variants.items():
        for name, rows in _corrected_rows(judged).items():
            corrected.setdefault(name, []).extend({"variant": variant, **row} for row in rows)
    tables = {name: table(rows) for name, rows in corrected.items()}
    return Findings(_published_files(campaigns), tables, tuple(notes))


def _campaigns_of(judged: Iterable[Injection]) -> tuple[list[Campaign], list[Campaign]]:
    """Return the campaigns to analyse, and the archived ones that are incomplete or beyond the tenth."""
    analysed: list[Campaign] = []
    skipped: list[Campaign] = []
    for (_, number), members in groupby(judged, lambda injection: (injection.arm, injection.campaign)):
        campaign = list(members)
        full = number in _ARCHIVED_NUMBERS and [each.number for each in campaign] == list(_ARCHIVED_NUMBERS)
        (analysed if full or not campaign[0].archived else skipped).append(campaign)
    return analysed, skipped


def _discovery_curve(campaign: Campaign, signals: Collection[str] | None = None) -> list[int]:
    """Count the weaknesses, each a pair of signal and target, that are known after each injection."""
    found: set[tuple[str, str]] = set()
    curve = []
    for injection in campaign:
        if not injection.failed:
            counted = injection.signals if signals is None else injection.signals.intersection(signals)
            found |= {(signal, injection.target) for signal in counted}
        curve.append(len(found))
    return curve


def _campaign_row(campaign: Campaign, signals: Collection[str] = SIGNALS) -> Row:
    curve = _discovery_curve(campaign, signals)
    return {
        "arm": campaign[0].arm,
        "campaign": campaign[0].campaign,
        "discovery_curve": curve,
        "auc": area(curve),
        "total_unique_at_k10": curve[-1],
        "injections_to_first_weakness": next((k for k, found in enumerate(curve, 1) if found), None),
    }


def _published_files(campaigns: Sequence[Campaign]) -> Row:
    rows = [_campaign_row(campaign) for campaign in campaigns]
    without_recovery = [_campaign_row(campaign, set(SIGNALS) - {RECOVERY_SIGNAL}) for campaign in campaigns]
    return {
        "component3_per_campaign.csv": table(rows).drop(columns="discovery_curve"),
        "component3-scoring.json": compare_arms(rows),
        "component3-scoring-no-recovery.json": {
            "post_hoc": True,
            "excluded_signal": RECOVERY_SIGNAL,
            **compare_arms(without_recovery),
        },
    }


def compare_arms(campaigns: list[Row]) -> Row:
    """Compare the arms as published, by each campaign's `auc`. Pairs are tested only if the arms differ."""
    areas = {arm: numbers(own, "auc") for arm, own in groups(table(campaigns), "arm", sort=False).items()}
    overall = _overall_test(areas)
    differ = overall["p_value"] is not None and overall["p_value"] < statistics.ALPHA
    return {
        "per_campaign": campaigns,
        "auc_by_arm_summary": {
            arm: {"n": len(values), "median": median(values), "values": values}
            for arm, values in areas.items()
        },
        "kruskal_wallis": overall,
        "pairwise_mann_whitney": with_holm(_pair_tests(areas)) if differ else [],
    }


def _overall_test(areas: dict[str, list[float]]) -> Row:
    compared = [values for values in areas.values() if len(values) >= 2]
    h, p = statistics.kruskal_wallis(compared) if len(compared) >= 2 else (None, None)
    return {"statistic": h, "p_value": p, "n_arms": len(compared)}


def _pair_tests(areas: dict[str, list[float]]) -> Iterator[Row]:
    for a, b in combinations((arm for arm, values in areas.items() if len(values) >= 2), 2):
        u, p = statistics.mann_whitney(areas[a], areas[b])
        medians = {"median_a": median(areas[a]), "median_b": median(areas[b])}
        effect = statistics.cliffs_delta(areas[a], areas[b]).as_cells()
        yield {"arm_a": a, "arm_b": b, **medians, "U_statistic": u, "p_value": p, **effect}


def _id_cells(injection: Injection) -> Row:
    return {"arm": injection.arm, "campaign": injection.campaign, "injection": injection.number}


def _injection_row(run: MeasuredRun, injection: Injection) -> Row:
    return _id_cells(injection) | {
        "candidate": injection.candidate,
        "target": injection.target,
        "error": run.error,
        "already_broken": injections.already_broken(run),
        **structs.asdict(corrected_load(run)),
        **{signal: signal in injection.signals for signal in SIGNALS},
    }


def _corrected_rows(judged: Sequence[Injection]) -> dict[str, Iterable[Row]]:
    """Return the rows that one variant of the signals adds to each corrected file."""
    campaigns, _ = _campaigns_of(judged)
    # A longer campaign has a larger area whatever it finds, so areas end where the shortest campaign does.
    length = min(map(len, campaigns))
    areas: dict[str, list[float]] = defaultdict(list)
    steps = []
    for campaign in campaigns:
        curve = _discovery_curve(campaign)
        areas[campaign[0].arm].append(area(curve[:length]))
        for injection, found in zip(campaign, curve, strict=True):
            steps.append(_id_cells(injection) | {"left_out": injection.failed, "weaknesses_found": found})
    return {
        "component3_curves.csv": steps,
        "component3_arms.csv": _arm_rows(areas, length),
        "component3_tests.csv": with_holm(_pair_tests(areas)),
        "component3_simulated.csv": _simulate(judged, length),
    }


def _arm_rows(areas: dict[str, list[float]], length: int) -> Iterator[Row]:
    overall = _overall_test(areas)
    for arm, values in areas.items():
        yield {
            "arm": arm,
            "campaigns": len(values),
            "injections": length,
            "auc_median": median(values),
            **interval_cells(median_interval(values) if len(values) >= 2 else None),
            "kruskal_wallis_h": overall["statistic"],
            "kruskal_wallis_p": overall["p_value"],
        }


def _simulate(judged: Sequence[Injection], length: int) -> Iterator[Row]:
    """Simulate campaigns over the study's candidates, drawing each outcome from those recorded for it."""
    outcomes = defaultdict(list)
    for injection in judged:
        if injection.design and not injection.failed:
            outcomes[injection.candidate].append(injection)
    if len(outcomes) < length:
        return
    candidates = sorted(outcomes)
    for strategy, choose in {"random": _choose_at_random, "coverage": _choose_by_coverage}.items():
        rng = random.Random(statistics.SEED)
        areas = [
            area(_discovery_curve([rng.choice(outcomes[name]) for name in choose(candidates, length, rng)]))
            for _ in range(_SIMULATED_CAMPAIGNS)
        ]
        low, high = statistics.percentile_interval(np.array(areas))
        yield {
            "strategy": strategy,
            "candidates": len(candidates),
            "campaigns": len(areas),
            "auc_median": median(areas),
            "auc_p2_5": low,
            "auc_p97_5": high,
        }


def _choose_at_random(candidates: Sequence[str], length: int, rng: random.Random) -> list[str]:
    return rng.sample(candidates, length)


def _choose_by_coverage(candidates: Sequence[str], length: int, rng: random.Random) -> list[str]:
    """Take the categories in rotation, preferring untried (category, target) pairs. A shuffle breaks ties."""
    untried = {name: CANDIDATES[name] for name in rng.sample(candidates, len(candidates))}
    categories = sorted({candidate.category for candidate in untried.values()})
    covered = set()
    chosen = []
    for turn in range(length):
        wait = {category: (index - turn) % len(categories) for index, category in enumerate(categories)}
        ranks = {
            name: ((candidate.category, candidate.target) in covered, wait[candidate.category])
            for name, candidate in untried.items()
        }
        chosen.append(min(ranks, key=ranks.__getitem__))
        candidate = untried.pop(chosen[-1])
        covered.add((candidate.category, candidate.target))
    return chosen
