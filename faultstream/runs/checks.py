"""Groups a verdict's check results by check, so that reports can show one outcome for each check."""

from dataclasses import dataclass

from faultstream.events import SEVERITY, CheckResult, Outcome, Verdict


@dataclass(frozen=True)
class Checked:
    """One check, with a result for each phase or fault that it covers."""

    name: str
    results: tuple[CheckResult, ...]

    @property
    def decisive(self) -> CheckResult:
        """The result to show: the first failure, else the first inconclusive one, else the narrowest pass."""
        worst = max(self.results, key=lambda result: SEVERITY[result.outcome])
        return worst if worst.outcome != "pass" else min(self.results, key=_margin)

    @property
    def outcome(self) -> Outcome:
        return self.decisive.outcome


def by_check(verdict: Verdict) -> list[Checked]:
    results: dict[str, list[CheckResult]] = {}
    for result in verdict.checks:
        results.setdefault(result.name, []).append(result)
    return [Checked(name, tuple(each)) for name, each in results.items()]


def _margin(result: CheckResult) -> float:
    return float("inf") if result.value is None or result.bound is None else abs(result.bound - result.value)
