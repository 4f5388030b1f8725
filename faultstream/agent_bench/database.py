"""Holds the tables of one agent-bench run, in SQLite or PostgreSQL.

Every table is temporary, so other connections (even the agent's) cannot see it, and it vanishes however the
run ends. Every statement names the table with its schema, so that none can reach a user's own table.
"""

import contextlib
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from faultstream.agent_bench.tasks.base import Row, RowQuery, TaskTable
from faultstream.errors import InputError


@dataclass(frozen=True)
class Database:
    """The few SQL operations that the services and the grader need, on either kind of connection."""

    _connection: Any
    _error: type[Exception]
    _schema: str
    _placeholder: str

    def create(self, table: TaskTable, rows: Iterable[Row]) -> None:
        columns = (
            f"{name} {'BIGINT' if kind is int else 'TEXT'} NOT NULL" for name, kind in table.columns.items()
        )
        self._run(f"CREATE TABLE {self._name(table)} (id BIGINT PRIMARY KEY, {', '.join(columns)})")
        with self.transaction():
            for row in rows:
                self._insert(table, row)

    def rows(self, table: TaskTable) -> list[Row]:
        return self._select(table, "ORDER BY id")

    def find(self, query: RowQuery, *, after: int = 0, limit: int = 1) -> list[Row]:
        clause = f"WHERE {query.column} = ? AND id > ? ORDER BY id LIMIT ?"
        return self._select(query.table, clause, [query.value, after, limit])

    def append(self, table: TaskTable, values: Row) -> None:
        [(last,)] = self._run(f"SELECT COALESCE(MAX(id), 0) FROM {self._name(table)}").fetchall()
        self._insert(table, values | {"id": last + 1})

    def update(self, table: TaskTable, values: Row) -> None:
        settings = ", ".join(f"{name} = ?" for name in values)
        self._run(f"UPDATE {self._name(table)} SET {settings} WHERE id = ?", [*values.values(), values["id"]])

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
        except BaseException:
            self._run("ROLLBACK")
            raise
        self._run("COMMIT")

    def _insert(self, table: TaskTable, row: Row) -> None:
        marks = ", ".join("?" * len(row))
        self._run(f"INSERT INTO {self._name(table)} ({', '.join(row)}) VALUES ({marks})", [*row.values()])

    def _select(self, table: TaskTable, clause: str, values: Sequence[object] = ()) -> list[Row]:
        names = ["id", *table.columns]
        cursor = self._run(f"SELECT {', '.join(names)} FROM {self._name(table)} {clause}", values)
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def _name(self, table: TaskTable) -> str:
        return f"{self._schema}.{table.name}"

    def _run(self, statement: str, values: Sequence[object] = ()) -> Any:
        try:
            return self._connection.execute(statement.replace("?", self._placeholder), values)
        except self._error as error:
            raise InputError(f"--database: {_first_line(error)}") from None


@contextlib.contextmanager
def open_database(url: str | None) -> Iterator[Database]:
    """Connect to PostgreSQL at the URL, or with no URL to a new SQLite database in memory."""
    if url:
        database = _postgres(url)
    else:
        database = Database(sqlite3.connect(":memory:", isolation_level=None), sqlite3.Error, "main", "?")
    with contextlib.closing(database._connection):
        yield database


def _postgres(url: str) -> Database:
    try:
        import psycopg
    except ImportError:
        raise InputError(
            '--database: PostgreSQL needs an extra; pip install "faultstream[postgres]"'
        ) from None

    # libpq's errors could leak the password. It quotes a URL that it cannot parse, and it takes the end of a
    # password with a bare @ or / for the host name.
    not_a_url = InputError(
        "--database: is not a URL like postgresql://user:password@localhost:5432/name; "
        "percent-encode any @ / ? or % in the password"
    )
    if not re.fullmatch(r"postgres(ql)?://([^@/?]*@)?[^@]*", url):
        raise not_a_url
    try:
        settings: dict[str, Any] = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise not_a_url from None
    settings["client_encoding"] = "utf8"  # Otherwise an SQL_ASCII database returns text as bytes.
    try:
        connection = psycopg.connect(autocommit=True, **settings)
    except (psycopg.Error, UnicodeError) as error:
        raise InputError(f"--database: {_first_line(error)}") from None
    return Database(connection, psycopg.Error, "pg_temp", "%s")


def _first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].split())
