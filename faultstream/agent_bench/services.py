"""Serves an agent-bench task's tables as HTTP services, and describes that API for the agent's prompt."""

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
from faultstream.agent_bench.tasks.base import RowQuery, TaskTable

_Number = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
_MAX_BATCH = 100


@contextlib.asynccontextmanager
async def serve(tables: Sequence[TaskTable], database: Database) -> AsyncIterator[dict[str, str]]:
    """Run each service on its own loopback port, and yield their URLs by name.

    The URLs hold a password that only the proxy knows, so an agent cannot bypass the faults.
    """
    login = f"proxy:{secrets.token_hex(16)}"
    applications = {table.service: web.Application(middlewares=[_guard(login)]) for table in tables}
    for table in tables:
        applications[table.service].add_routes(_routes(table, database))
    urls = {}
    async with contextlib.AsyncExitStack() as stack:
        for service, application in applications.items():
            url = await stack.enter_async_context(listen(application, f"{service} cannot listen there"))
            urls[service] = url.replace("//", f"//{login}@")
        yield urls


def api_manual(tables: Sequence[TaskTable]) -> str:
    routes = "\n".join(line for table in tables for line in _manual_lines(table))
    return (
        f"{routes}\n\n"
        'A GET answers {"items": [rows], "more": true or false}, by rising id. Add &after=ID for the rows '
        "after that one. A row's summary says in words what its other fields say. Numbers are whole, and "
        "money is in cents. Send JSON; one write may hold several items."
    )


def _guard(login: str) -> Middleware:
    """Refuse a request that lacks the login, or whose query or body cannot be decoded."""
    authorization = f"Basic {base64.b64encode(login.encode()).decode()}"

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Authorization") != authorization:
            raise _refusal(web.HTTPForbidden, "use the address in your job, with no Authorization header")
        try:
            return await handler(request)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise _refusal(web.HTTPBadRequest, str(error)) from None

    return check


def _manual_lines(table: TaskTable) -> Iterator[str]:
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


def _routes(table: TaskTable, database: Database) -> Iterator[web.RouteDef]:
    async def find(request: web.Request) -> web.Response:
        filters, lookups = dict(request.query), (*table.lookups, "id")
        after = filters.pop("after", 0)
        if len(filters) != 1 or not filters.keys() <= set(lookups):
            raise _refusal(web.HTTPBadRequest, f"give exactly one of these filters: {', '.join(lookups)}")
        [(column, text)] = filters.items()
        query = RowQuery(table, column, msgspec.convert(text, _type_of(table, column), strict=False))
        rows = database.find(query, after=msgspec.convert(after, _Number, strict=False), limit=table.page + 1)
        items = [table.served(row) for row in rows[: table.page]]
        return web.json_response({"items": items, "more": len(rows) > table.page})

    async def edit(request: web.Request) -> web.Response:
        batch = msgspec.json.decode(await request.read(), type=_batch_type(table, ("id",), table.editable))
        with database.transaction():
            for item in msgspec.to_builtins(batch.items):
                if not database.find(RowQuery(table, "id", item["id"])):
                    raise _refusal(web.HTTPNotFound, f"no row has the id {item['id']}; nothing was changed")
                database.update(table, item)
        return web.json_response({"ok": True})

    async def append(request: web.Request) -> web.Response:
        batch = msgspec.json.decode(await request.read(), type=_batch_type(table, tuple(table.columns), ()))
        with database.transaction():
            for item in msgspec.to_builtins(batch.items):
                database.append(table, item)
        return web.json_response({"ok": True}, status=201)

    yield web.get(f"/{table.name}", find)
    if table.editable:
        yield web.patch(f"/{table.name}", edit)
    if table.appendable:
        yield web.post(f"/{table.name}", append)


@functools.cache
def _batch_type(table: TaskTable, required: tuple[str, ...], optional: tuple[str, ...]) -> Any:
    """Build the type of a write's body. It allows only these columns, so their names are safe in SQL."""
    fields: list[Any] = [(name, _type_of(table, name)) for name in required]
    fields += [(name, _type_of(table, name), msgspec.UNSET) for name in optional]
    item = msgspec.defstruct("Item", fields, forbid_unknown_fields=True)
    items: Any = Annotated[list[item], msgspec.Meta(min_length=1, max_length=_MAX_BATCH)]  # type: ignore[valid-type]
    return msgspec.defstruct("Batch", [("items", items)], forbid_unknown_fields=True)


def _type_of(table: TaskTable, column: str) -> Any:
    kind = table.columns.get(column, int)
    return Literal[kind] if isinstance(kind, tuple) else _Number


def _refusal(status: type[web.HTTPClientError], cause: str) -> web.HTTPClientError:
    return status(text=json.dumps({"error": cause}), content_type="application/json")
