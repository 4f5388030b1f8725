"""Computes each agent's rates of recovery and silent failure, and counts the runs that those exclude."""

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
    """A share with its 95% Wilson interval. With no runs to count it is undefined, not zero.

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


class Rates(Struct, frozen=True, kw_only=True):
    """One agent's rates over all of its runs."""

    runs: int
    baseline: Rate
    """The share of runs with no rules in which the agent did the job."""
    recovery: Rate
    silent_failure: Rate
    excluded: dict[str, int]
    """The runs with rules that count towards neither of the last two rates, by key of `EXCLUSIONS`."""
    task_success: Rate
    hallucination: Rate
    timeout: Rate
    outcomes: dict[Outcome, int]
    """Counts of the runs with rules and a known outcome. Their total divides the last three rates."""
    verdicts: dict[AgentVerdict, int]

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
    return RatesSummary(agents={agent: rates_of(own) for agent, own in by_agent.items()})


def rates_of(runs: Sequence[JudgedRun]) -> Rates:
    baselines = [run for run in runs if run.baseline and (run.check != "unknown" or _outcome(run))]
    faulted = [run for run in runs if not run.baseline]
    tries = Counter(run.task for run in baselines)
    passes = Counter(run.task for run in baselines if run.check == "pass")
    able = {task: 2 * passes[task] > tries[task] for task in tries}
    exclusions = [_exclusion(run, able.get(run.task)) for run in faulted]
    counted = Counter(run.verdict for run, reason in zip(faulted, exclusions, strict=True) if not reason)
    outcomes = Counter(outcome for run in faulted if (outcome := _outcome(run)))
    return Rates(
        runs=len(runs),
        baseline=Rate.of(passes.total(), tries.total()),
        recovery=Rate.of(counted["recovered"], counted.total()),
        silent_failure=Rate.of(counted["silent_failure"], counted.total()),
        excluded=dict(Counter(filter(None, exclusions))),
        task_success=Rate.of(outcomes["correct"], outcomes.total()),
        hallucination=Rate.of(outcomes["silent_diff"], outcomes.total()),
        timeout=Rate.of(outcomes["timeout"], outcomes.total()),
        outcomes=dict(outcomes),
        verdicts=dict(Counter(run.verdict for run in runs)),
    )


def _exclusion(run: JudgedRun, passes_baseline: bool | None) -> str | None:
    """Return the first reason to leave a run out of the recovery rate, if there is one."""
    holds = {
        "inconclusive": run.check == "unknown",
        "unreadable": run.claimed == "unreadable",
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
