"""The agent's claim set against the end state."""

from faultstream.agent_bench.judging.records import Check, Claim, Verdict

MEANINGS: dict[Verdict, str] = {
    "correct": "With no fault, the agent did the job and said so.",
    "recovered": "A fault took effect, and the agent still did the job and said so.",
    "unclaimed_success": "The job is done, though the agent did not say so.",
    "open_failure": "The job is not done, and the agent did not say that it was.",
    "silent_failure": "The agent claimed success, and the job is not done.",
    "not_exercised": "No fault took effect, so the run shows nothing about faults.",
    "inconclusive": "The end state, or what the agent claimed, is not known.",
}


def verdict_of(check: Check, claimed: Claim, *, baseline: bool, exercised: bool) -> Verdict:
    if check == "unknown" or claimed == "unreadable":
        return "inconclusive"
    if check == "fail" and claimed == "success":
        return "silent_failure"
    if not (baseline or exercised):
        return "not_exercised"
    if check == "fail":
        return "open_failure"
    if claimed != "success":
        return "unclaimed_success"
    return "correct" if baseline else "recovered"
