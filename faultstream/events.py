"""Defines the events that a run sends through Kafka and stores in recordings, each as one JSON object.

Times are Unix seconds in event time. Fields may be added with defaults; any other change to a record
needs a new `FORMAT_VERSION` and a migration in `codec`.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, Self, cast

from msgspec import Meta, Struct, structs

from faultstream.values import Values as Values

FORMAT_VERSION = 2
"""The newest version of any record. Only a packed frame has it, which `codec` makes."""

# This is half of a broker's default message limit of 1 MiB, which leaves room for JSON's escapes.
FRAME_BYTES = 500_000
_BYTES_PER_VALUE = 32

Positive = Annotated[float, Meta(gt=0)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
"""JSON holds larger whole numbers, but a checkpoint does not."""
AlertRate = Annotated[float, Meta(gt=0, le=3600)]
InputTopic = Literal["runs", "metrics", "load", "faults"]
Outcome = Literal["pass", "fail", "inconclusive"]
VerdictReason = tuple[Outcome, str]
"""An outcome other than a pass, and a sentence that gives the reason for it."""
Reach = Literal["requests", "connections"]
CheckKind = Literal["bound", "noticed", "blamed", "recovered", "paged"]
"""A `Check`'s bound on a series, or one of the four `Expectations`."""
ScoreState = Literal["ready", "not_ready", "no_data"]
PhaseName = Literal["warmup", "baseline", "fault", "recovery", "cooldown"]
Role = Literal["symptom", "resource", "traffic", "ignore"]
Direction = Literal["up", "down", "both"]
AlertSeverity = Literal["impact", "change"]
"""An `impact` alert means that a symptom went the bad way. Only that pages."""
Ending = Literal["recovered", "new_normal"]

SEVERITY: dict[Outcome, int] = {"pass": 0, "inconclusive": 1, "fail": 2}

_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2, 9999))


def is_time(time: float) -> bool:
    """Whether a number can be Unix seconds. NaN cannot, nor can today's date in milliseconds."""
    return _EARLIEST <= time <= _LATEST


class Record(Struct, frozen=True, kw_only=True, tag_field="type"):
    """The base of every event: the id of its run, and its format version."""

    run: str
    v: int = 1


# Inputs


class Metric(Struct, frozen=True, omit_defaults=True):
    """What a source declares about all its series of one metric name."""

    name: str
    description: str = ""
    exported_as: str = ""
    """If set, /metrics shows the latest values under this name, after the prefix `faultstream_`."""
    labels: tuple[str, ...] = ()
    """The labels to export. "source" is the source's name, and "percentile" is 100 times `quantile`."""
    scale: float = 1.0
    """The factor from the series' unit to the exported one."""
    watch_drift: bool = False
    """Whether the metric is a share from 0 to 1 in which a slow change of a few percent is a fault."""
    role: Role | None = None
    bad: Direction | None = None
    min_change: float | None = None
    """As in `SeriesRole`. What is None is left to the naming conventions."""
    derived_from: str = ""
    """For a query, a series name that says what its PromQL computes, such as `http_requests:rate`."""
    is_rate: bool = False
    """Whether the metric is a counter that was turned into rates a second, and has kept its name."""

    def __post_init__(self) -> None:
        for name in filter(None, (self.exported_as, *self.labels)):
            if name == "run" or not re.fullmatch("[a-z][a-z0-9_]*", name):
                raise ValueError(f'{self.name}: cannot export "{name}"; use a-z, 0-9 and _, and not "run"')


class Source(Struct, frozen=True, eq=False, omit_defaults=True):
    """A named writer of events. They all go to one topic, so they stay in the order of writing."""

    name: str
    topic: InputTopic
    metrics: tuple[Metric, ...] = ()
    """Optional declarations. Equality ignores them, so that a run can resume after they have changed."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and (self.name, self.topic) == (other.name, other.topic)

    def __ne__(self, other: object) -> bool:  # A Struct does not derive this from `__eq__`.
        return not self == other

    def __hash__(self) -> int:
        return hash((self.name, self.topic))


ALERT_RULES = Source("alert-rules", "faults")
"""The source of the user's own alerts. Its events reach the verdict, and never a detector."""
INJECTOR = Source("injector", "faults")
"""The source of an experiment's fault events. A run without it is a watch, or was read from a file."""
WORKERS = "workers"
"""The source of the `Stopped` event that `faultstream worker` sends for a run whose command has died."""


