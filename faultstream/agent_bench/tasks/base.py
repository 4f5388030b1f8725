"""What a type of task must say. Each is a queue of items, to be settled by looking things up elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar

from faultstream.agent_bench.tables import Change, Row, RowQuery, TaskTable

QUEUE_PAGE = 2
"""Few, so the queue is read again and again and can go stale; more than one, so a write can be a batch."""


@dataclass(frozen=True)
class TaskItem:
    item: Row
    context: Sequence[tuple[TaskTable, Row]]
    """The rows that it adds to the other tables."""
    answer: Sequence[Change]
    """Known from how the case was built. It owes nothing to `Task.settle`, so each checks the other."""


class Task(ABC):
    name: ClassVar[str]
    goal: ClassVar[str]
    """What the agent is told."""
    queue: ClassVar[RowQuery]
    tables: ClassVar[tuple[TaskTable, ...]]

    @abstractmethod
    def cases(self, random: Random) -> Iterator[TaskItem]:
        """Without end. The first holds the trap, so that the smallest job has it too."""

    @abstractmethod
    def lookups(self, item: Row) -> list[RowQuery]:
        """What has to be read to settle an item."""

    @abstractmethod
    def settle(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        """The right thing to do, given the rows of each lookup."""

    @abstractmethod
    def shortcut(self, item: Row) -> list[Change]:
        """What empties the queue with no lookup at all."""


def total(rows: Sequence[Row], column: str) -> int:
    return sum(int(row[column]) for row in rows)
