"""Component 5 (fault detection) of the published study, by its own method: compares scorers by their AUCs.

`streams.hindsight` computes the AUCs. A scorer whose score never varied in a run has no AUC there, which the
study's files call degenerate.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

import pandas as pd

from faultstream.detectors.registry import CLOCK
from faultstream.errors import InputError
from faultstream.events import Hindsight
from faultstream.offline.batch import OnProgress, score_all
from faultstream.offline.study.dataframes import Row, json_safe, numbers, rows_of, table
from faultstream.offline.study.records import Damaged, Findings, Identity, Problems, StudyRun, Telemetry
from faultstream.offline.study.statistics import median, median_interval, quartiles, wilcoxon, with_holm
from faultstream.runs.phase_means import whole_run_output
from faultstream.streams.hindsight.features import COLUMNS
from faultstream.streams.runner import Runner

RULE = "static_threshold"
DETECTORS = ("ewma", "isolation_forest", "autoencoder", "deep_svdd")
SCORERS = (*DETECTORS, RULE)
RUN_COLUMNS = ("cluster", "tool", "scenario", "run")
_POST_HOC_ORDER = ("isolation_forest", "autoencoder", "deep_svdd", "ewma")
_SLOT_0_SCENARIOS = ("p1", "p2", "p3", "n1")
_SCORING_FILE = "component5-scoring.json"
_MIN_PAIRS = 10
_CHANCE_AUC = 0.5


async def score_with_hindsight(
    runs: Iterable[StudyRun], runner: Runner, problems: Problems, on_progress: OnProgress
) -> Findings:
    scored, features, skipped = [], [], 0
    async for identity, result in hindsights(runs, runner, on_progress):
        if isinstance(result, Hindsight) and result.skipped:
            result = Damaged(identity.path, f"its telemetry cannot be scored: {result.skipped}")
        if isinstance(result, Damaged):
            problems.damaged.append(result)
            skipped += 1
            continue
        for name, cause in result.failed_scorers.items():
            problems.failed.add(name)
            problems.notes.append(f"The scorer {name} has no AUC for {identity.path}, as it failed: {cause}")
        run_cells = identity.as_cells()
        scored.append({**run_cells, "slot": identity.slot, **result.aucs})
        labels = {"timestamp": result.times, "is_training": result.training, "is_fault": result.faulty}
        values = pd.DataFrame(run_cells | labels | result.features, columns=[*run_cells, *labels, *COLUMNS])
        features.append(values.astype(dict.fromkeys(labels, int) | dict.fromkeys(COLUMNS, float)))
    if not scored:
        return Findings(notes=("Component 5 needs benchmark runs with telemetry, and there are none.",))
    aucs = table(scored)
    slot_0 = {scorer: numbers(aucs, scorer, slot=0) for scorer in (*SCORERS, CLOCK)}
    medians = [{"scorer": name, "runs": len(own), "median_auc": median(own)} for name, own in slot_0.items()]
    published = published_files(aucs, skipped)
    published["component5_features.csv.gz"] = pd.concat(features, ignore_index=True)
    return Findings(published, {"component5_hindsight_clock.csv": table(medians)})


def hindsights(
    runs: Iterable[StudyRun], runner: Runner, on_progress: OnProgress = lambda done, total: None
) -> AsyncIterator[tuple[Identity, Hindsight | Damaged]]:
    """Yield, in order, the scores of each run that has telemetry, or why it has no scores."""
    usable = [(run.identity, run.telemetry) for run in runs if run.telemetry]
    return score_all(_score, usable, runner, on_progress)


async def _score(runner: Runner, run: Telemetry) -> tuple[Identity, Hindsight | Damaged]:
    identity, read = run
    try:
        return identity, await whole_run_output(Hindsight, await asyncio.to_thread(read), runner)
    except InputError as error:
        return identity, Damaged(identity.path, str(error))


def published_files(aucs: pd.DataFrame, skipped: int) -> dict[str, Any]:
    """Compute the study's files from a table with `RUN_COLUMNS`, the slot, and a column for each scorer."""
    slot_0 = aucs[aucs["slot"] == 0]
    documents = {
        _SCORING_FILE: {
            "n_runs_scored": len(aucs),
            "n_runs_skipped": skipped,
            **_main_tests(aucs),
            "per_run": [
                {
                    "metadata": {column: run[column] for column in RUN_COLUMNS},
                    "auc": {scorer: run[scorer] for scorer in SCORERS},
                    "degenerate": {scorer: run[scorer] is None for scorer in SCORERS},
                }
                for run in rows_of(aucs)
            ],
        },
        "component5-sensitivity.json": {"source": _SCORING_FILE, "post_hoc": True, **_post_hoc(aucs)},
        "component5-slot0.json": {
            "scenarios": _SLOT_0_SCENARIOS,
            "n_runs_scored": len(slot_0),
            **_main_tests(slot_0),
            **{f"post_hoc_{key}": value for key, value in _post_hoc(slot_0).items()},
        },
    }
    return {"component5_per_run.csv": aucs[[*RUN_COLUMNS, *SCORERS]], **json_safe(documents)}


