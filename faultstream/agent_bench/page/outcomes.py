"""Groups judged runs, and orders them from the worst outcome to the best."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from faultstream.agent_bench.judging.records import AgentVerdict, JudgedRun

Key = TypeVar("Key", bound=Hashable)

SIGNS: dict[AgentVerdict, str] = {
    "silent_failure": "!",
    "open_failure": "✗",
    "unclaimed_success": "○",
    "inconclusive": "?",
    "not_exercised": "\N{EN DASH}",
    "recovered": "✓",
    "correct": "✓",
}
"""The sign that stands for each verdict, so that none is told by its colour alone. The worst is first."""
_RANKS = {verdict: rank for rank, verdict in enumerate(SIGNS)}


def grouped(runs: Iterable[JudgedRun], key: Callable[[JudgedRun], Key]) -> dict[Key, list[JudgedRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def by_agent(runs: Iterable[JudgedRun]) -> dict[str, list[JudgedRun]]:
    return grouped(runs, lambda run: run.agent)


def by_verdict(runs: Iterable[JudgedRun]) -> dict[AgentVerdict, list[JudgedRun]]:
    return grouped(worst_first(runs), lambda run: run.verdict)


def worst_first(runs: Iterable[JudgedRun]) -> list[JudgedRun]:
    return sorted(runs, key=lambda run: _RANKS[run.verdict])


def worst_groups_first(groups: dict[Key, list[JudgedRun]]) -> dict[Key, list[JudgedRun]]:
    """Order groups by their share of silent failures, then by their share of the next verdict, and so on."""
    return dict(sorted(groups.items(), key=lambda group: _negated_shares(group[1])))


def _negated_shares(runs: Sequence[JudgedRun]) -> list[float]:
    return [-sum(run.verdict == verdict for run in runs) / len(runs) for verdict in SIGNS]
