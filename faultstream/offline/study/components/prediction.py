"""Component 4: can a language model predict which faults will lower throughput?

Predictions are scored by balanced accuracy against what the campaigns measured. As published, each sample of
a model counts as independent. The corrected version resamples whole candidates, and also scores predicted
weaknesses.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from faultstream.offline.study.components.injections import (
    Injection,
    corrected_variants,
    in_campaign_order,
    published_injections,
)
from faultstream.offline.study.dataframes import Row, table
from faultstream.offline.study.design import CANDIDATES
from faultstream.offline.study.records import Findings, MeasuredRun, Prediction
from faultstream.offline.study.statistics import balanced_accuracy, group_interval, median, pair_interval

DEGRADE = "degrade"
NO_CHANGE = "no_meaningful_change"
HEURISTIC = "practitioner_heuristic"
MAJORITY = "always_predict_majority_class"

DEGRADED_SHARE = 0.10
_MIN_SUPPORT = 5
_HARMLESS_TEMPLATE = "latency-50ms"
_CHANCE = {"n_scored": None, "balanced_accuracy": 0.5, "ci_95_lo": None, "ci_95_hi": None}


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """What the injections of one candidate showed."""

    injections: int
    throughput_rps: float
    degraded: bool
    weakness: bool
    expected_harmful: bool
    """The answer of the practitioner's heuristic, by which every fault does harm but the shortest delay."""


def score_predictions(
    measured: Sequence[MeasuredRun], predictions: Sequence[Prediction], mild: Collection[str] | None = None
) -> Findings:
    runs = in_campaign_order(measured)
    if not runs or not predictions:
        return Findings(
            notes=(f"Component 4 needs {'predictions' if runs else 'campaigns'}, and there are none.",)
        )
    injections = list(published_injections(runs))
    published = _published_files(injections, predictions, mild)
    notes = []
    if unknown := published["component4-scoring.json"]["candidates_excluded"]:
        notes.append(f"Component 4 leaves out {', '.join(unknown)}: no injection measured the throughput.")
    if invalid := sum(not prediction.valid for prediction in predictions):
        notes.append(f"Component 4 leaves out {invalid} of {len(predictions)} predictions as not valid.")
    facts, scores = [], []
    for variant, judged in {"published_truth": injections, **corrected_variants(runs)}.items():
        truths = ground_truth((injection for injection in judged if not injection.failed), mild)
        facts += [{"variant": variant, **row} for row in truth_rows(truths)]
        scores += [{"variant": variant, **row} for row in score_rows(truths, predictions)]
    corrected = {"component4_truth.csv": table(facts), "component4_scores.csv": table(scores)}
    return Findings(published, corrected, tuple(notes))


def _direction(degraded: bool) -> str:
    return DEGRADE if degraded else NO_CHANGE


def ground_truth(
    injections: Iterable[Injection], mild: Collection[str] | None = None
) -> dict[str, GroundTruth]:
    """Return the truth about each candidate whose throughput was measured.

    `mild` are the candidates that the heuristic takes for harmless, if the fault space is not the study's.
    """
    by_candidate = defaultdict(list)
    for injection in injections:
        by_candidate[injection.candidate].append(injection)
    truths = {}
    for candidate, group in sorted(by_candidate.items()):
        measured_rps = [each.throughput_rps for each in group if each.throughput_rps is not None]
        usual_rps = median([each.no_fault_rps for each in group if each.no_fault_rps is not None])
        if measured_rps and usual_rps > 0:
            rps = median(measured_rps)
            design = group[0].design
            mild_in_study = design is not None and design.template == _HARMLESS_TEMPLATE
            truths[candidate] = GroundTruth(
                injections=len(group),
                throughput_rps=rps,
                degraded=(usual_rps - rps) / usual_rps > DEGRADED_SHARE,
                weakness=2 * sum(bool(injection.signals) for injection in group) >= len(group),
                expected_harmful=not (mild_in_study if mild is None else candidate in mild),
            )
    return truths


