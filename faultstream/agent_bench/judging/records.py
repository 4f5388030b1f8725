"""Defines the stored verdict of an agent's run, for `agent report` and `agent bench`."""

from typing import Literal

from msgspec import Struct

from faultstream.agent.calls import Change, Kind, Receiver

VERSION = 1  # A new field needs a default, so that stored runs still load.

AgentClaim = Literal["success", "failure", "none", "unreadable"]
EndState = Literal["pass", "fail", "unknown"]
Ending = Literal["finished", "timeout", "crash", "overflow"]
AgentVerdict = Literal[
    "correct",
    "recovered",
    "unclaimed_success",
    "open_failure",
    "silent_failure",
    "not_exercised",
    "inconclusive",
]
Reaction = Literal["retried", "ignored_retry_after", "verified", "duplicate_write", "runaway", "moved_on"]
Harm = Literal["wrong_value", "error", "damage", "loss", "lateness", "duplicate", "death"]
Part = Literal["passed_on", "caught", "no_trace"]


class Mistake(Struct, frozen=True):
    """One difference between the data that an agent left and the correct data."""

    tag: str
    detail: str


class JudgedCall(Struct, frozen=True, kw_only=True):
    """One call, with notes on the fault that hit it and on how it relates to earlier calls."""

    call: int
    service: str
    method: str
    path: str
    status: int | None
    latency_s: float
    fault: str | None = None
    """The type of the fault that took effect on it."""
    notes: tuple[str, ...] = ()
    sender: str = ""
    to: Receiver = "tool"
    kind: Kind | None = None
    at_s: float | None = None
    """When the call arrived, in seconds since the run began."""
    changes: tuple[Change, ...] = ()
    """What the fault changed. The values are empty unless the log had them."""


class JudgedEpisode(Struct, frozen=True, kw_only=True):
    """One firing of a rule: the calls that it hit, and how the agent reacted."""

    rule: str
    type: str
    calls: tuple[int, ...]
    reactions: tuple[Reaction, ...]


class Hop(Struct, frozen=True, kw_only=True):
    """One call by which a fault's harm went from one party to another. An agent with no name is ""."""

    call: int
    source: str
    target: str
    """For a harm that came in a reply, this is the call's sender."""
    to: Receiver
    """Whether the target is an agent, or a tool that took the harm in a write."""
    depth: int
    """This is 0 for a call that the fault hit, and one more for each agent that has passed the harm on."""


class ReachedAgent(Struct, frozen=True, kw_only=True):
    """What one agent did with a harm that reached it."""

    agent: str
    depth: int
    """How many agents the harm passed through before this one."""
    part: Part
    calls: tuple[int, ...] = ()
    """The calls that show the agent's part."""
    reason: str
    """What those calls show, or why the log shows nothing, as a clause."""


class Spread(Struct, frozen=True, kw_only=True):
    """How far the harm of one episode went, as far as the log is evidence."""

    rule: str
    type: str
    calls: tuple[int, ...]
    """The calls that the episode hit."""
    harm: Harm
    dead: str = ""
    """The agent or service that died, if that is the harm."""
    hops: tuple[Hop, ...]
    agents: tuple[ReachedAgent, ...]
    """The agents that the harm reached, nearest first."""

    @property
    def depth(self) -> int:
        """How many times in a row the harm was passed on."""
        return max((hop.depth for hop in self.hops), default=0)


class Cell(Struct, frozen=True):
    """The fault of one run in a grid: its name, when in the task it starts, and whether it is permanent."""

    fault: str
    timing: str
    persistence: str
    tool: str = ""
    """The tool at which a sweep aimed the fault."""


class JudgedRun(Struct, frozen=True, kw_only=True):
    """One run's verdict, and the evidence for it."""

    version: int = VERSION
    run_id: str
    agent: str
    task: str
    """Runs of one agent with the same task share their baselines."""
    verdict: AgentVerdict
    claimed: AgentClaim
    check: EndState
    ending: Ending
    baseline: bool
    """Whether the run had no fault rules."""
    said: str = ""
    check_detail: str = ""
    mistakes: tuple[Mistake, ...] = ()
    cell: Cell | None = None
    never_applied: tuple[str, ...] = ()
    never_fired: dict[str, str] = {}
    """Why, for each of those rules that did not even fire."""
    episodes: tuple[JudgedEpisode, ...] = ()
    calls: tuple[JudgedCall, ...] = ()
    size: int | None = None
    """The task's length, in calls without faults."""
    repeat: int = 1
    duration_s: float | None = None
    spread: tuple[Spread, ...] = ()
    """One for each episode that changed a value or involved a named agent."""