def _main_tests(aucs: pd.DataFrame) -> Row:
    tests = dict(zip(DETECTORS, with_holm(_test_against_rule(aucs, name) for name in DETECTORS), strict=True))
    summary = {name: _summary(aucs, name) for name in SCORERS}
    return {"summary": summary, "confirmatory_vs_static_threshold": tests}


def _summary(aucs: pd.DataFrame, scorer: str) -> Row:
    own = numbers(aucs, scorer)
    (q1, middle, q3), (low, high) = quartiles(own), median_interval(own)
    return {
        "n_scored": len(own),
        "n_degenerate_excluded": len(aucs) - len(own),
        "median_auc": middle,
        "q1_auc": q1,
        "q3_auc": q3,
        "ci_95_lo": low,
        "ci_95_hi": high,
    }


def _test_against_rule(aucs: pd.DataFrame, detector: str) -> Row:
    """Test a detector against the static rule, on the runs in which both have an AUC."""
    pairs = aucs.dropna(subset=[detector, RULE])
    differences = (pairs[detector] - pairs[RULE]).tolist()
    statistic, p = wilcoxon(differences) if len(pairs) >= _MIN_PAIRS else (None, 1.0)
    return {
        "n_paired": len(pairs),
        "median_auc_paired_subset": median(numbers(pairs, detector)),
        "baseline_median_auc_paired_subset": median(numbers(pairs, RULE)),
        "median_diff": median(differences),
        "wilcoxon_statistic": statistic,
        "p_value": p,
    }


def _post_hoc(aucs: pd.DataFrame) -> Row:
    """Run the study's follow-up checks on the runs that its main tests drop for a constant static rule."""
    tests = with_holm(_test_against_rule(aucs.fillna({RULE: _CHANCE_AUC}), name) for name in _POST_HOC_ORDER)
    flat, varied = aucs[aucs[RULE].isna()], aucs[aucs[RULE].notna()]
    return {
        "sensitivity_degenerate_as_0_5": {
            "degenerate_baseline_scored_as": _CHANCE_AUC,
            "results": [
                {
                    "detector": detector,
                    "n": test["n_paired"],
                    "median_auc_detector": test["median_auc_paired_subset"],
                    "median_auc_baseline": test["baseline_median_auc_paired_subset"],
                    "median_paired_difference": test["median_diff"],
                    "p_value": test["p_value"],
                    "p_adjusted_holm": test["p_adjusted_holm"],
                }
                for detector, test in zip(_POST_HOC_ORDER, tests, strict=True)
            ],
        },
        "detector_medians_by_baseline_degeneracy": {
            "n_degenerate": len(flat),
            "n_non_degenerate": len(varied),
            "results": [
                {
                    "detector": detector,
                    "median_auc_degenerate_baseline_runs": median(numbers(flat, detector)),
                    "median_auc_non_degenerate_baseline_runs": median(numbers(varied, detector)),
                }
                for detector in _POST_HOC_ORDER
            ],
        },
    }
