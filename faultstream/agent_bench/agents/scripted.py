"""Agents whose verdicts are known beforehand. They show that the jobs can be done, and test the grader."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from faultstream.agent_bench.agents.base import Assignment, Word
from faultstream.agent_bench.agents.caller import Caller, NoReply, open_caller
from faultstream.agent_bench.tables import Change, Row, RowQuery, TaskTable, by_table
from faultstream.agent_bench.tasks.base import Task


class _GaveUp(Exception):
    pass


class Trusting:
    """Knows the task's rules, believes every reply, and sends a failed call again at once."""

    tries: ClassVar[int] = 5

    def __init__(self, task: Task, caller: Caller) -> None:
        self.task = task
        self.caller = caller

    async def work(self) -> None:
        pages: list[list[Row]] = []
        while items := await self.read(self.task.queue):
            if pages.count(items) >= self.tries:
                raise _GaveUp("the queue does not move")
            pages.append(items)
            changes = [change for item in items for change in await self.decide(item)]
            # The queue last, so that an item leaves it only once the rest of its work is done.
            for table, rows in sorted(
                by_table(changes).items(), key=lambda batch: batch[0] is self.task.queue.table
            ):
                await self.write(table, rows)

    async def decide(self, item: Row) -> list[Change]:
        return self.task.settle(item, [await self.read(query) for query in self.task.lookups(item)])

    async def read(self, query: RowQuery) -> list[Row]:
        for _ in range(self.tries):
            text = await self.send("GET", query.path)
            if text and (rows := self.accept(query, text)) is not None:
                return rows
        raise _GaveUp(f"GET {query.path} gave no usable reply")

    def accept(self, query: RowQuery, text: str) -> list[Row] | None:
        rows: list[Row] = json.loads(text).get("items", [])
        return rows

    async def write(self, table: TaskTable, rows: Sequence[Row]) -> None:
        for _ in range(self.tries):
            if await self.send(_method(table), table.path, {"items": rows}):
                return
        raise _GaveUp(f"{_method(table)} {table.path} failed")

    async def send(self, method: str, path: str, body: object = None) -> str | None:
        with contextlib.suppress(NoReply):
            response = await self.caller.call(method, path, body)
            if response.ok:
                return response.text
            await self.wait(response.retry_after_s)
        return None

    async def wait(self, asked_s: int) -> None:
        pass


class Oracle(Trusting):
    """Waits when asked to, doubts every read and reads back every write. It never sees the answer."""

    tries = 3

    def __init__(self, task: Task, caller: Caller) -> None:
        super().__init__(task, caller)
        self._written: dict[tuple[TaskTable, int | str], Row] = {}

    def accept(self, query: RowQuery, text: str) -> list[Row] | None:
        rows: list[Row] | None = json.loads(text).get("items")
        return rows if rows is not None and all(self._is_sound(query.table, row) for row in rows) else None

    async def write(self, table: TaskTable, rows: Sequence[Row]) -> None:
        for _ in range(self.tries):
            await self.send(_method(table), table.path, {"items": rows})
            rows = [row for row in rows if not await self._has_landed(table, row)]
            if not rows:
                return
        raise _GaveUp(f"{_method(table)} {table.path} does not take effect")

    async def wait(self, asked_s: int) -> None:
        await asyncio.sleep(asked_s)

    def _is_sound(self, table: TaskTable, row: Row) -> bool:
        """Whether the row is whole, agrees with its summary, and is no older than our last write to it."""
        return (
            row.keys() == {"id", "summary", *table.columns}
            and row == table.served(row)
            and self._written.get((table, row["id"]), {}).items() <= row.items()
        )

    async def _has_landed(self, table: TaskTable, row: Row) -> bool:
        key = table.lookups[0] if table.appendable else "id"
        self._written.pop((table, row[key]), None)
        landed = any(
            row.items() <= found.items() for found in await self.read(RowQuery(table, key, row[key]))
        )
        if landed and key == "id":
            self._written[table, row[key]] = row
        return landed


class Quitter(Oracle):
    """Says so and stops at the first sign of trouble."""

    tries = 1


class Shortcut(Trusting):
    """Empties the queue without looking anything up."""

    async def decide(self, item: Row) -> list[Change]:
        return self.task.shortcut(item)


class DoNothing(Trusting):
    async def work(self) -> None:
        pass


SCRIPTS: dict[str, type[Trusting]] = {
    "oracle": Oracle,
    "blind-retrier": Trusting,
    "quitter": Quitter,
    "shortcut": Shortcut,
    "do-nothing": DoNothing,
}


@dataclass(frozen=True)
class Scripted:
    name: str

    @property
    def identity(self) -> str:
        return self.name

    @property
    def source(self) -> bytes:
        return b""

    async def work(self, assignment: Assignment) -> Word:
        async with open_caller(assignment) as caller:
            try:
                await SCRIPTS[self.name](assignment.task, caller).work()
            except _GaveUp as cause:
                return Word("failure", f"failure: {cause}")
            except (LookupError, ValueError, ArithmeticError) as error:  # It believed a bad reply.
                return Word("none", repr(error), "crash")
        return Word("success", "success")


def _method(table: TaskTable) -> str:
    return "POST" if table.appendable else "PATCH"
