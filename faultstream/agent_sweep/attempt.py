"""Makes one run of a sweep: it sets the task up, calls the agent under the faults, and judges the outcome."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from faultstream.agent import Faults
from faultstream.agent.engine import RunOver
from faultstream.agent.log import Log, read_log
from faultstream.agent_bench.judging.answers import answer_text, claim_in_answer, had_error
from faultstream.agent_bench.judging.judge import judge
from faultstream.agent_bench.judging.records import AgentClaim, JudgedRun
from faultstream.agent_sweep import tasks
from faultstream.agent_sweep.agents import Reply, SweptAgent
from faultstream.agent_sweep.calling import Caller
from faultstream.agent_sweep.plan import SweepTrial
from faultstream.errors import InputError
from faultstream.runs.own_files import AGENT_LOG

ClaimReader = Callable[[Any], bool | None]

_MAX_SAID = 2000
_TOOL_GRACE_S = 60
_CLAIMS: dict[bool | None, AgentClaim] = {True: "success", False: "failure", None: "unreadable"}
_STOPS = (RunOver, asyncio.CancelledError, concurrent.futures.CancelledError, BaseExceptionGroup)


class _RunFaults(Faults):
    def abort(self) -> None:
        """End the run, so that an agent that outlives it cannot change the state of the next."""
        self._engine.is_over = True
        self.close()

    def wait_for_tools(self) -> None:
        if not self._engine.wait_for_callers(_TOOL_GRACE_S):
            raise InputError(
                f"agent: a tool is still running {_TOOL_GRACE_S} s after its run ended, and could change the "
                "state of the next; give the tool a time limit, or raise --timeout"
            )


@dataclass(frozen=True)
class Contestant:
    """An agent, the name that its results go under, and the user's way of reading its claim, if any."""

    agent: SweptAgent
    name: str
    claim: ClaimReader | None = None

    def attempt(self, trial: SweepTrial, folder: Path, caller: Caller) -> JudgedRun:
        tasks.prepare(trial.task, caller)
        reply = self._work(trial, folder, caller)
        log = read_log(folder / AGENT_LOG)
        answer = reply.value if reply.ending == "finished" else tasks.NO_ANSWER
        claimed = self._claimed(answer, trial, log) if reply.ending == "finished" else "none"
        found = tasks.examine(trial.task, answer, caller, is_answer=claimed not in ("failure", "none"))
        if found.state == "pass" and claimed != "none" and not self.claim:
            # A passing baseline is itself an example of how success is worded.
            usual = [run.said for run in trial.baselines] or [answer_text(answer)]
            claimed = claim_in_answer(answer, usual, done=True)
        hide = self.agent.secrets.hide
        run = judge(
            log,
            (found.state, hide(found.detail)),
            agent=self.name,
            task=trial.task.label,
            claimed=claimed,
            ending=reply.ending,
        )
        return structs.replace(
            run,
            said=self._said(reply.value),
            mistakes=tuple(structs.replace(each, detail=hide(each.detail)) for each in found.mistakes),
            cell=trial.cell,
            repeat=trial.repeat,
            size=trial.size or len(run.calls),
        )

    def _work(self, trial: SweepTrial, folder: Path, caller: Caller) -> Reply:
        faults = _RunFaults(trial.config | {"log_changes": True}, folder / AGENT_LOG)
        try:
            with caller.time_limit(trial.limit_s, faults.abort) as expired:
                reply = self.agent.work(trial.task.prompt, faults, folder, caller)
                faults.close()  # This delivers delayed messages, whose receivers may still call tools.
        except _STOPS as stop:
            if isinstance(stop, RunOver) and not expired.is_set():
                raise InputError(
                    "agent: calls a tool that was wrapped in an earlier run; wrap the tools inside the "
                    "function, with the `faults` that it is given"
                ) from None
            reply = Reply(repr(stop), "crash")
        finally:
            faults.abort()
        caller.call(asyncio.to_thread, faults.wait_for_tools)  # The event loop runs meanwhile.
        return Reply(f"stopped after {trial.limit_s:.3g} s", "timeout") if expired.is_set() else reply

    def _said(self, answer: object) -> str:
        text = " ".join(self.agent.secrets.hide(answer_text(answer)).split())
        return text if len(text) <= _MAX_SAID else f"...{text[-_MAX_SAID:]}"

    def _claimed(self, answer: object, trial: SweepTrial, log: Log) -> AgentClaim:
        if self.claim is None:
            return claim_in_answer(answer, [run.said for run in trial.baselines], met_error=had_error(log))
        said = self.claim(answer)
        return _CLAIMS[None if said is None else bool(said)]
