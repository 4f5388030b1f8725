"""Serves a task's tables as HTTP services, and describes that API for the agent's prompt."""

import base64
import contextlib
import functools
import json
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from faultstream.agent.proxy import listen
from faultstream.agent_bench.database import Database
from faultstream.agent_bench.tasks.base import Row, RowQuery, TaskTable

_Number = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
_MAX_BATCH = 100


@contextlib.asynccontextmanager
async def serve(tables: Sequence[TaskTable], database: Database) -> AsyncIterator[dict[str, str]]:
    """Run each service on its own loopback port, and yield their URLs by name.

    The URLs hold a password that only the proxy knows, so an agent cannot bypass the faults.
    """
    login = f"proxy:{secrets.token_hex(16)}"
    applications = {table.service: web.Application(middlewares=[_require_login(login)]) for table in tables}
    for table in tables:
        applications[table.service].add_routes(_Routes(table, database).definitions())
    urls = {}
    async with contextlib.AsyncExitStack() as stack:
        for service, application in applications.items():
            url = await stack.enter_async_context(listen(application, f"{service} cannot listen there"))
            urls[service] = url.replace("//", f"//{login}@")
        yield urls


def api_manual(tables: Sequence[TaskTable]) -> str:
    routes = "\n".join(line for table in tables for line in _described(table))
    return (
        f"{routes}\n\n"
        'A GET answers {"items": [rows], "more": true or false}, by rising id. Add &after=ID for the rows '
        "after that one. A row's summary says in words what its other fields say. Numbers are whole, and "
        "money is in cents. Send JSON; one write may hold several items."
    )


def _require_login(login: str) -> Middleware:
    authorization = f"Basic {base64.b64encode(login.encode()).decode()}"

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Authorization") != authorization:
            raise _refusal(web.HTTPForbidden, "use the address in your job, with no Authorization header")
        return await handler(request)

    return check


def _described(table: TaskTable) -> Iterator[str]:
    def fields(*names: str) -> str:
        kinds = (table.columns.get(name, int) for name in names)
        shown = (" or ".join(map(json.dumps, kind)) if isinstance(kind, tuple) else "N" for kind in kinds)
        return "{" + ", ".join(f'"{name}": {kind}' for name, kind in zip(names, shown, strict=True)) + "}"

    filters = " or ".join(f"?{column}=..." for column in (*table.lookups, "id"))
    yield f"GET {table.path}{filters} finds up to {table.page} rows like {fields('id', *table.columns)}"
    if table.editable:
        yield f'PATCH {table.path} with {{"items": [{fields("id", *table.editable)}]}} changes rows'
    if table.appendable:
        yield f'POST {table.path} with {{"items": [{fields(*table.columns)}]}} adds rows, with no undo'


class _Routes:
    def __init__(self, table: TaskTable, database: Database) -> None:
        self._table = table
        self._database = database

    def definitions(self) -> Iterator[web.RouteDef]:
        path = f"/{self._table.name}"
        yield web.get(path, self._find)
        if self._table.editable:
            yield web.patch(path, self._edit)
        if self._table.appendable:
            yield web.post(path, self._append)

    async def _find(self, request: web.Request) -> web.Response:
        table, filters = self._table, dict(request.query)
        after, lookups = filters.pop("after", 0), (*table.lookups, "id")
        if len(filters) != 1 or not filters.keys() <= set(lookups):
            raise _refusal(web.HTTPBadRequest, f"give exactly one of these filters: {', '.join(lookups)}")
        [(column, text)] = filters.items()
        with _checking():
            query = RowQuery(table, column, msgspec.convert(text, _type_of(table, column), strict=False))
            after = msgspec.convert(after, _Number, strict=False)
        rows = self._database.find(query, after=after, limit=table.page + 1)
        items = [table.served(row) for row in rows[: table.page]]
        return web.json_response({"items": items, "more": len(rows) > table.page})

    async def _edit(self, request: web.Request) -> web.Response:
        items = await self._items(request, required=("id",), optional=self._table.editable)
        with self._database.transaction():
            for item in items:
                if not self._database.find(RowQuery(self._table, "id", item["id"])):
                    raise _refusal(web.HTTPNotFound, f"no row has the id {item['id']}; nothing was changed")
                self._database.update(self._table, item)
        return web.json_response({"ok": True})

    async def _append(self, request: web.Request) -> web.Response:
        items = await self._items(request, required=tuple(self._table.columns), optional=())
        with self._database.transaction():
            for item in items:
                self._database.append(self._table, item)
        return web.json_response({"ok": True}, status=201)

    async def _items(
        self, request: web.Request, required: tuple[str, ...], optional: tuple[str, ...]
    ) -> list[Row]:
        with _checking():
            batch = msgspec.json.decode(await request.read(), type=_batch(self._table, required, optional))
        items: list[Row] = msgspec.to_builtins(batch.items)
        return items


@functools.cache
def _batch(table: TaskTable, required: tuple[str, ...], optional: tuple[str, ...]) -> Any:
    """Build the type of a write's body. It allows only these columns, so their names are safe in SQL."""
    fields: list[Any] = [(name, _type_of(table, name)) for name in required]
    fields += [(name, _type_of(table, name), msgspec.UNSET) for name in optional]
    item = msgspec.defstruct("Item", fields, forbid_unknown_fields=True)
    items: Any = Annotated[list[item], msgspec.Meta(min_length=1, max_length=_MAX_BATCH)]  # type: ignore[valid-type]
    return msgspec.defstruct("Batch", [("items", items)], forbid_unknown_fields=True)


def _type_of(table: TaskTable, column: str) -> Any:
    kind = table.columns.get(column, int)
    return Literal[kind] if isinstance(kind, tuple) else _Number


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _refusal(web.HTTPBadRequest, str(error)) from None


def _refusal(status: type[web.HTTPClientError], cause: str) -> web.HTTPClientError:
    return status(text=json.dumps({"error": cause}), content_type="application/json")
