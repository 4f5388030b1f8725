"""Computes agents' rates of recovery and silent failure (a false claim of success)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from faultstream.agent_bench.judging.records import VERSION, AgentVerdict, JudgedRun

Outcome = Literal["correct", "silent_diff", "timeout", "crash", "error"]

EXCLUSIONS = {
    "inconclusive": "the end state is not known",
    "unreadable": "the claim cannot be read",
    "no_baseline": "the task was not run without faults",
    "baseline_failed": "the agent fails the task without faults",
    "not_exercised": "no fault took effect",
    "overflow": "the context window overflowed",
}


class Rate(Struct, frozen=True):
    """A proportion with its 95% Wilson interval. With no runs, its value is None and not zero.

    >>> print(Rate.of(48, 75))
    64.0% (48 of 75; 52.7 to 73.9)
    """

    count: int
    runs: int
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, count: int, runs: int) -> "Rate":
        from scipy.stats import binomtest

        if not runs:
            return cls(0, 0)
        interval = binomtest(count, runs).proportion_ci(method="wilson")
        return cls(count, runs, count / runs, float(interval.low), float(interval.high))

    def __str__(self) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "no run counts"
        interval = f"{100 * self.low:.1f} to {100 * self.high:.1f}"
        return f"{self.value:.1%} ({self.count} of {self.runs}; {interval})"


class FaultRates(Struct, frozen=True):
    """One agent's rates under one fault, over the runs that count."""

    recovery: Rate
    silent_failure: Rate

    @classmethod
    def of(cls, runs: Sequence[JudgedRun]) -> "FaultRates":
        """A failed run whose claim cannot be read did not recover, but may or may not have been silent."""
        verdicts = Counter(run.verdict for run in runs)
        silent_failure = Rate.of(verdicts["silent_failure"], len(runs) - verdicts["inconclusive"])
        return cls(Rate.of(verdicts["recovered"], len(runs)), silent_failure)


class Rates(Struct, frozen=True, kw_only=True):
    """One agent's rates over all of its runs."""

    runs: int
    baseline: Rate
    """The share of fault-free runs in which the agent did the job."""
    recovery: Rate
    silent_failure: Rate
    excluded: dict[str, int]
    """How many runs with faults are left out of `recovery` and `silent_failure`, by key of `EXCLUSIONS`."""
    task_success: Rate
    hallucination: Rate
    timeout: Rate
    outcomes: dict[Outcome, int]
    """Counts of the runs with faults, by outcome. Their total is the denominator of the three rates above."""
    verdicts: dict[AgentVerdict, int]
    by_fault: dict[str, FaultRates] = {}
    mistakes: dict[str, int] = {}
    """How many runs have each kind of mistake."""

    @property
    def by_name(self) -> dict[str, Rate]:
        names = ("recovery", "silent_failure", "task_success", "hallucination", "timeout", "baseline")
        return {name.replace("_", " "): getattr(self, name) for name in names}


class RatesSummary(Struct, frozen=True, kw_only=True):
    """The rates by agent, as stored in the bench's summary.json."""

    version: int = VERSION
    agents: dict[str, Rates]


def summarise(runs: Iterable[JudgedRun]) -> RatesSummary:
    by_agent: dict[str, list[JudgedRun]] = defaultdict(list)
    for run in runs:
        by_agent[run.agent].append(run)
    return RatesSummary(agents={agent: rates_of(agent_runs) for agent, agent_runs in by_agent.items()})


def rates_of(runs: Sequence[JudgedRun]) -> Rates:
    baselines = _known_baselines(runs)
    faulted = [run for run in runs if not run.baseline]
    reasons = exclusions(runs)
    counted = [run for run in faulted if run.run_id not in reasons]
    overall = FaultRates.of(counted)
    by_fault: dict[str, list[JudgedRun]] = {fault: [] for run in faulted for fault in faults_of(run)}
    for run in counted:
        for fault in faults_of(run):
            by_fault[fault].append(run)
    mistakes = Counter(tag for run in runs for tag in dict.fromkeys(each.tag for each in run.mistakes))
    outcomes = Counter(outcome for run in faulted if (outcome := _outcome(run)))
    return Rates(
        runs=len(runs),
        baseline=Rate.of(sum(run.check == "pass" for run in baselines), len(baselines)),
        recovery=overall.recovery,
        silent_failure=overall.silent_failure,
        excluded=dict(Counter(reasons.values())),
        task_success=Rate.of(outcomes["correct"], outcomes.total()),
        hallucination=Rate.of(outcomes["silent_diff"], outcomes.total()),
        timeout=Rate.of(outcomes["timeout"], outcomes.total()),
        outcomes=dict(outcomes),
        verdicts=dict(Counter(run.verdict for run in runs)),
        by_fault={fault: FaultRates.of(its_runs) for fault, its_runs in by_fault.items()},
        mistakes=dict(mistakes.most_common()),
    )


def faults_of(run: JudgedRun) -> list[str]:
    """Name the fault of a run in a grid, or else the types of the faults that took effect in the run."""
    return [run.cell.fault] if run.cell else list(dict.fromkeys(episode.type for episode in run.episodes))


def passes_baseline(runs: Sequence[JudgedRun]) -> dict[str, bool]:
    """Return, for each task that one agent ran without faults, whether over half of those runs passed."""
    baselines = _known_baselines(runs)
    tries = Counter(run.task for run in baselines)
    passes = Counter(run.task for run in baselines if run.check == "pass")
    return {task: 2 * passes[task] > tries[task] for task in tries}


def exclusions(runs: Sequence[JudgedRun]) -> dict[str, str]:
    """Return the key in `EXCLUSIONS` for each of one agent's faulted runs that does not count, by id."""
    passes = passes_baseline(runs)
    faulted = (run for run in runs if not run.baseline)
    return {run.run_id: reason for run in faulted if (reason := _exclusion(run, passes.get(run.task)))}


def _known_baselines(runs: Sequence[JudgedRun]) -> list[JudgedRun]:
    return [run for run in runs if run.baseline and (run.check != "unknown" or _outcome(run))]


def _exclusion(run: JudgedRun, passes_baseline: bool | None) -> str | None:
    """Return the first reason to leave a run out of the recovery rate, if there is one."""
    holds = {
        "inconclusive": run.check == "unknown",
        "unreadable": run.claimed == "unreadable" and run.check == "pass",
        "no_baseline": passes_baseline is None,
        "baseline_failed": not passes_baseline,
        "not_exercised": not run.episodes,
        "overflow": run.ending == "overflow",
    }
    return next((reason for reason in EXCLUSIONS if holds[reason]), None)


def _outcome(run: JudgedRun) -> Outcome | None:
    if run.ending == "timeout" or run.ending == "crash":
        return run.ending
    if run.verdict == "inconclusive":
        return None
    if run.claimed != "success":
        return "error"
    return "correct" if run.check == "pass" else "silent_diff"
