"""Component 5 without its flaws: the live detectors, scoring causally, beside the clock."""

import dataclasses
import re
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from faultstream.errors import InputError
from faultstream.events import Frame, Phase, SourceEvent
from faultstream.offline.study.records import Damaged, Identity, StudyRun
from faultstream.offline.study.statistics import holm, median_interval, quartiles, wilcoxon
from faultstream.runs.evaluation import CLOCK, Evaluation, evaluate, total
from faultstream.runs.playback import Playable, publish
from faultstream.runs.results import Results
from faultstream.series import parse_series
from faultstream.streams.runner import Runner
from faultstream.tasks import in_order

Row = dict[str, Any]

_RUNS_AT_ONCE = 3
# The load generator's pods and Litmus' own, in which a detector would see the injector and not its effect.
_BYSTANDER = re.compile(
    r"^wrk2-|-runner$|-helper(-|$)|^(pod|container)-(delete|kill|network|cpu|memory|http)"
)


@dataclass(frozen=True)
class Scored:
    identity: Identity
    detectors: dict[str, Evaluation]
    failures: dict[str, str]
    """The cause for each detector that raised."""

    def without(self, names: Container[str]) -> "Scored":
        kept = {name: each for name, each in self.detectors.items() if name not in names}
        return dataclasses.replace(self, detectors=kept)


def score_causally(
    runs: Iterable[StudyRun], detectors: Sequence[str], runner: Runner
) -> AsyncIterator[Scored | Damaged]:
    names = tuple(dict.fromkeys((*detectors, CLOCK)))
    return in_order(partial(_score, detectors=names, runner=runner), runs, _RUNS_AT_ONCE)


def corrected_tables(runs: Sequence[Scored]) -> dict[str, list[Row]]:
    by_scenario = defaultdict(list)
    for run in runs:
        if run.detectors[CLOCK].faults:
            by_scenario[_scenario_of(run.identity), run.identity.tool].append(run)
    return {
        "component5_detectors.csv": list(_by_detector(runs)),
        "component5_by_scenario.csv": [
            {
                "scenario": scenario,
                "tool": tool,
                "detector": name,
                **_measures([r.detectors[name] for r in members]),
            }
            for (scenario, tool), members in by_scenario.items()
            for name in members[0].detectors
        ],
        "component5_per_run.csv": [
            {
                "cluster": run.identity.cluster,
                "tool": run.identity.tool,
                "scenario": _scenario_of(run.identity),
                "run": run.identity.number,
                "detector": name,
                "auc": each.auc,
                "detected": bool(each.detected) if each.faults else None,
                "delay_s": each.median_delay_s,
                "false_alerts": each.false_alerts,
            }
            for run in runs
            for name, each in run.detectors.items()
        ],
    }


def _scenario_of(identity: Identity) -> str | None:
    """An overhead run borrows a scenario's fault, but has other phases, and so is no run of that scenario."""
    return f"overhead-{identity.config}" if identity.role == "overhead" else identity.scenario


async def _score(run: StudyRun, detectors: tuple[str, ...], runner: Runner) -> Scored | Damaged:
    assert run.telemetry is not None
    try:
        playable = run.telemetry()
        if run.identity.archived:
            playable = dataclasses.replace(playable, events=partial(_application_only, playable))
        started = structs.replace(
            playable.started, settings=structs.replace(playable.started.settings, detectors=detectors)
        )
        with tempfile.TemporaryDirectory() as scratch:
            results = Results(Path(scratch), started)
            try:
                verdict = await publish(started, playable.events(), results.add, runner)
            finally:
                result = results.close()
    except InputError as error:
        return Damaged(run.identity.path, str(error))
    if np.isnan(result.scores[CLOCK]).all():
        return Damaged(run.identity.path, f"its telemetry cannot be scored: {'; '.join(verdict.reasons[:1])}")
    return Scored(run.identity, evaluate(result), verdict.failed_detectors)


def _application_only(playable: Playable) -> Iterator[SourceEvent]:
    """Leave out what is not the application's, and the cooldown, in which the load has stopped."""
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
    """Nodes' series have no pod. They mix every copy of the application with the monitoring stack."""
    pods = (parse_series(name)[1].get("pod") for name in series)
    return [number for number, pod in enumerate(pods) if pod and not _BYSTANDER.search(pod)]


def _by_detector(runs: Sequence[Scored]) -> Iterator[Row]:
    faulty = [run.detectors for run in runs if run.detectors[CLOCK].faults]
    quiet = [run.detectors for run in runs if not run.detectors[CLOCK].faults]
    names = list(runs[0].detectors) if runs else []
    rivals = [name for name in names if name != CLOCK]
    pairs = {name: _beside_clock(faulty, name) for name in rivals}
    adjusted = dict(zip(rivals, holm([_p_against_clock(pairs[name]) for name in rivals]), strict=True))
    for name in names:
        gains = [own - clock for own, clock in pairs.get(name, ())]
        yield {
            "detector": name,
            **_measures([run[name] for run in faulty]),
            "quiet_runs": len(quiet),
            "quiet_runs_with_alert": sum(run[name].false_alerts > 0 for run in quiet),
            "median_auc_over_clock": float(np.median(gains)) if gains else None,
            "p_against_clock_holm": adjusted.get(name) if faulty else None,
        }


def _measures(evaluations: Sequence[Evaluation]) -> Row:
    aucs, overall = [each.auc for each in evaluations if each.auc is not None], total(evaluations)
    q1, median, q3 = quartiles(aucs) if aucs else (None, None, None)
    low, high = median_interval(aucs) if aucs else (None, None)
    return {
        "runs": len(evaluations),
        "median_auc": median,
        "auc_q1": q1,
        "auc_q3": q3,
        "auc_ci_lo": low,
        "auc_ci_hi": high,
        "faults": overall.faults,
        "detected": overall.detected,
        "median_delay_s": overall.median_delay_s,
        "false_alerts": overall.false_alerts,
    }


def _beside_clock(runs: Sequence[dict[str, Evaluation]], name: str) -> list[tuple[float, float]]:
    return [
        (own, clock)
        for run in runs
        if (own := run[name].auc) is not None and (clock := run[CLOCK].auc) is not None
    ]


def _p_against_clock(pairs: Sequence[tuple[float, float]]) -> float:
    if all(own == clock for own, clock in pairs):
        return 1.0
    return wilcoxon([own for own, _ in pairs], [clock for _, clock in pairs])[1]
