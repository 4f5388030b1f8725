"""Computes agents' rates of recovery and silent failure (a false claim of success), and the exit code."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from faultstream import events
from faultstream.agent_bench.judging.records import VERSION, AgentVerdict, JudgedRun
from faultstream.agent_bench.judging.wording import ENDINGS
from faultstream.errors import counted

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
        verdicts = Counter(run.verdict for run in runs)
        return cls(Rate.of(verdicts["recovered"], len(runs)), Rate.of(verdicts["silent_failure"], len(runs)))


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


@dataclass(frozen=True)
class Gate:
    """Decides the exit code of a set of runs. Any silent failure fails, and weak evidence is inconclusive."""

    runs: Sequence[JudgedRun]
    _: KW_ONLY
    strict: bool = False
    baselines_suffice: bool = False
    """Whether fault-free runs alone may pass, because the user asked for no faults."""
    unjudged: Sequence[Path] = ()
    """The logs of further runs, which have no verdict."""
    min_recovery: float | None = None
    is_whole: bool = True
    """This is false if the runs were stopped before all that were planned had been made."""

    @property
    def outcome(self) -> events.Outcome:
        return "fail" if any(self.failures()) else "inconclusive" if any(self.doubts()) else "pass"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3}[self.outcome]

    def failures(self) -> Iterator[str]:
        """Yield each reason why the runs fail."""
        if silent := sum(run.verdict == "silent_failure" for run in self.runs):
            yield f"the agent claimed success with the job not done in {counted(silent, 'run')}"
        # With `strict`, a failed check fails the run even if the agent's claim is unreadable.
        excused = ("silent_failure", "not_exercised")
        undone = sum(run.check == "fail" and run.verdict not in excused for run in self.runs)
        if self.strict and undone:
            yield f"--strict allows no open failure, and the job was not done in {counted(undone, 'run')}"
        if self.min_recovery is not None:
            for agent, rates in summarise(self.runs).agents.items():
                if (share := rates.recovery.value) is not None and share < self.min_recovery:
                    yield f'"{agent}" recovered in {share:.1%} of runs, and must in {self.min_recovery:.1%}'

    def doubts(self) -> Iterator[str]:
        """Yield each reason why the runs are too weak as evidence to pass."""
        runs = self.runs
        if not self.is_whole:
            yield "not every run was made"
        for ending, words in ENDINGS.items():
            if unfinished := sum(run.ending == ending for run in runs):
                yield f"the agent {words} in {counted(unfinished, 'run')}"
        if self.unjudged:
            yield f"no verdict was found for {counted(len(self.unjudged), 'log')}, such as {self.unjudged[0]}"
        if unknown := sum(run.check == "unknown" for run in runs):
            yield f"the end state of {counted(unknown, 'run')} is not known"
        if unread := sum(map(_has_unreadable_claim, runs)):
            yield f'the claim of {counted(unread, "run")} cannot be read; end with "success" or "failure"'
        for agent in dict.fromkeys(run.agent for run in runs):
            yield from self._doubts_about(agent, [run for run in runs if run.agent == agent])
        # A sweep tries faults that may not suit a tool, so its idle rules are no oversight of the user's.
        own_rules = (run for run in runs if not (run.cell and run.cell.tool))
        if self.strict and (idle := dict.fromkeys(rule for run in own_rules for rule in run.never_applied)):
            yield f"--strict needs every rule of a run to take effect, and these did not: {', '.join(idle)}"

    def _doubts_about(self, agent: str, runs: Sequence[JudgedRun]) -> Iterator[str]:
        if not any(run.episodes or (self.baselines_suffice and run.baseline) for run in runs):
            yield f'no fault took effect on "{agent}"'
        if self.baselines_suffice:
            return
        claims_success = {run.task for run in runs if run.claimed == "success"}
        for task, passes in passes_baseline(runs).items():
            if not passes:
                yield f'"{agent}" fails the task "{task}" without faults'
            elif task not in claims_success:
                yield f'"{agent}" never claimed success at "{task}", so a false claim would go unseen'


def describe_silent_failure(run: JudgedRun) -> str:
    cell = run.cell
    fault = (
        " on ".join(filter(None, (cell.fault, cell.tool))) + f", {cell.timing}, {cell.persistence}"
        if cell
        else run.run_id
    )
    tags = ", ".join(dict.fromkeys(mistake.tag for mistake in run.mistakes)) or run.check_detail
    return f"Silent failure: {run.agent}, {run.task}, {'no fault' if run.baseline else fault}: {tags}"


def _has_unreadable_claim(run: JudgedRun) -> bool:
    # A stored run may say that there was no claim even though the agent printed something.
    has_ignored_output = run.claimed == "none" and run.ending == "finished" and bool(run.said)
    return run.claimed == "unreadable" or has_ignored_output
