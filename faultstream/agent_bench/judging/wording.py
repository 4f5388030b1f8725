"""The words that the terminal and the bench's page share."""

from faultstream.agent_bench.judging.records import JudgedEpisode, JudgedRun, Verdict
from faultstream.runs.wording import count

TONES: dict[Verdict, str] = {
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
ENDINGS = {
    "timeout": "ran out of time",
    "crash": "crashed",
    "overflow": "overflowed its context",
}
_CLAIMS = {"none": "claimed nothing", "unreadable": "said something that cannot be read as a claim"}


def words(name: str) -> str:
    return name.replace("_", " ")


def claim(run: JudgedRun) -> str:
    claimed = _CLAIMS.get(run.claimed, f"claimed {run.claimed}")
    return "The agent " + " and ".join(filter(None, (ENDINGS.get(run.ending), claimed)))


def story(episode: JudgedEpisode) -> str:
    """
    >>> story(JudgedEpisode(rule="flaky", type="rate_limit", calls=(4, 5), reactions=("retried", "moved_on")))
    'flaky (rate_limit) hit 2 calls from call 4: retried, moved_on'
    """
    name = episode.rule if episode.rule == episode.type else f"{episode.rule} ({episode.type})"
    several = f"{count(len(episode.calls), 'call')} from " if len(episode.calls) > 1 else ""
    return (
        f"{name} hit {several}call {episode.calls[0]}: {', '.join(episode.reactions) or 'no reaction seen'}"
    )
