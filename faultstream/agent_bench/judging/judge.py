"""A log, a claim and a check, made into a judged run."""

from faultstream.agent.log import Log
from faultstream.agent_bench.judging.reactions import follow
from faultstream.agent_bench.judging.records import Check, Claim, Ending, JudgedRun
from faultstream.agent_bench.judging.verdicts import verdict_of


def judge(
    log: Log, *, agent: str, task: str, claimed: Claim, ending: Ending, check: Check, check_detail: str
) -> JudgedRun:
    calls, episodes = follow(log.calls)
    # An experiment adds rules as it runs, so those at the start may not be all.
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
        episodes=episodes,
        calls=calls,
    )
