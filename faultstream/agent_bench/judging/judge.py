"""Gives an agent's run its verdict, by comparing the agent's claim with a check of the data that it left."""

from http import HTTPStatus
from pathlib import Path

import aiohttp

from faultstream.agent.http.channel import CHECK_HEADER
from faultstream.agent.log import Log, read_log
from faultstream.agent_bench.judging.claims import Answer, answer_in
from faultstream.agent_bench.judging.reactions import find_reactions
from faultstream.agent_bench.judging.records import AgentClaim, AgentVerdict, Ending, EndState, JudgedRun
from faultstream.agent_bench.judging.spread import find_spread
from faultstream.clients.http import Endpoint, Unavailable
from faultstream.documents import decode_text

CheckResult = tuple[EndState, str]
"""Whether the final data (the end state) is correct, and a description of the evidence."""

TIMEOUT_S = 30
_UNCHECKED: CheckResult = ("unknown", "none was given; add --check-http URL")
_MAX_BYTES = 2**20
_FAILURE_STATUSES = (409, 417, 422)
# The body is never quoted: a sign-in page may repeat the key that was sent.
_RESULTS: dict[Answer, CheckResult] = {
    "yes": ("pass", "says yes"),
    "no": ("fail", "says no"),
    "both": ("unknown", "says both yes and no"),
    "neither": ("unknown", 'says neither yes nor no; have it answer {"ok": true} or {"ok": false}'),
}


async def judge_log(
    path: Path, *, agent: str, task: str, claimed: AgentClaim, ending: Ending, check_url: str | None
) -> JudgedRun:
    """Judge the run in a faults.jsonl, asking the user's HTTP check for its end state."""
    log = read_log(path)
    check = await check_http(Endpoint(check_url)) if check_url else _UNCHECKED
    return judge(log, check, agent=agent, task=task, claimed=claimed, ending=ending)


async def check_http(endpoint: Endpoint) -> CheckResult:
    """Ask the user's check for the end state, and explain the result. A broken check gives "unknown"."""
    try:
        async with aiohttp.ClientSession(headers={CHECK_HEADER: "end state"}) as session:
            reply = await endpoint.request(
                session, accept="application/json, */*", timeout_s=TIMEOUT_S, max_bytes=_MAX_BYTES
            )
    except Unavailable as error:
        return "unknown", f"{endpoint}: {error}"
    if reply.from_elsewhere:
        return "unknown", f"{endpoint} redirects to another page, as to sign in; give the URL that answers"
    answered = f"{endpoint} answered {reply.status}"
    if reply.status == HTTPStatus.MISDIRECTED_REQUEST:
        return "unknown", f"{answered}, as the fault proxy does; give the service's own address"
    if not 200 <= reply.status < 300:
        return "fail" if reply.status in _FAILURE_STATUSES else "unknown", answered
    if not (body := decode_text(reply.body).strip()):
        return "pass", answered
    result, says = _RESULTS[answer_in(body)]
    return result, f"{answered} with a body that {says}"


def judge(
    log: Log, result: CheckResult, *, agent: str, task: str, claimed: AgentClaim, ending: Ending
) -> JudgedRun:
    check, check_detail = result
    calls, episodes = find_reactions(log.calls, log.start.ts)
    # An experiment adds rules as it runs, so the log's first line may not list them all.
    baseline = not (log.start.config.faults or log.never_applied or episodes)
    return JudgedRun(
        run_id=log.start.run_id,
        agent=agent,
        task=task,
        verdict=verdict_of(check, claimed, baseline=baseline, exercised=bool(episodes)),
        claimed=claimed,
        check=check,
        check_detail=check_detail,
        ending=ending,
        baseline=baseline,
        never_applied=tuple(log.never_applied),
        never_fired=log.end.never_fired if log.end else {},
        episodes=episodes,
        calls=calls,
        spread=find_spread(log.calls, episodes),
        duration_s=round(max(0, log.end.ts - log.start.ts), 6) if log.end else None,
    )


def verdict_of(check: EndState, claimed: AgentClaim, *, baseline: bool, exercised: bool) -> AgentVerdict:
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
