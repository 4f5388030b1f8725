"""The call graph that a user names: a table of calls, or Jaeger's dependencies in a file or at a URL."""

import asyncio
import os
import re
from pathlib import Path

from faultstream.errors import InputError
from faultstream.offline.readers.files import plain_name, read_whole
from faultstream.offline.readers.jaeger import fetch_dependencies, parse_dependencies
from faultstream.offline.readers.prometheus import looks_like_json
from faultstream.offline.readers.side_files import parse_calls
from faultstream.services import Calls

# A scheme, a user or a port, before any slash.
_ADDRESS = re.compile(r"\s*(\w+://|[^/]*@|[^/]+:\d+([/?]|$))")


def load_call_graph(place: str, notes: list[str]) -> Calls:
    """Read a file or ask a URL, and refuse a graph without calls. Call it outside any event loop."""
    # Path.exists would raise for a URL that is longer than a file's name may be.
    if _ADDRESS.match(place) and not os.path.exists(place):  # noqa: PTH110
        if calls := asyncio.run(fetch_dependencies(place, notes)):
            return calls
        raise InputError(
            "--calls: Jaeger knows of no calls in the period asked for; see that its System Architecture "
            "page shows some, or look further back with ?lookback=MILLISECONDS"
        )
    if calls := read_call_graph(Path(place), notes):
        return calls
    raise InputError(f"{place}: holds no calls")


def read_call_graph(path: Path, notes: list[str]) -> Calls:
    text = read_whole(path)
    if looks_like_json(text) or plain_name(path).endswith(".json"):
        return parse_dependencies(text, str(path), notes)
    return parse_calls(text, path, notes)
