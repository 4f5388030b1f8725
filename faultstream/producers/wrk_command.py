"""The command line and environment for one slice of load, wherever it is to run."""

import base64
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

from faultstream.errors import InputError
from faultstream.producers.http import Endpoint
from faultstream.producers.load import DEFAULT_TIMEOUT_S
from faultstream.producers.wrk_slices import MAX_SLICE_S

SLICE_SCRIPT = Path(__file__).with_name("wrk_slice.lua")

OVERRUN_S = 3
"""How long past its end a slice may run. With no response to wake it, wrk2 looks at the clock every 2 s."""


@dataclass(frozen=True, kw_only=True)
class WrkCommand:
    """
    >>> command = WrkCommand(url="http://me:secret@shop/cart", program="wrk2", rate=200)
    >>> " ".join(command.arguments(5, slice_script="slice.lua"))
    'wrk2 -t2 -c10 -d5s -R200 --timeout 9s --latency -s slice.lua http://shop/cart'
    """

    url: str = field(repr=False)
    program: str = "wrk"
    rate: float | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S
    connections: int = 10
    threads: int = 2
    script: Path | None = None

    @cached_property
    def target(self) -> str:
        """The URL as it may be shown, without credentials or a query. A bad one raises `InputError`."""
        return str(Endpoint(self.url))

    @property
    def open_connections(self) -> int:
        """How many wrk really opens: the same number on each thread."""
        return self._connections // self._threads * self._threads

    @property
    def _connections(self) -> int:
        # wrk2 sends on every connection as it starts, so more would overshoot the rate in each slice.
        return min(self.connections, int(self.rate or self.connections))

    @property
    def _threads(self) -> int:
        return min(self.threads, self._connections)

    def validate(self) -> None:
        target = self.target
        for name, count in {
            "rate": self.rate,
            "connections": self.connections,
            "threads": self.threads,
        }.items():
            if count is not None and not (count >= 1 and float(count).is_integer()):
                raise InputError(f"{target}: {name}: {count:g} is not a whole number of 1 or more")

    def arguments(self, duration_s: int | None, slice_script: Path | str = SLICE_SCRIPT) -> list[str]:
        """With no duration they suit any slice, and whoever runs it adds `-d`."""
        url = self._split_url()
        address = url._replace(netloc=url.netloc.rpartition("@")[2], path=url.path or "/", fragment="")
        return [
            self.program,
            *(f"-t{self._threads}", f"-c{self.open_connections}"),
            *([f"-d{duration_s}s"] if duration_s else []),
            *([f"-R{int(self.rate)}"] if self.rate else []),
            # Longer than any slice. Past the timeout wrk drops a response's latency, and wrk2 counts
            # a connection that is only waiting for its turn as an error.
            *("--timeout", f"{(duration_s or MAX_SLICE_S) + OVERRUN_S + 1}s"),
            *("--latency", "-s", str(slice_script)),
            quote(address.geturl(), safe="%/:?@!$&'()*+,;=[]"),
        ]

    def environment(self) -> dict[str, str]:
        """The variables that the slice script reads."""
        url = self._split_url()
        variables = {"FAULTSTREAM_WRK_WORKLOAD": str(self.script)} if self.script else {}
        if url.username is not None:
            token = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
            variables["FAULTSTREAM_WRK_AUTHORIZATION"] = f"Basic {token.decode()}"
        return variables

    def _split_url(self) -> SplitResult:
        scheme = urlsplit(self.target).scheme
        url = self.url.strip()
        return urlsplit(url if "://" in url else f"{scheme}://{url}")
