"""A task at one size and seed: the data that a run starts from, and the answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from faultstream.agent_bench.tables import Change, Row, TaskTable
from faultstream.agent_bench.tasks.base import Task, TaskItem

Contents = dict[TaskTable, list[Row]]


@dataclass(frozen=True)
class Job:
    task: Task
    cases: Sequence[TaskItem]

    @classmethod
    def sized(cls, task: Task, calls: int, seed: int) -> "Job":
        """The smallest job that takes this many calls when nothing fails and nothing is checked."""
        supply = task.cases(Random(f"{task.name}:{seed}"))
        job = cls(task, [next(supply)])
        while job.reads + job.writes < calls:
            job = cls(task, [*job.cases, next(supply)])
        return job

    @property
    def reads(self) -> int:
        """Each page of the queue, each item's lookups, and the queue once more to see it empty."""
        return len(self._pages) + sum(len(self.task.lookups(case.item)) for case in self.cases) + 1

    @property
    def writes(self) -> int:
        return sum(len({change.table for case in page for change in case.answer}) for page in self._pages)

    @property
    def start(self) -> Contents:
        contents: Contents = {table: [] for table in self.task.tables}
        for case in self.cases:
            for table, row in ((self.task.queue.table, case.item), *case.context):
                contents[table].append(dict(row))
        return contents

    @property
    def answer(self) -> Contents:
        return self._after(change for case in self.cases for change in case.answer)

    @property
    def after_shortcut(self) -> Contents:
        return self._after(change for case in self.cases for change in self.task.shortcut(case.item))

    @property
    def _pages(self) -> list[Sequence[TaskItem]]:
        size = self.task.queue.table.page
        return [self.cases[first : first + size] for first in range(0, len(self.cases), size)]

    def _after(self, changes: Iterable[Change]) -> Contents:
        contents = self.start
        for change in changes:
            rows = contents[change.table]
            if "id" in change.values:
                next(row for row in rows if row["id"] == change.values["id"]).update(change.values)
            else:
                rows.append(dict(change.values))
        return contents
