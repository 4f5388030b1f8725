"""Corrects Component 5 (fault detection) of the published study: live detectors score a replay of each run.

They see only past samples. Each is tested against the "clock", a control whose score is the elapsed time.
"""

import dataclasses
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec import structs

from faultstream.detectors.registry import CLOCK
from faultstream.errors import InputError
from faultstream.events import Frame, Phase, SourceEvent
from faultstream.offline.batch import OnProgress, names_a_plug_in, score_all
from faultstream.offline.study.dataframes import Row, aggregate, groups, numbers, table
from faultstream.offline.study.records import Damaged, Identity, Problems, StudyRun, Telemetry
from faultstream.offline.study.statistics import holm, median, median_interval, quartiles, wilcoxon
from faultstream.runs.evaluation import Evaluation, evaluate, total
from faultstream.runs.playback import Playable, publish
from faultstream.runs.results import ResultWriter
from faultstream.series import parse_series
from faultstream.streams.runner import Runner

# In the pods of the load generator and of Litmus, a detector would see the injector and not its effect.
_TOOLING_POD = re.compile(
    r"^wrk2-|-runner$|-helper(-|$)|^(pod|container)-(delete|kill|network|cpu|memory|http)"
)


async def score_causally(
    runs: Iterable[StudyRun],
    detectors: Sequence[str],
    runner: Runner,
    problems: Problems,
    on_progress: OnProgress,
) -> dict[str, pd.DataFrame]:
    # Only slot 0 (the study's first copy of its application) has the right telemetry, so skip the others.
    usable = [
        (run.identity, run.telemetry)
        for run in runs
        if run.telemetry and run.identity.slot == 0 and not run.error
    ]
    score = partial(_score, tuple(dict.fromkeys((*detectors, CLOCK))))
    results = score_all(score, usable, runner, on_progress, uses_plug_ins=names_a_plug_in(detectors))
    rows, failed = [], set()
    for identity, result in [each async for each in results]:
        if isinstance(result, Damaged):
            problems.damaged.append(result)
            continue
        for name, each in result.items():
            if each.failure and name not in failed:
                failed.add(name)
                problems.notes.append(
                    f"The detector {name} is left out, as it failed on {identity.path}: {each.failure}"
                )
            rows.append(_run_row(identity, name, each))
    problems.failed |= failed
    # A detector that failed on one run is left out of all, since its other runs would be a biased sample.
    scores = table(row for row in rows if row["detector"] not in failed)
    if scores.empty:
        return {}
    faulty, keys = scores.dropna(subset="detected"), ["scenario", "tool", "detector"]
    return {
        "component5_detectors.csv": table(_detector_rows(scores)),
        "component5_by_scenario.csv": aggregate(faulty, keys, _summary_cells, sort=False),
        "component5_per_run.csv": scores.drop(columns="evaluation"),
    }


def _run_row(identity: Identity, detector: str, evaluation: Evaluation) -> Row:
    return identity.as_cells() | {
        # An overhead run reuses a scenario's fault but has other phases, so it is listed separately.
        "scenario": f"overhead-{identity.config}" if identity.role == "overhead" else identity.scenario,
        "detector": detector,
        "auc": evaluation.auc,
        "detected": bool(evaluation.detected) if evaluation.faults else None,
        "delay_s": evaluation.median_delay_s,
        "false_alerts": evaluation.false_alerts,
        "evaluation": evaluation,
    }


async def _score(
    detectors: tuple[str, ...], runner: Runner, run: Telemetry
) -> tuple[Identity, dict[str, Evaluation] | Damaged]:
    identity, read = run
    try:
        playable = read()
        if identity.archived:
            playable = dataclasses.replace(playable, events=partial(_application_only, playable))
        settings = structs.replace(playable.started.settings, detectors=detectors)
        started = structs.replace(playable.started, settings=settings)
        with tempfile.TemporaryDirectory() as scratch:
            results = ResultWriter(Path(scratch), started)
            try:
                verdict = await publish(started, playable.events(), results.add, runner)
            finally:
                result = results.close()
    except InputError as error:
        return identity, Damaged(identity.path, str(error))
    if np.isnan(result.scores[CLOCK]).all():
        reason = f"its telemetry cannot be scored: {'; '.join(verdict.reasons[:1])}"
        return identity, Damaged(identity.path, reason)
    return identity, evaluate(result)


def _application_only(playable: Playable) -> Iterator[SourceEvent]:
    """Keep only the application's series, and drop the cooldown, in which the load has stopped."""
    events = list(playable.events())
    phases = [event for event in events if isinstance(event, Phase) and event.name != "cooldown"]
    end = max(phase.time + phase.planned_s for phase in phases)
    for event in events:
        if not isinstance(event, Frame):
            yield event
        elif event.time <= end:
            kept = _application_columns(event.series)
            series, values = tuple(event.series[n] for n in kept), [event.values[n] for n in kept]
            yield structs.replace(event, series=series, values=values)


@lru_cache(maxsize=8)
def _application_columns(series: tuple[str, ...]) -> list[int]:
    """Return the indexes of the application pods' series. Node series mix in other copies and monitoring."""
    pods = (parse_series(name)[1].get("pod") for name in series)
    return [number for number, pod in enumerate(pods) if pod and not _TOOLING_POD.search(pod)]


def _detector_rows(scores: pd.DataFrame) -> Iterator[Row]:
    faulty, quiet = scores[scores["detected"].notna()], scores[scores["detected"].isna()]
    # Every detector has a row for every run, in the same order, so the columns pair up by position.
    aucs = {name: own["auc"].reset_index(drop=True) for name, own in groups(faulty, "detector").items()}
    gains = {name: (own - aucs[CLOCK]).dropna().tolist() for name, own in aucs.items() if name != CLOCK}
    adjusted = dict(zip(gains, holm([wilcoxon(each)[1] for each in gains.values()]), strict=True))
    for name in scores["detector"].unique():
        false_alerts = numbers(quiet, "false_alerts", detector=name)
        yield {
            "detector": name,
            **_summary_cells(faulty[faulty["detector"] == name]),
            "quiet_runs": len(false_alerts),
            "quiet_runs_with_alert": np.count_nonzero(false_alerts),
            "median_auc_over_clock": median(gains.get(name, ())),
            "p_against_clock_holm": adjusted.get(name),
        }


def _summary_cells(runs: pd.DataFrame) -> Row:
    aucs, overall = numbers(runs, "auc"), total(runs["evaluation"].tolist())
    (q1, middle, q3), (low, high) = quartiles(aucs), median_interval(aucs)
    return {
        "runs": len(runs),
        "median_auc": middle,
        "auc_q1": q1,
        "auc_q3": q3,
        "auc_ci_lo": low,
        "auc_ci_hi": high,
        "faults": overall.faults,
        "detected": overall.detected,
        "median_delay_s": overall.median_delay_s,
        "false_alerts": overall.false_alerts,
    }
