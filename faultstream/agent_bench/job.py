"""Builds an agent-bench job's starting data and correct final data, and grades an agent's result."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from faultstream.agent_bench.judging.records import Mistake
from faultstream.agent_bench.tasks.base import Change, Row, Task, TaskItem, TaskTable

Contents = dict[TaskTable, list[Row]]
_Values = tuple[tuple[str, int | str], ...]


@dataclass(frozen=True)
class Job:
    """A task at one size and seed."""

    task: Task
    items: Sequence[TaskItem]

    @classmethod
    def sized(cls, task: Task, calls: int, seed: int) -> "Job":
        """Return the smallest job that takes at least this many calls, without retries or verification."""
        all_items = task.items(Random(f"{task.name}:{seed}"))
        job = cls(task, [next(all_items)])
        while job.reads + job.writes < calls:
            job = cls(task, [*job.items, next(all_items)])
        return job

    @property
    def reads(self) -> int:
        """The reads needed: one per page of the queue, one per lookup, and one to see the queue empty."""
        return len(self._pages) + len(self.items) * len(self.task.joins) + 1

    @property
    def writes(self) -> int:
        return sum(len({change.table for item in page for change in item.answer}) for page in self._pages)

    @property
    def start(self) -> Contents:
        contents: Contents = {table: [] for table in self.task.tables}
        for item in self.items:
            for table, row in ((self.task.queue.table, item.row), *item.context):
                contents[table].append(dict(row))
        return contents

    @property
    def answer(self) -> Contents:
        return self._after(change for item in self.items for change in item.answer)

    @property
    def after_shortcut(self) -> Contents:
        return self._after(change for item in self.items for change in self.task.naive_changes(item.row))

    @property
    def _pages(self) -> list[Sequence[TaskItem]]:
        size = self.task.queue.table.page
        return [self.items[first : first + size] for first in range(0, len(self.items), size)]

    def _after(self, changes: Iterable[Change]) -> Contents:
        contents = self.start
        for change in changes:
            rows = contents[change.table]
            if "id" in change.values:
                next(row for row in rows if row["id"] == change.values["id"]).update(change.values)
            else:
                rows.append(dict(change.values))
        return contents


def grade(job: Job, final: Contents) -> list[Mistake]:
    """Return every mistake. A job passes only with none, because guessing gets many rows right by luck."""
    start = job.start
    mistakes = list(_differences(start, job.answer, final))
    if mistakes and not any(_differences(start, start, final)):
        return [Mistake("did_nothing", "no row was changed")]
    if mistakes and not any(_differences(start, job.after_shortcut, final)):
        shortcut = Mistake("shortcut", "every item was treated alike, whatever the other services said")
        return [shortcut, *mistakes]
    return mistakes


def _differences(start: Contents, wanted: Contents, final: Contents) -> Iterator[Mistake]:
    for table, rows in start.items():
        old_count = len(rows)  # No row can be deleted, and new ones get higher ids.
        for before, right, found in zip(rows, wanted[table], final[table], strict=False):
            if found != right:
                yield _mistake_in_row(table, before, right, found)
        yield from _mistakes_in_new_rows(table, wanted[table][old_count:], final[table][old_count:])


def _mistake_in_row(table: TaskTable, before: Row, right: Row, found: Row) -> Mistake:
    wrong = (f"{name} is {found[name]}, not {value}" for name, value in right.items() if found[name] != value)
    tag = "left_undone" if found == before else "unwanted_change" if right == before else "wrong_value"
    return Mistake(tag, f"{table.name} {right['id']}: {'; '.join(wrong)}")


def _mistakes_in_new_rows(table: TaskTable, wanted: list[Row], found: list[Row]) -> Iterator[Mistake]:
    def counted(rows: list[Row]) -> Counter[_Values]:
        return Counter(tuple((name, row[name]) for name in table.columns) for row in rows)

    def described(values: _Values) -> str:
        return table.summary.format_map(dict(values))

    right, made = counted(wanted), counted(found)
    for values in right - made:
        yield Mistake("left_undone", f"{table.name} lacks: {described(values)}")
    for values in made - right:
        if values in right:
            yield Mistake("duplicate_row", f"{table.name} has {made[values]} times: {described(values)}")
        else:
            yield Mistake("unwanted_change", f"{table.name} should not have: {described(values)}")
