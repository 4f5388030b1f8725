"""Reads `--calls`, the graph of which service calls which, from a CSV file or Jaeger (a file or a URL)."""

import asyncio
import os
import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from faultstream.documents import decode_text, parse_json
from faultstream.errors import InputError, counted, quoted
from faultstream.offline.readers.files import plain_name, read_whole
from faultstream.offline.readers.prometheus import looks_like_json, looks_like_matrix
from faultstream.offline.readers.side_files import parse_calls
from faultstream.series import Calls

# An address has a scheme, a user or a port before any slash.
_ADDRESS = re.compile(r"\s*(\w+://|[^/]*@|[^/]+:\d+([/?]|$))")
_ROUTE = "/api/dependencies"
_LOOKBACK_S = 86_400
_TIMEOUT_S = 30
_MAX_BYTES = 32 * 2**20
_LINK = re.compile(r'"(parent|child)"\s*:')
_NO_LINKS = re.compile(r'\s*\{\s*"data"\s*:\s*(null|\[\s*\])\s*,\s*"total"')


def load_call_graph(location: str, notes: list[str]) -> Calls:
    """Read a file or ask a URL, and refuse a graph without calls. Call it outside any event loop."""
    # Path.exists would raise for a URL that is longer than a file's name may be.
    if _ADDRESS.match(location) and not os.path.exists(location):  # noqa: PTH110
        if calls := asyncio.run(fetch_dependencies(location, notes)):
            return calls
        raise InputError(
            "--calls: Jaeger knows of no calls in the period asked for; see that its System Architecture "
            "page shows some, or look further back with ?lookback=MILLISECONDS"
        )
    if calls := read_call_graph(Path(location), notes):
        return calls
    raise InputError(f"{location}: holds no calls")


def read_call_graph(path: Path, notes: list[str]) -> Calls:
    text = read_whole(path)
    if looks_like_json(text) or plain_name(path).endswith(".json"):
        return parse_dependencies(text, str(path), notes)
    return parse_calls(text, path, notes)


def looks_like_dependencies(text: str) -> bool:
    has_links = len(set(_LINK.findall(text))) == 2 or _NO_LINKS.match(text) is not None
    return has_links and looks_like_json(text) and not looks_like_matrix(text)


def parse_dependencies(text: str, origin: str, notes: list[str]) -> Calls:
    """Read Jaeger's answer at /api/dependencies, or the bare list of links in it.

    >>> parse_dependencies('{"data": [{"parent": "web", "child": "db", "callCount": 7}]}', "jaeger", [])
    (('web', 'db'),)
    """
    links, key = parse_json(text, origin), ""
    match links:
        case {"errors": [{"msg": message}, *_]} | {"errors": [message, *_]}:
            raise InputError(f"{origin}: Jaeger answered with an error: {quoted(str(message))}")
    # /api/dependencies uses the key "data", and /api/v3/dependencies uses "dependencies".
    if isinstance(links, dict) and (key := next((k for k in ("data", "dependencies") if k in links), "")):
        links = [] if links[key] is None else links[key]
    if not isinstance(links, list):
        raise InputError(f"{origin}: is not Jaeger's dependencies; give the answer of {_ROUTE}")
    calls = {_call_of(link, f"{origin}: {key}[{number}]") for number, link in enumerate(links)}
    if own := {(caller, callee) for caller, callee in calls if caller == callee}:
        notes.append(f"passed over {counted(len(own), 'call')} from a service to itself")
    return tuple(sorted(calls - own))


async def fetch_dependencies(url: str, notes: list[str]) -> Calls:
    """Ask Jaeger for the last day's calls, unless the URL has its own `endTs` and `lookback`."""
    import aiohttp  # It loads slowly, and most replays do not need it.

    from faultstream.clients.http import Endpoint, Unavailable

    endpoint = Endpoint(url)
    path = "" if str(endpoint).rstrip("/").endswith(_ROUTE) else _ROUTE
    origin = str(endpoint).rstrip("/") + path
    # Both parameters are in milliseconds. Older Jaeger releases refuse a request without endTs.
    period = {"endTs": round(time.time() * 1000), "lookback": _LOOKBACK_S * 1000}
    given = parse_qs(url.partition("?")[2])
    try:
        async with aiohttp.ClientSession() as session:
            reply = await endpoint.request(
                session,
                accept="application/json",
                timeout_s=_TIMEOUT_S,
                max_bytes=_MAX_BYTES,
                path=path,
                params={name: str(value) for name, value in period.items() if name not in given},
            )
    except Unavailable as error:
        raise InputError(f"{origin}: {error}") from error
    text = decode_text(reply.body)
    # Jaeger answers any path that it does not know with its web page, and with status 200.
    if not looks_like_json(text) or (reply.status != 200 and '"errors"' not in text):
        answer = "with something other than JSON" if reply.status == 200 else f"HTTP {reply.status}"
        raise InputError(
            f"{origin}: answered {answer}; give the URL of Jaeger's query service, like http://localhost:16686"
        )
    return parse_dependencies(text, origin, notes)


def _call_of(link: Any, origin: str) -> tuple[str, str]:
    if not isinstance(link, dict):
        raise InputError(f'{origin}: is not a link; write it like {{"parent": "web", "child": "db"}}')
    for key in ("parent", "child"):
        if key not in link:
            raise InputError(f'{origin}: the key "{key}" is missing; give the answer of {_ROUTE}')
        if not isinstance(link[key], str) or not link[key].strip():
            raise InputError(f"{origin}.{key}: is not the name of a service")
    return link["parent"].strip(), link["child"].strip()
