"""Before a run, matches an experiment's checks and abort conditions against the series that exist now."""

import difflib
import logging
from collections.abc import Iterator

from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.experiments.plan import Plan
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.base import Sample
from faultstream.producers.load import series
from faultstream.series import fold_series, format_series, parse_series
from faultstream.streams.stages.readings import Selector

log = logging.getLogger(__name__)

_MOST_COMPARED = 2000


def check_selectors(plan: Plan, now: Sample) -> None:
    """Refuse an abort condition that could never trip, and warn of a check that cannot pass."""
    label = plan.experiment.telemetry.service_label
    names = [*now.values, *series.SERIES, *_agent_series(plan)]
    services = {fold_series(name, label)[1] for name in now.values}
    names += (
        format_series(metric, {"service": s})
        for metric in now.optional
        for s in sorted(filter(None, services))
    )

    def mismatch(text: str) -> str:
        selector = Selector(text.strip(), label)
        may_be_absent = selector.metric in now.optional and selector.service in {None, *services}
        if may_be_absent or any(map(selector.matches, names)):
            return ""
        alike = [name for name in names if name.partition("{")[0] == selector.metric] or names
        close = difflib.get_close_matches(selector.text, alike[:_MOST_COMPARED], n=1, cutoff=0.4)
        return f"no series matches {selector.text}" + (f"; the closest is {close[0]}" if close else "")

    for number, abort in enumerate(plan.experiment.abort):
        if problem := mismatch(abort.series):
            raise InputError(f"{plan.path}: abort[{number}].series: could never trip, since {problem}")
    for check in plan.checks:
        for problem in filter(
            None, [mismatch(check.series), *_too_short(plan, check.series, check.during, now)]
        ):
            log.warning('%s: the check "%s" may not be able to pass: %s', plan.path, check.name, problem)


def _agent_series(plan: Plan) -> Iterator[str]:
    """Yield the series that an agent will have. They do not exist until its first call."""
    if plan.agent:
        for service in plan.agent.upstreams:
            yield from (format_series(metric, {"service": service}) for metric in tool_calls.METRICS)
            for quantile in tool_calls.QUANTILES:
                yield format_series(tool_calls.LATENCY, {"service": service, "quantile": str(quantile)})
        yield from confidence.METRICS


def _too_short(plan: Plan, series: str, phases: tuple[str, ...], now: Sample) -> Iterator[str]:
    range_s = now.ranges_s.get(parse_series(series)[0], 0)
    faults_s = [step.fault.duration_s for step in plan.steps]
    for phase in phases:
        length_s = min(faults_s) if phase == "fault" and faults_s else getattr(plan.experiment.phases, phase)
        if length_s < range_s:
            yield f"its query reaches back {format_duration(range_s)}, which is longer than the {phase} phase"