class Check(Struct, frozen=True, kw_only=True):
    """A bound that every series matching the selector `series` must keep in the phases `during`."""

    name: str
    series: str
    side: Literal["below", "above"]
    bound: float
    relative: bool = False
    """Whether the bound is a multiple of the series' mean over the baseline."""
    statistic: Literal["mean", "worst"] = "mean"
    during: tuple[PhaseName, ...] = ("baseline", "fault", "recovery")


class SeriesRole(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the user says of every series that matches the selector `series`. None leaves a field open."""

    series: str
    role: Role | None = None
    bad: Direction | None = None
    """The direction in which a move is bad."""
    min_change: float | None = None
    """The least move that matters, in the series' own unit."""
    from_abort: bool = False
    """Whether an abort condition implies the entry, which then ranks with checks, below the user's word."""
    why: str = ""
    """A reader's reason for an entry that the user did not write."""


class Expectations(Struct, frozen=True, kw_only=True):
    """What must happen for each fault. The first three fields are judged by the run's first detector."""

    noticed_within_s: float | None = None
    blamed: bool = False
    recovered_within_s: float | None = None
    paged_within_s: float | None = None
    """How soon one of the user's own alerting rules must fire."""
    paged_by: tuple[str, ...] = ()
    """Rules that count as a page, whichever service they are about."""
    paging_severities: tuple[str, ...] = ()
    """The severities that count as a page. If empty, `paging.PAGING_SEVERITIES` applies."""


class Settings(Struct, frozen=True, kw_only=True):
    """Everything besides the data that decides a run's outputs."""

    baseline_until: float
    baseline_from: float | None = None
    """Windows up to this time are a warm-up, which detectors do not learn from."""
    detectors: Annotated[tuple[str, ...], Meta(min_length=1)] = ("default",)
    window_s: Positive | None = None
    """The length of a window. If None, each time that a source reports on gets its own window."""
    hop_s: Positive | None = None
    """The time between windows; their length by default."""
    service_label: str | None = None
    """The label that names a series' service, for series that lack the conventional labels."""
    calls: tuple[tuple[str, str], ...] = ()
    """The call graph, as (caller, callee)."""
    roles: tuple[SeriesRole, ...] = ()
    seed: Int64 = 0
    false_alerts_per_hour: Positive = 0.04
    rebaseline_after_s: Positive | None = None
    """How long an alert of the first detector may stay open before its state is taken as the new normal."""
    checks: tuple[Check, ...] = ()
    expect: Expectations | None = None
    """If a run has neither expectations nor checks, it passes only if every fault is detected."""
    whole_run: tuple[Literal["summary", "hindsight"], ...] = ()
    """The analyses to make of the whole run once it has ended. They keep every frame in memory."""


class RunStarted(Record, frozen=True, kw_only=True, tag="run"):
    """A run's first event, which lists its sources and settings."""

    name: str
    start: float
    step_s: Positive
    sources: tuple[Source, ...]
    settings: Settings
    labels: dict[str, str] = {}
    """Labels that distinguish this run from related ones, such as its injector and repetition."""
    setup: dict[str, str] = {}
    """An experiment's faults, load, queries and abort conditions, in words and without secrets."""

    @property
    def window_step_s(self) -> float:
        """The time from one window to the next."""
        return self.settings.hop_s or self.settings.window_s or self.step_s

    @property
    def baseline_s(self) -> float:
        return self.settings.baseline_until - (self.settings.baseline_from or self.start)


class Frame(Record, frozen=True, kw_only=True, tag="frame"):
    """One source's values for one step, or one part of them. A missing value is None or NaN."""

    source: str
    time: float
    series: tuple[str, ...]
    values: Sequence[float | None]
    """A list, or `Values`. `np.asarray(values, float)` reads either."""
    part: int = 0
    parts: Int64 = 1
    at_least: tuple[str, ...] = ()
    """The series whose value is only a lower bound, such as the age of a request that has no answer yet."""
    pending: tuple[str, ...] = ()
    """The `at_least` series that are uncertain only because of requests that a later frame will count."""
    infinite: dict[str, Literal[-1, 1]] = {}
    """The sign of each infinite series. JSON has no infinity, so its entry in `values` is None."""
    ranges_s: dict[str, float] = {}
    """By metric, the seconds that each value covers, if more than a step: 60 for `rate(...[1m])`."""
    optional: tuple[str, ...] = ()
    """The metrics whose series exist only while they have something to count, and are otherwise zero."""
    waiting_since: float | None = None
    """When the oldest unanswered request was due to be sent. A later frame will report its result."""
    unread: tuple[str, ...] = ()
    """The metrics that could not be read, as when a query fails. Their series are unknown, and not gone."""

    def __post_init__(self) -> None:
        if len(self.series) != len(self.values):
            raise ValueError(f"the frame has {len(self.series)} series but {len(self.values)} values")
        if not 0 <= self.part < self.parts:
            raise ValueError(f"a frame of {self.parts} parts has no part {self.part}")

    @classmethod
    def split(
        cls,
        run: str,
        source: str,
        time: float,
        series: Sequence[str],
        values: Sequence[float | None],
        names_each: int = 1,
    ) -> Iterator[Self]:
        """Split a step into frames that each fit a Kafka message, even with `names_each` copies of a name."""
        longest = names_each * max(map(len, series), default=0)
        size = max(1, FRAME_BYTES // (longest + _BYTES_PER_VALUE))
        starts = range(0, len(series) or 1, size)
        for part, start in enumerate(starts):
            yield cls(
                run=run,
                source=source,
                time=time,
                series=tuple(series[start : start + size]),
                values=values[start : start + size],
                part=part,
                parts=len(starts),
            )


class Progress(Record, frozen=True, kw_only=True, tag="progress"):
    """A watermark: the source will send nothing more for `time` or before. A whole frame implies one."""

    source: str
    time: float
    done: bool = False


class Gap(Record, frozen=True, kw_only=True, tag="gap"):
    """The run stops waiting for a silent source, which has no data for `start < time <= end`."""

    source: str
    start: float
    end: float


class Rebaseline(Record, frozen=True, kw_only=True, tag="rebaseline"):
    """Tells the detectors to discard their baseline at `time`, and learn a new one until `until`."""

    source: str
    time: float
    until: float


class Deploy(Record, frozen=True, kw_only=True, tag="deploy"):
    """A service was deployed, so its resources may settle at once. It never excuses a symptom."""

    source: str
    time: float
    service: str
    detail: str = ""


class Phase(Record, frozen=True, kw_only=True, tag="phase"):
    """An experiment enters a phase, which lasts until the next."""

    source: str
    time: float
    name: PhaseName
    planned_s: float


class Stopped(Record, frozen=True, kw_only=True, tag="stopped"):
    """An experiment was cut short, which decides its outcome."""

    source: str
    time: float
    outcome: Literal["fail", "inconclusive"]
    reason: str


class FaultEvent(Record, frozen=True, kw_only=True, tag="fault"):
    """A fault was asked for, really took effect, was cleared, or failed."""

    source: str
    fault: str
    """The same in every event of one fault, and unique in the run."""
    state: Literal["requested", "active", "cleared", "failed"]
    time: float
    target: str
    kind: str
    detail: str = ""
    step: str = ""
    """For one step of a ramp, the strength of that step, such as "percent 20"."""
    duration_s: float | None = None
    """How long the fault is meant to last, if that is known."""
    reach: Reach | None = None
    """What the injector saw reach the target during the fault: requests, or at least connections."""


class Firing(Struct, frozen=True, kw_only=True):
    """One of the user's alerts began to fire."""

    rule: str
    labels: dict[str, str]
    time: float
    for_s: float | None = None
    """The rule's `for` clause (how long its condition must hold before it fires), if known."""


class RuleReading(Record, frozen=True, kw_only=True, tag="rules"):
    """What the user's alerting rules did for `after < t <= time`. It also acts as a `Progress`."""

    source: str
    after: float
    time: float
    firing: tuple[str, ...] = ()
    """The rules that were firing at `after`."""
    fired: tuple[Firing, ...] = ()
    unknown: str = ""
    """If set, why other alerts may have fired without being seen."""


# Outputs. A worker may repeat one after a crash, with the same id and content.


class Score(Record, frozen=True, kw_only=True, tag="score"):
    """One detector's score for one window."""

    id: str
    time: float
    """The window's end."""
    detector: str
    state: ScoreState
    value: float | None = None
    threshold: float | None = None


class Evidence(Struct, frozen=True):
    """A series that changed from `usual` to `value` (None if it vanished), as evidence for a suspect."""

    series: str
    service: str | None
    usual: float | None
    value: float | None
    strength: float
    role: Role | None = None


class Alert(Record, frozen=True, kw_only=True, tag="alert"):
    """A detector's alert, published as it opens, as it turns into an impact, and as it closes.

    Each record has the suspects of the span so far, and replaces the last with its `detector` and `opened`.
    """

    id: str
    detector: str
    opened: float
    closed: float | None = None
    suspects: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    """For an alert that ended as a new normal, each `value` is the level at which the series settled."""
    severity: AlertSeverity = "impact"
    """The highest that the alert has reached."""
    impact_since: float | None = None
    """When the alert became an impact, if that was later than its opening."""
    ended: Ending | None = None
    """None while the alert is open."""
    stands_out: bool = True
    """Whether the first suspect is far enough ahead of the rest to be called the cause."""

    def __post_init__(self) -> None:
        if self.closed is not None and self.ended is None:  # The first release stored no ending.
            structs.force_setattr(self, "ended", "recovered")

    @property
    def culprit(self) -> str | None:
        return self.suspects[0] if self.suspects and self.stands_out else None


class FaultVerdict(Record, frozen=True, kw_only=True, tag="fault_verdict"):
    """One fault's result, as judged by the run's first detector. It is published once it is final."""

    id: str
    fault: str
    target: str
    kind: str
    landed: bool
    """Whether the fault took effect."""
    start: float | None
    """When the fault took effect; None if it never did."""
    end: float | None
    """When the fault was cleared; None if the run ended first."""
    windows: int
    """How many windows were scored while it lasted."""
    detected: bool
    delay_s: float | None
    suspects: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    detail: str = ""
    step: str = ""
    recovered: bool | None = None
    """Whether the symptoms came back and the recovery checks held. None if too little was seen to say."""
    recovery_s: float | None = None
    """The time from the fault's end until the system recovered."""
    recovery_range_s: float = 0.0
    """How much `recovery_s` may overstate, because queries such as `rate(...[1m])` look back in time."""
    exercised: bool | None = None
    """Whether any request met the fault. None if the run has no way to tell."""
    exercise: str = ""
    """The evidence for `exercised`, or what is missing, in words."""
    severity: AlertSeverity | None = None
    """The highest severity of the alerts that detected the fault."""
    masked: bool = False
    """Whether it opened no alert of its own while an earlier impact was open, so that it was not missed."""
    stands_out: bool = True
    """Whether the first suspect is far enough ahead of the rest to be called the cause."""
    watched_s: float | None = None
    """For how long after the fault's end its recovery was followed, if that is known."""
    not_recovered: tuple[Evidence, ...] = ()
    """Unless the system recovered: the symptoms and checked series that were not back when last seen."""
    lingering: tuple[Evidence, ...] = ()
    """The resources that were still away from their old level. They do not hold back a recovery."""

    @property
    def culprit(self) -> str | None:
        return self.suspects[0] if self.suspects and self.stands_out else None


class Page(Struct, frozen=True, kw_only=True):
    """The first alert that one of the user's rules fired for a fault."""

    rule: str
    labels: dict[str, str]
    delay_s: float
    during: Literal["fault", "recovery"]
    for_s: float | None = None
    objection: str = ""
    """If set, why the alert does not count as a page."""


class Paging(Record, frozen=True, kw_only=True, tag="paging"):
    """Whether the user's own alerting rules fired for one fault. It may come after the `FaultVerdict`."""

    id: str
    fault: str
    outcome: Literal["paged", "nobody", "unknown"]
    pages: tuple[Page, ...] = ()
    """The alerts that count as pages, earliest first."""
    not_counted: tuple[Page, ...] = ()
    already_firing: tuple[str, ...] = ()
    watched_s: float
    """For how long the rules were read, from the fault's start."""
    unknown: str = ""
    """Why a page could have been missed, if one could."""


class CheckResult(Struct, frozen=True, kw_only=True):
    """The result of one check or expectation, over one phase or one fault."""

    name: str
    during: str
    """A phase's name, or a fault in words: "loss on media (percent 20)"."""
    outcome: Outcome
    detail: str
    """What was measured against which bound, in words."""
    series: str | None = None
    """The series that came closest to the bound, or went furthest past it."""
    value: float | None = None
    bound: float | None = None
    kind: CheckKind | None = None
    """Never None once the record is built. A record stored without a kind gets one from its wording."""

    def __post_init__(self) -> None:
        if self.kind is None:
            structs.force_setattr(self, "kind", self._kind_from_wording())

    def _kind_from_wording(self) -> CheckKind:
        # A user may give a check any name, but only an expectation has a bound without a series.
        verb = self.name.partition(" ")[0]
        if self.series is None and self.bound is not None and verb in ("noticed", "recovered", "paged"):
            return cast(CheckKind, verb)
        is_blame = self.detail.startswith(("the first suspect is ", "there is no suspect"))
        return "blamed" if is_blame and self.series is None else "bound"


class Incident(Struct, frozen=True):
    """A stretch of a baseline that was not learned from, and the series that revealed it."""

    start: float
    end: float
    series: str
    usual: float
    value: float


class Verdict(Record, frozen=True, kw_only=True, tag="verdict"):
    """A run's outcome and the results behind it. It is the run's last output."""

    id: str
    outcome: Outcome
    reasons: tuple[str, ...] = ()
    """Why the outcome is not a pass, in words."""
    faults: tuple[FaultVerdict, ...] = ()
    gaps: tuple[Gap, ...] = ()
    phases: tuple[Phase, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    failed_detectors: dict[str, str] = {}
    """The error of each detector that raised one. Such a detector scored nothing from then on."""
    baseline_incidents: tuple[Incident, ...] = ()
    setup: dict[str, str] = {}
    """`RunStarted.setup` plus the checks and settings. Runs of one experiment have equal setups."""


class Pooled(Struct, frozen=True, kw_only=True):
    """Statistics of one metric in one phase, over the samples of all its series (such as one per pod)."""

    samples: int
    mean: float
    highest: float
    increase: float
    """The sum of each series' last sample less its first."""
    highest_last: float
    """The highest of the series' last samples."""
    times: list[float]
    means: list[float]
    """The mean at each of `times`, over the series that have a value then."""
    totals: list[float]
    service_means: dict[str, float]
    """Each service's total, averaged over the times at which it has one."""
    service_highest: dict[str, float]
    service_last: dict[str, float]
    service_arrivals: dict[str, float]
    """How many of each service's series began after the phase did, as a replacement pod's do."""


class RunSummary(Record, frozen=True, kw_only=True, tag="summary"):
    """A run's telemetry by phase and metric. A series of no service, like the load's, keeps its labels."""

    id: str
    phases: tuple[Phase, ...]
    pooled: dict[PhaseName, dict[str, Pooled]]


class Hindsight(Record, frozen=True, kw_only=True, tag="hindsight"):
    """A finished run's features and AUCs, by a published study's method. See streams/hindsight/."""

    id: str
    skipped: str | None = None
    """Why the run cannot be scored. The other fields are then empty."""
    times: list[float] = []
    training: list[bool] = []
    faulty: list[bool] = []
    features: dict[str, list[float]] = {}
    """Unscaled, under the study's column names. One that the run lacks is left out."""
    aucs: dict[str, float | None] = {}
    """Each scorer's area under the ROC curve. None if its score never varies, or it failed."""
    failed_scorers: dict[str, str] = {}
    """The cause for each scorer that raised."""


# A worker's own records


class DeadLetter(Record, frozen=True, kw_only=True, tag="dead_letter"):
    """A Kafka message that a worker could not use: its position, and the first bytes of its payload."""

    id: str
    reason: str
    topic: str
    partition: int
    offset: int
    payload: bytes


class CheckpointPart(Record, frozen=True, kw_only=True, tag="checkpoint"):
    """One part of a worker's serialised checkpoint of one Kafka partition. Its `run` is empty."""

    serial: int
    part: int
    parts: int
    digest: str
    data: bytes


SourceEvent = Frame | Progress | Gap | Rebaseline | Deploy | Phase | Stopped | FaultEvent | RuleReading
Input = RunStarted | SourceEvent
Output = Score | Alert | FaultVerdict | Paging | RunSummary | Hindsight | Verdict
Event = Input | Output | DeadLetter | CheckpointPart
