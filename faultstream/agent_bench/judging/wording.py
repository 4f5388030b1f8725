"""Describes the verdicts of agents' runs in English, for the terminal and the agent bench's HTML page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from faultstream.agent.records import Form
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
FORMS: dict[Form, str] = {
    "wrong": "the wrong value",
    "true": "the true value",
    "known": "the true value",
    "both": "both the wrong and the true value",
}
_FAILURES_SHOWN = 10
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


def misses(run: JudgedRun, rule: str | None = None) -> list[str]:
    """Return the reason, if one was logged, for each call on which a rule was set off and had no effect."""
    notes = (note.partition(" had no effect") for call in run.calls for note in call.notes)
    return [reason.removeprefix(": ") for name, tried, reason in notes if tried and rule in (None, name)]


def why_idle(run: JudgedRun, rule: str | None = None) -> str:
    """Say why a rule, or the only rule of a grid's run, did nothing."""
    if tries := misses(run, rule):
        return "; ".join(dict.fromkeys(filter(None, tries))) or "it could change nothing"
    return run.never_fired.get(rule or "", "no call set it off") if run.calls else "the agent made no call"


def describe_silent_failures(runs: Iterable[JudgedRun]) -> list[str]:
    """Describe the runs that failed silently, in a line for each agent, task and fault, up to a limit."""
    alike: dict[tuple[str, str, str], list[JudgedRun]] = defaultdict(list)
    for run in runs:
        if run.verdict == "silent_failure":
            named = " on ".join(filter(None, (run.cell.fault, run.cell.tool))) if run.cell else run.run_id
            alike[run.agent, run.task.rstrip("."), "no fault" if run.baseline else named].append(run)
    lines = [f"Silent failure: {', '.join(key)}{_particulars(its_runs)}" for key, its_runs in alike.items()]
    more = len(lines[_FAILURES_SHOWN:])
    return lines[:_FAILURES_SHOWN] + [f"and {more:,} more"] * bool(more)


def _particulars(runs: Sequence[JudgedRun]) -> str:
    cells = [run.cell for run in runs if run.cell]
    timings, persistences = [cell.timing for cell in cells], [cell.persistence for cell in cells]
    when = "".join(f", {'/'.join(dict.fromkeys(names))}" for names in (timings, persistences) if names)
    tags = dict.fromkeys(mistake.tag for run in runs for mistake in run.mistakes)
    times = f" ({len(runs)} runs)" if len(runs) > 1 else ""
    return f"{when}: {', '.join(tags) or runs[0].check_detail}{times}"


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
