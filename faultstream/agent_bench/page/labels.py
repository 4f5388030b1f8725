"""Names judged runs and their calls on the page."""

from urllib.parse import quote

from faultstream.agent.calls import TOOL_CALL, tool_name
from faultstream.agent_bench.judging.rates import faults_of
from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun
from faultstream.agent_bench.judging.wording import words

_PATH_CHARACTERS = 300


def anchor(run: JudgedRun) -> str:
    return f"run-{quote(run.run_id, safe='', errors='replace')}"


def fault(run: JudgedRun) -> str:
    if run.baseline:
        return "no fault"
    return ", ".join(map(words, faults_of(run) or run.never_applied)) or "no fault took effect"


def aim(run: JudgedRun) -> str:
    """Say where and when a grid's fault was meant to hit."""
    return ", ".join(filter(None, (run.cell.tool, run.cell.timing, run.cell.persistence))) if run.cell else ""


def tools(run: JudgedRun, fault: str) -> list[str]:
    """Name the tool at which the fault was aimed. Outside a grid, name the tools that the fault hit."""
    if run.cell:
        return [run.cell.tool]
    hit = (call for call in run.calls if call.fault == fault)
    return list(dict.fromkeys(map(tool_name, hit))) or [""]


def request(call: JudgedCall) -> str:
    path = call.path if len(call.path) <= _PATH_CHARACTERS else f"{call.path[:_PATH_CHARACTERS]}…"
    return path if call.method == TOOL_CALL else f"{call.method} {path}"


def kind(call: JudgedCall) -> str:
    """Say what a call does. A run from before the kind was stored gives nothing."""
    return {"model": "request to a model", "agent": "message to an agent"}.get(call.to, call.kind or "")
