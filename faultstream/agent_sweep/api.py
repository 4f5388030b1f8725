"""The Python API of a sweep, which the command and the pytest fixture call."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from faultstream.agent.engine import running_loop
from faultstream.agent.log import read_log
from faultstream.agent_bench.judging.answers import claim_in_answer, final_output, had_error
from faultstream.agent_bench.judging.judge import CheckResult, judge
from faultstream.agent_bench.judging.records import JudgedRun
from faultstream.agent_sweep.agents import AgentFunction, FunctionAgent, SweptAgent
from faultstream.agent_sweep.attempt import ClaimReader, Contestant
from faultstream.agent_sweep.calling import Caller
from faultstream.agent_sweep.result import SweepResult
from faultstream.agent_sweep.runner import OnProgress, Sweep
from faultstream.agent_sweep.settings import settings_from
from faultstream.agent_sweep.tasks import Task, listed
from faultstream.errors import InputError


def sweep(agent: AgentFunction | SweptAgent, tasks: Task | Iterable[Task], **options: Any) -> SweepResult:
    """Run `agent(prompt, faults)` on each task without faults, and then with each fault on each of its tools.

    The options are `name`, `out`, `resume`, `claim`, `on_progress` and the fields of `settings.Settings`.
    """
    if running_loop():
        raise InputError("sweep: was called on a running event loop; write `await sweep_async(...)`")
    with Caller() as caller:
        return _sweep(caller, agent, tasks, **options)


async def sweep_async(
    agent: AgentFunction | SweptAgent, tasks: Task | Iterable[Task], **options: Any
) -> SweepResult:
    """As `sweep`, for a notebook or an async test. Only a sync agent runs on another thread."""
    caller = Caller(asyncio.get_running_loop())
    work = asyncio.ensure_future(asyncio.to_thread(_sweep, caller, agent, tasks, **options))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.to_thread(caller.abandon)
        await asyncio.gather(work, return_exceptions=True)
        raise


def judge_run(log: str | os.PathLike[str], *, answer: object, done: bool) -> JudgedRun:
    """Judge one run under rules of your own, from its closed log, its answer and whether the job is done."""
    check: CheckResult = ("pass" if done else "fail", f"`done` was {done}")
    calls = read_log(Path(log))
    claimed = claim_in_answer(final_output(answer), done=done, met_error=had_error(calls))
    return judge(calls, check, agent="agent", task="task", claimed=claimed, ending="finished")


def _sweep(
    caller: Caller,
    agent: AgentFunction | SweptAgent,
    tasks: Task | Iterable[Task],
    *,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    claim: ClaimReader | None = None,
    on_progress: OnProgress = lambda stage, done, total: None,
    **settings: Any,
) -> SweepResult:
    if resume and out is None:
        raise InputError("--resume: needs the --out of the sweep to go on with")
    swept = agent if isinstance(agent, SweptAgent) else FunctionAgent(agent)
    contestant = Contestant(swept, name or swept.name, claim)
    planned = Sweep(contestant, listed(tasks, swept.secrets), settings_from(settings, "sweep"), on_progress)
    return planned.run(None if out is None else Path(out), caller, resume=resume)
