"""Indexes every run by its task and its fault, with the agents side by side."""

from collections.abc import Sequence

from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_bench.page import labels
from faultstream.agent_bench.page.outcomes import by_agent, grouped, worst_groups_first


class TaskIndex:
    def __init__(self, runs: Sequence[JudgedRun]) -> None:
        self.runs = worst_groups_first(grouped(runs, lambda run: run.task))
        self._baselines = grouped((run for run in runs if run.baseline), lambda run: (run.agent, run.task))
        trials = grouped(runs, lambda run: (run.task, *_trial(run)))
        self._trials = {trial: by_agent(its_runs) for trial, its_runs in trials.items()}

    def rows(self, task: str) -> dict[tuple[str, str], dict[str, list[JudgedRun]]]:
        """Return a task's runs by their fault and its aim, and then by agent. The baseline is first."""
        rows = worst_groups_first(grouped(self.runs[task], _trial))
        return {
            trial: self._trials[task, *trial]
            for trial in sorted(rows, key=lambda row: not rows[row][0].baseline)
        }

    def baseline(self, run: JudgedRun) -> JudgedRun | None:
        return None if run.baseline else next(iter(self._baselines.get((run.agent, run.task), ())), None)

    def rivals(self, run: JudgedRun) -> list[JudgedRun]:
        """Return a run of each other agent on the same task, under the same fault."""
        return [runs[0] for agent, runs in self._trials[run.task, *_trial(run)].items() if agent != run.agent]


def _trial(run: JudgedRun) -> tuple[str, str]:
    return labels.fault(run), labels.aim(run)
