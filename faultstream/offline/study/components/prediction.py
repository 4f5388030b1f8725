"""Component 4 of the published study: can a language model predict which faults will lower throughput?

Predictions are scored by balanced accuracy against the campaigns' results. As published, repeated answers
count as independent. The corrected version resamples whole candidate faults, and also scores weaknesses.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from faultstream.offline.study import statistics
from faultstream.offline.study.components import injections
from faultstream.offline.study.components.injections import Injection
from faultstream.offline.study.dataframes import Row, table
from faultstream.offline.study.design import CANDIDATES
from faultstream.offline.study.records import Findings, MeasuredRun, Prediction
from faultstream.offline.study.statistics import balanced_accuracy, interval_cells, median

DEGRADE = "degrade"
NO_CHANGE = "no_meaningful_change"
HEURISTIC = "practitioner_heuristic"
MAJORITY = "always_predict_majority_class"

DEGRADED_SHARE = 0.10
_MIN_INJECTIONS = 5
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
    """The prediction of a rule of thumb (`HEURISTIC`): every fault does harm except the shortest delay."""


def score_predictions(
    measured: Sequence[MeasuredRun], predictions: Sequence[Prediction], mild: Collection[str] | None = None
) -> Findings:
    runs = injections.in_campaign_order(measured)
    if not runs or not predictions:
        missing = "predictions" if runs else "campaigns"
        return Findings(notes=(f"Component 4 needs {missing}, and there are none.",))
    as_published = list(injections.published_injections(runs))
    published = _published_files(as_published, predictions, mild)
    notes = []
    if unknown := published["component4-scoring.json"]["candidates_excluded"]:
        notes.append(f"Component 4 leaves out {', '.join(unknown)}: no injection measured the throughput.")
    if invalid := sum(not prediction.valid for prediction in predictions):
        notes.append(f"Component 4 leaves out {invalid} of {len(predictions)} predictions as not valid.")
    facts, scores = [], []
    for variant, judged in {"published_truth": as_published, **injections.corrected_variants(runs)}.items():
        truths = ground_truth((injection for injection in judged if not injection.failed), mild)
        facts += [{"variant": variant, **row} for row in truth_rows(truths)]
        scores += [{"variant": variant, **row} for row in score_rows(truths, predictions)]
    corrected = {"component4_truth.csv": table(facts), "component4_scores.csv": table(scores)}
    return Findings(published, corrected, tuple(notes))


def _direction(degraded: bool) -> str:
    return DEGRADE if degraded else NO_CHANGE


def ground_truth(judged: Iterable[Injection], mild: Collection[str] | None) -> dict[str, GroundTruth]:
    """Return the measured outcome of each candidate fault that has a throughput measurement.

    `mild` lists the candidates that the rule of thumb calls harmless. None means the study's 50 ms delays.
    """
    by_candidate = defaultdict(list)
    for injection in judged:
        by_candidate[injection.candidate].append(injection)
    truths = {}
    for candidate, group in sorted(by_candidate.items()):
        measured_rps = [each.throughput_rps for each in group if each.throughput_rps is not None]
        no_fault_median_rps = median([each.no_fault_rps for each in group if each.no_fault_rps is not None])
        if measured_rps and no_fault_median_rps > 0:
            rps = median(measured_rps)
            design = group[0].design
            mild_in_study = design is not None and design.template == _HARMLESS_TEMPLATE
            truths[candidate] = GroundTruth(
                injections=len(group),
                throughput_rps=rps,
                degraded=(no_fault_median_rps - rps) / no_fault_median_rps > DEGRADED_SHARE,
                weakness=2 * sum(bool(injection.signals) for injection in group) >= len(group),
                expected_harmful=not (mild_in_study if mild is None else candidate in mild),
            )
    return truths


def _scored_by_arm(predictions: Iterable[Prediction], known: Collection[str]) -> dict[str, list[Prediction]]:
    """Group the valid predictions of known candidates by model. The bootstrap depends on their order."""
    by_arm: dict[str, list[Prediction]] = {}
    for prediction in sorted(predictions, key=lambda each: (each.arm, each.candidate, each.sample)):
        answers = by_arm.setdefault(prediction.arm, [])
        if prediction.valid and prediction.candidate in known:
            answers.append(prediction)
    return by_arm


def _published_files(
    judged: Sequence[Injection], predictions: Sequence[Prediction], mild: Collection[str] | None
) -> Row:
    candidates = {each.candidate for each in judged} | {each.candidate for each in predictions}
    if any(injection.archived for injection in judged):
        candidates |= set(CANDIDATES)
    truths = ground_truth(judged, mild)
    supported = {name: truth for name, truth in truths.items() if truth.injections >= _MIN_INJECTIONS}
    coverage = {"candidates_excluded": sorted(candidates - set(truths)), "total_candidates": len(candidates)}
    return {
        "component4-scoring.json": _scoring_json(truths, coverage, predictions),
        "component4-scoring-min5.json": {
            **_scoring_json(supported, coverage, predictions),
            "sensitivity_min_support": _MIN_INJECTIONS,
            "candidates_below_min_support": {
                name: truth.injections for name, truth in truths.items() if name not in supported
            },
            "ground_truth_class_counts": dict(_class_counts(supported)),
            "majority_class": _majority_class(supported),
        },
    }


def _scoring_json(truths: Mapping[str, GroundTruth], coverage: Row, predictions: Sequence[Prediction]) -> Row:
    """Score each model, counting every answer separately, and the rule-of-thumb and majority predictors."""
    answers = {
        arm: [(each.throughput_direction, truths[each.candidate]) for each in scored]
        for arm, scored in _scored_by_arm(predictions, truths).items()
    }
    answers[HEURISTIC] = [(_direction(truth.expected_harmful), truth) for truth in truths.values()]
    answers[MAJORITY] = [(_majority_class(truths), truth) for truth in truths.values()]
    return {
        "candidates_with_ground_truth": len(truths),
        **coverage,
        "results": {arm: _published_score(given) for arm, given in answers.items()} | {"chance": _CHANCE},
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


def _published_score(answers: Sequence[tuple[str | None, GroundTruth]]) -> Row:
    pairs = [(label == DEGRADE, truth.degraded) for label, truth in answers]
    labels = Counter(label for label, _ in answers)
    return {
        "n_scored": len(pairs),
        "balanced_accuracy": balanced_accuracy(pairs),
        **interval_cells(statistics.pair_interval(pairs)),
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
    """Yield corrected throughput and weakness scores for each model, the heuristic and the majority class."""
    degraded = {name: truth.degraded for name, truth in truths.items()}
    weak = {name: truth.weakness for name, truth in truths.items()}
    for question, facts in {"throughput": degraded, "weakness": weak}.items():
        answers: dict[str, dict[str, list[bool]]] = {}
        for arm, scored in _scored_by_arm(predictions, truths).items():
            answers[arm] = defaultdict(list)
            for each in scored:
                falls = each.throughput_direction == DEGRADE
                answer = falls if question == "throughput" else each.weakness_present
                if answer is not None:
                    answers[arm][each.candidate].append(answer)
        answers[HEURISTIC] = {name: [truth.expected_harmful] for name, truth in truths.items()}
        answers[MAJORITY] = {name: [2 * sum(facts.values()) >= len(facts)] for name in facts}
        for arm, given in answers.items():
            yield {"question": question, "arm": arm, **_corrected_score(given, facts)}


def _corrected_score(answers: Mapping[str, Sequence[bool]], facts: Mapping[str, bool]) -> Row:
    groups = [[(answer, facts[candidate]) for answer in given] for candidate, given in answers.items()]
    pairs = [pair for group in groups for pair in group]
    # Each candidate gets the majority of its answers, and is left out if they tie.
    votes = [
        (2 * sum(given) > len(given), facts[candidate])
        for candidate, given in answers.items()
        if 2 * sum(given) != len(given)
    ]
    return {
        "candidates": len(groups),
        "candidates_true": sum(facts[candidate] for candidate in answers),
        "predictions": len(pairs),
        "balanced_accuracy": balanced_accuracy(pairs),
        **interval_cells(statistics.group_interval(groups)),
        "majority_vote_balanced_accuracy": balanced_accuracy(votes),
        "constant_predictor": len({answer for answer, _ in pairs}) == 1,
    }
