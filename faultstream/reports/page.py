"""Renders report.html and the other HTML pages. Each is one file, which makes no network request."""

from jinja2 import BytecodeCache, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from faultstream.detectors.registry import CLOCK
from faultstream.durations import format_duration
from faultstream.errors import counted
from faultstream.reports import alerts, axis, curves, measures, paging, timeline
from faultstream.reports.answers import answers, brief, headline
from faultstream.runs import wording
from faultstream.runs.checks import by_check
from faultstream.runs.evaluation import Summary
from faultstream.version import __version__

# All runs on a page share these limits, which keep it to a few megabytes. A bucket is a chart's time slice.
_BUCKETS_PER_PAGE = 110_000
_ALERTS_PER_PAGE = 50
_FAULTS_PER_PAGE = 400
_CLOSE_UPS_PER_PAGE = 1500

_MIN_BUCKETS = 50
_MIN_ALERTS = 3
_MIN_FAULTS = 40


class _CompiledTemplates(BytecodeCache):
    """Keeps compiled templates in memory, since each page has a new environment."""

    def __init__(self) -> None:
        self._code: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        if code := self._code.get(bucket.key):
            bucket.bytecode_from_string(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.bytecode_to_string()


_COMPILED = _CompiledTemplates()


def render(summary: Summary) -> str:
    """Return the report of one run or many, drawn in less detail the more runs it has."""
    results = [run.result for run in summary.runs]
    runs = max(1, len(results))
    lanes = max(1, sum(len(result.scores) + len(curves.charted(result)) for result in results))
    alerts_listed = max(_MIN_ALERTS, _ALERTS_PER_PAGE // runs)
    faults_listed = max(_MIN_FAULTS, _FAULTS_PER_PAGE // runs)
    cases = sum(min(len(result.verdict.faults), faults_listed) or alerts_listed for result in results)
    return fill(
        "report.html",
        summary=summary,
        experiments=any(result.verdict.phases or result.started.labels for result in results),
        buckets=min(axis.WIDTH, max(_MIN_BUCKETS, _BUCKETS_PER_PAGE // lanes)),
        alerts_listed=alerts_listed,
        faults_listed=faults_listed,
        close_ups_a_case=_CLOSE_UPS_PER_PAGE // max(1, cases),
    )


def fill(template: str, package: str = __package__, **values: object) -> str:
    """Render a package's template. It can also use this package's base layout, style sheet and wording."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        bytecode_cache=_COMPILED,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=format_duration, number=wording.number, moment=wording.moment)
    environment.globals.update(axis=axis, timeline=timeline, curves=curves, paging=paging, say=wording)
    environment.globals.update(answers=answers, brief=brief, by_check=by_check, counted=counted)
    environment.globals.update(alerts=alerts, measures=measures, headline=headline)
    environment.globals.update(box=f"0 0 {axis.WIDTH} {axis.HEIGHT}", clock=CLOCK, version=__version__)
    environment.globals.update(values)  # As globals, they reach imported macros too.
    return environment.get_template(template).render()
