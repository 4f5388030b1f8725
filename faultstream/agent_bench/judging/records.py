"""One judged run: what `agent report --json` prints and `agent bench` keeps. A new field needs a default."""

from typing import Literal

from msgspec import Struct

VERSION = 1

Claim = Literal["success", "failure", "none", "unreadable"]
Check = Literal["pass", "fail", "unknown"]
Ending = Literal["finished", "timeout", "crash", "overflow"]
Verdict = Literal[
    "correct",
    "recovered",
    "unclaimed_success",
    "open_failure",
    "silent_failure",
    "not_exercised",
    "inconclusive",
]
Reaction = Literal["retried", "ignored_retry_after", "verified", "duplicate_write", "runaway", "moved_on"]


class Mistake(Struct, frozen=True):
    tag: str
    detail: str


class JudgedCall(Struct, frozen=True, kw_only=True):
    """A call, and its part in the story."""

    call: int
    service: str
    method: str
    path: str
    status: int | None
    latency_s: float
    fault: str | None = None
    """The type of the fault that took effect on it."""
    notes: tuple[str, ...] = ()


class JudgedEpisode(Struct, frozen=True, kw_only=True):
    rule: str
    type: str
    calls: tuple[int, ...]
    reactions: tuple[Reaction, ...]


class Cell(Struct, frozen=True):
    """A place in the bench's grid."""

    fault: str
    timing: str
    persistence: str


class JudgedRun(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    run_id: str
    agent: str
    task: str
    """Runs of one agent with the same task share their baselines."""
    verdict: Verdict
    claimed: Claim
    check: Check
    ending: Ending
    baseline: bool
    """It had no rules."""
    said: str = ""
    check_detail: str = ""
    mistakes: tuple[Mistake, ...] = ()
    cell: Cell | None = None
    never_applied: tuple[str, ...] = ()
    episodes: tuple[JudgedEpisode, ...] = ()
    calls: tuple[JudgedCall, ...] = ()
