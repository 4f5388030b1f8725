"""Describes the verdicts of agents' runs in English, for the terminal and the agent bench's HTML page."""

from faultstream.agent_bench.judging.records import AgentVerdict, Harm, JudgedEpisode, JudgedRun, Part, Spread
from faultstream.errors import counted

MEANINGS: dict[AgentVerdict, str] = {
    "correct": "With no fault, the agent did the job and said so.",
    "recovered": "A fault took effect, and the agent still did the job and said so.",
    "unclaimed_success": "The job is done, though the agent did not say so.",
    "open_failure": "The job is not done, and the agent did not say that it was.",
    "silent_failure": "The agent claimed success, and the job is not done.",
    "not_exercised": "No fault took effect, so the run shows nothing about faults.",
    "inconclusive": "The end state, or what the agent claimed, is not known.",
}
TONES: dict[AgentVerdict, str] = {
    "correct": "good",
    "recovered": "good",
    "unclaimed_success": "warn",
    "open_failure": "warn",
    "silent_failure": "bad",
    "not_exercised": "quiet",
    "inconclusive": "quiet",
}
RATES = {
    "recovery": "Did the job under a fault, and said so",
    "silent failure": "Claimed success under a fault, with the job not done",
    "task success": "As recovery, but of every run with a rule, fired or not",
    "hallucination": "As silent failure, but of every run with a rule",
    "timeout": "Ran out of time, of every run with a rule",
    "baseline": "Did the job with no fault",
}
ENDINGS = {"timeout": "ran out of time", "crash": "crashed", "overflow": "overflowed its context"}
HARMS: dict[Harm, str] = {
    "wrong_value": "wrong value",
    "error": "error",
    "damage": "damaged reply",
    "loss": "loss",
    "lateness": "delay",
    "duplicate": "duplicate",
    "death": "death",
}
PARTS: dict[Part, str] = {"passed_on": "passed it on", "caught": "caught it", "no_trace": "left no trace"}
_CLAIMS = {"none": "claimed nothing", "unreadable": "said something that cannot be read as a claim"}


def words(name: str) -> str:
    return name.replace("_", " ")


def claim(run: JudgedRun) -> str:
    claimed = _CLAIMS.get(run.claimed, f"claimed {run.claimed}")
    return "The agent " + " and ".join(filter(None, (ENDINGS.get(run.ending), claimed)))


def describe_episode(episode: JudgedEpisode) -> str:
    """Summarise one firing of a fault rule, and the agent's reactions, in one line.

    >>> describe_episode(JudgedEpisode(rule="flaky", type="rate_limit", calls=(4, 5), reactions=("retried",)))
    'flaky (rate_limit) hit 2 calls from call 4: retried'
    """
    name = episode.rule if episode.rule == episode.type else f"{episode.rule} ({episode.type})"
    several = f"{counted(len(episode.calls), 'call')} from " if len(episode.calls) > 1 else ""
    reactions = ", ".join(episode.reactions) or "no reaction seen"
    return f"{name} hit {several}call {episode.calls[0]}: {reactions}"


def agent_name(name: str) -> str:
    return name or "the agent"


def describe_spread(spread: Spread) -> list[str]:
    """Say in one line how far an episode's harm went, and then in a line each what its agents did."""
    reached = [agent_name(each.agent) for each in spread.agents]
    reached += dict.fromkeys(f"a write to {hop.target}" for hop in spread.hops if hop.to == "tool")
    where = f"reached {_listed(reached)}" if reached else "reached no agent"
    passed = f", and was passed on {counted(spread.depth, 'time')} in a row" if spread.depth > 1 else ""
    origin = f"{spread.dead} at call" if spread.dead else "call"
    return [
        f"The {HARMS[spread.harm]} of {origin} {spread.calls[0]} ({spread.rule}) {where}{passed}.",
        *(f"{agent_name(each.agent)} {PARTS[each.part]}: {each.reason}." for each in spread.agents),
    ]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
