"""Fits each run's account, which lists its calls, into the page.

The accounts of the worst runs are plain HTML, which needs no script. The rest are the same HTML in gzip
bundles, of which the script unpacks only the one that a link asks for.
"""

import base64
import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun
from faultstream.agent_bench.page.labels import anchor
from faultstream.agent_bench.page.outcomes import worst_first

PLAIN_CHARACTERS = 1_500_000
PACKED_CHARACTERS = 8_000_000
"""Once the bundles are this large, each further run keeps only a few calls around its first fault."""
_BUNDLE_CHARACTERS = 250_000
_MOST_CALLS, _FEWEST_CALLS = 5000, 20
_CALLS_BEFORE_FAULT = 3


@dataclass(frozen=True)
class Excerpt:
    """The calls of a run that the page shows, and how many it leaves out on either side."""

    before: int
    calls: Sequence[JudgedCall]
    after: int

    @classmethod
    def of(cls, calls: Sequence[JudgedCall], limit: int) -> "Excerpt":
        first = next((index for index, call in enumerate(calls) if call.fault), 0)
        start = max(0, min(first - _CALLS_BEFORE_FAULT, len(calls) - limit))
        return cls(start, calls[start : start + limit], max(0, len(calls) - start - limit))


@dataclass
class Accounts:
    plain: list[str] = field(default_factory=list)
    bundles: dict[str, str] = field(default_factory=dict)
    """Each bundle in base64, by the anchors of its runs with spaces between them."""


def lay_out(runs: Sequence[JudgedRun], write: Callable[[JudgedRun, Excerpt], str]) -> Accounts:
    accounts, plain_size, packed_size = Accounts(), 0, 0
    waiting = worst_first(runs)[::-1]
    while waiting and plain_size < PLAIN_CHARACTERS:
        run = waiting.pop()
        accounts.plain.append(write(run, Excerpt.of(run.calls, _MOST_CALLS)))
        plain_size += len(accounts.plain[-1])
    while waiting:
        limit = _MOST_CALLS if packed_size < PACKED_CHARACTERS else _FEWEST_CALLS
        anchors, html = [], bytearray()
        while waiting and len(html) < _BUNDLE_CHARACTERS:
            run = waiting.pop()
            anchors.append(anchor(run))
            html += write(run, Excerpt.of(run.calls, limit)).encode(errors="replace")
        bundle = base64.b64encode(gzip.compress(html, mtime=0)).decode()
        accounts.bundles[" ".join(anchors)] = bundle
        packed_size += len(bundle)
    return accounts
