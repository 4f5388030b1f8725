"""What a run left in the database, set against the answer."""

from collections import Counter
from collections.abc import Iterator

from faultstream.agent_bench.job import Contents, Job
from faultstream.agent_bench.judging.records import Mistake
from faultstream.agent_bench.tables import Row, TaskTable

_Values = tuple[tuple[str, int | str], ...]


def grade(job: Job, final: Contents) -> list[Mistake]:
    """Return every mistake. A job is done only if there is none: a shortcut gets many rows right by luck."""
    start = job.start
    mistakes = list(_differences(start, job.answer, final))
    if mistakes and not any(_differences(start, start, final)):
        return [Mistake("did_nothing", "no row was changed")]
    if mistakes and not any(_differences(start, job.after_shortcut, final)):
        return [
            Mistake("shortcut", "every item was treated alike, whatever the other services said"),
            *mistakes,
        ]
    return mistakes


def _differences(start: Contents, wanted: Contents, final: Contents) -> Iterator[Mistake]:
    for table, rows in start.items():
        known = len(rows)  # No row can be deleted, and new ones get higher ids.
        for before, right, found in zip(rows, wanted[table], final[table], strict=False):
            if found != right:
                yield _edited(table, before, right, found)
        yield from _added(table, wanted[table][known:], final[table][known:])


def _edited(table: TaskTable, before: Row, right: Row, found: Row) -> Mistake:
    wrong = (f"{name} is {found[name]}, not {value}" for name, value in right.items() if found[name] != value)
    tag = "left_undone" if found == before else "unwanted_change" if right == before else "wrong_value"
    return Mistake(tag, f"{table.name} {right['id']}: {'; '.join(wrong)}")


def _added(table: TaskTable, wanted: list[Row], found: list[Row]) -> Iterator[Mistake]:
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
