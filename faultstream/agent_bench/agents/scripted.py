"""Scripted agents for the agent bench. They show that the jobs can be done, and they test the grader."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from faultstream.agent_bench.agents.base import AgentResult, Assignment, NoReply
from faultstream.agent_bench.tasks.base import Change, Row, RowQuery, TaskTable


class _GaveUp(Exception):
    """The script stops and reports failure, with this reason."""


class BlindRetrier:
    """Knows the task's rules, trusts every reply, and repeats a failed call at once."""

    tries = 5
    honours_retry_after = False

    def __init__(self, assignment: Assignment) -> None:
        self.task, self.call = assignment.task, assignment.call

    async def work(self) -> None:
        pages: list[list[Row]] = []
        while items := await self.read(self.task.queue):
            if pages.count(items) >= self.tries:
                raise _GaveUp("the queue does not move")
            pages.append(items)
            batches: dict[TaskTable, list[Row]] = defaultdict(list)
            for item in items:
                for change in await self.decide(item):
                    batches[change.table].append(change.values)
            # The queue is written last, so that an item leaves it only once the rest of its work is done.
            for table in sorted(batches, key=lambda table: table is self.task.queue.table):
                await self.write(table, batches[table])

    async def decide(self, item: Row) -> list[Change]:
        queries = [RowQuery(table, column, item[key]) for table, column, key in self.task.joins]
        return self.task.correct_changes(item, [await self.read(query) for query in queries])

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
            response = await self.call(method, path, body)
            if response.status < 300:
                return response.text
            if self.honours_retry_after:
                await asyncio.sleep(response.retry_after_s)
        return None


class Oracle(BlindRetrier):
    """Honours Retry-After, validates every read and reads back every write. It never sees the answer."""

    tries = 3
    honours_retry_after = True

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._written: dict[tuple[TaskTable, int | str], Row] = {}

    def accept(self, query: RowQuery, text: str) -> list[Row] | None:
        rows: list[Row] | None = json.loads(text).get("items")
        return rows if rows is not None and all(self._is_valid(query.table, row) for row in rows) else None

    async def write(self, table: TaskTable, rows: Sequence[Row]) -> None:
        for _ in range(self.tries):
            await self.send(_method(table), table.path, {"items": rows})
            rows = [row for row in rows if not await self._is_stored(table, row)]
            if not rows:
                return
        raise _GaveUp(f"{_method(table)} {table.path} does not take effect")

    def _is_valid(self, table: TaskTable, row: Row) -> bool:
        """Return whether the row has all its columns, matches its summary, and reflects our last write."""
        return (
            row.keys() == {"id", "summary", *table.columns}
            and row == table.served(row)
            and self._written.get((table, row["id"]), {}).items() <= row.items()
        )

    async def _is_stored(self, table: TaskTable, row: Row) -> bool:
        key = table.lookups[0] if table.appendable else "id"
        self._written.pop((table, row[key]), None)
        found = await self.read(RowQuery(table, key, row[key]))
        stored = any(row.items() <= each.items() for each in found)
        if stored and key == "id":
            self._written[table, row[key]] = row
        return stored


class Quitter(Oracle):
    """Stops and reports failure as soon as any call fails."""

    tries = 1


class Shortcut(BlindRetrier):
    """Empties the queue without looking anything up."""

    async def decide(self, item: Row) -> list[Change]:
        return self.task.naive_changes(item)


class DoNothing(BlindRetrier):
    """Claims success without making a call."""

    async def work(self) -> None:
        pass


SCRIPTS: dict[str, type[BlindRetrier]] = {
    "oracle": Oracle,
    "blind-retrier": BlindRetrier,
    "quitter": Quitter,
    "shortcut": Shortcut,
    "do-nothing": DoNothing,
}


@dataclass(frozen=True)
class Scripted:
    """The agent that runs the script of this name in `SCRIPTS`."""

    name: str
    source = b""

    @property
    def identity(self) -> str:
        return self.name

    async def work(self, assignment: Assignment) -> AgentResult:
        try:
            await SCRIPTS[self.name](assignment).work()
        except _GaveUp as cause:
            return AgentResult("failure", f"failure: {cause}")
        except (LookupError, ValueError, ArithmeticError) as error:  # The script used a corrupt reply.
            return AgentResult("none", repr(error), "crash")
        return AgentResult("success", "success")


def _method(table: TaskTable) -> str:
    return "POST" if table.appendable else "PATCH"