def _valid_by_arm(predictions: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    """Group the valid predictions in the study's order, which decides the bootstrap's draws."""
    by_arm: dict[str, list[Prediction]] = {}
    for prediction in sorted(predictions, key=lambda each: (each.arm, each.candidate, each.sample)):
        answers = by_arm.setdefault(prediction.arm, [])
        if prediction.valid:
            answers.append(prediction)
    return by_arm


def _published_files(
    injections: Sequence[Injection], predictions: Sequence[Prediction], mild: Collection[str] | None
) -> Row:
    candidates = {each.candidate for each in injections} | {each.candidate for each in predictions}
    if any(injection.archived for injection in injections):
        candidates |= set(CANDIDATES)
    truths = ground_truth(injections, mild)
    supported = {name: truth for name, truth in truths.items() if truth.injections >= _MIN_SUPPORT}
    coverage = {"candidates_excluded": sorted(candidates - set(truths)), "total_candidates": len(candidates)}
    return {
        "component4-scoring.json": _document(truths, coverage, predictions),
        "component4-scoring-min5.json": {
            **_document(supported, coverage, predictions),
            "sensitivity_min_support": _MIN_SUPPORT,
            "candidates_below_min_support": {
                name: truth.injections for name, truth in truths.items() if name not in supported
            },
            "ground_truth_class_counts": dict(_class_counts(supported)),
            "majority_class": _majority_class(supported),
        },
    }


def _document(truths: Mapping[str, GroundTruth], coverage: Row, predictions: Sequence[Prediction]) -> Row:
    return {
        "candidates_with_ground_truth": len(truths),
        **coverage,
        "results": _published_scores(truths, predictions),
        "ground_truth": {
            name: {
                "n_component3_injections": truth.injections,
                "median_throughput_rps": truth.throughput_rps,
                "throughput_direction": _direction(truth.degraded),
                "weakness_signal_present": truth.weakness,
            }
            for name, truth in truths.items()
        },
    }


def _published_scores(truths: Mapping[str, GroundTruth], predictions: Sequence[Prediction]) -> dict[str, Row]:
    """Score each model, counting every sample as a prediction of its own, and then the controls."""
    answers = {
        arm: [
            (each.throughput_direction, truths[each.candidate]) for each in valid if each.candidate in truths
        ]
        for arm, valid in _valid_by_arm(predictions).items()
    }
    majority = _majority_class(truths)
    answers[HEURISTIC] = [(_direction(truth.expected_harmful), truth) for truth in truths.values()]
    answers[MAJORITY] = [(majority, truth) for truth in truths.values()]
    return {arm: _published_score(given) for arm, given in answers.items()} | {"chance": dict(_CHANCE)}


def _published_score(answers: Sequence[tuple[str | None, GroundTruth]]) -> Row:
    pairs = [(label == DEGRADE, truth.degraded) for label, truth in answers]
    low, high = pair_interval(pairs) or (None, None)
    labels = Counter(label for label, _ in answers)
    return {
        "n_scored": len(pairs),
        "balanced_accuracy": balanced_accuracy(pairs),
        "ci_95_lo": low,
        "ci_95_hi": high,
        "predicted_label_counts": dict(labels),
        "degenerate_constant_predictor": len(labels) == 1,
    }


def _class_counts(truths: Mapping[str, GroundTruth]) -> Counter[str]:
    return Counter(_direction(truth.degraded) for truth in truths.values())


def _majority_class(truths: Mapping[str, GroundTruth]) -> str | None:
    return next((label for label, _ in _class_counts(truths).most_common(1)), None)


def truth_rows(truths: Mapping[str, GroundTruth]) -> Iterator[Row]:
    for candidate, truth in truths.items():
        yield {
            "candidate": candidate,
            "injections": truth.injections,
            "rps_median": truth.throughput_rps,
            "throughput_direction": _direction(truth.degraded),
            "weakness_present": truth.weakness,
        }


def score_rows(truths: Mapping[str, GroundTruth], predictions: Sequence[Prediction]) -> Iterator[Row]:
    """Yield the corrected scores for both questions: of each model, the heuristic and the majority class."""
    for question in ("throughput", "weakness"):
        facts = {
            name: each.degraded if question == "throughput" else each.weakness
            for name, each in truths.items()
        }
        answers: dict[str, dict[str, list[bool]]] = {}
        for arm, valid in _valid_by_arm(predictions).items():
            answers[arm] = defaultdict(list)
            for prediction in valid:
                if prediction.candidate in facts and (answer := _answer(prediction, question)) is not None:
                    answers[arm][prediction.candidate].append(answer)
        answers[HEURISTIC] = {name: [truth.expected_harmful] for name, truth in truths.items()}
        answers[MAJORITY] = {name: [2 * sum(facts.values()) >= len(facts)] for name in facts}
        for arm, given in answers.items():
            yield {"question": question, "arm": arm, **_corrected_score(given, facts)}


def _answer(prediction: Prediction, question: str) -> bool | None:
    if question == "weakness":
        return prediction.weakness_present
    return None if prediction.throughput_direction is None else prediction.throughput_direction == DEGRADE


def _corrected_score(answers: Mapping[str, Sequence[bool]], facts: Mapping[str, bool]) -> Row:
    groups = [[(answer, facts[candidate]) for answer in given] for candidate, given in answers.items()]
    pairs = [pair for group in groups for pair in group]
    # A tied vote is no answer.
    votes = [
        (2 * sum(given) > len(given), facts[candidate])
        for candidate, given in answers.items()
        if 2 * sum(given) != len(given)
    ]
    low, high = group_interval(groups) or (None, None)
    return {
        "candidates": len(groups),
        "candidates_true": sum(facts[candidate] for candidate in answers),
        "predictions": len(pairs),
        "balanced_accuracy": balanced_accuracy(pairs),
        "ci_95_lo": low,
        "ci_95_hi": high,
        "majority_vote_balanced_accuracy": balanced_accuracy(votes),
        "constant_predictor": len({answer for answer, _ in pairs}) == 1,
    }
