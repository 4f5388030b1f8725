"""Prints the results of the `agent` commands: one run's verdict, or rates over many runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from faultstream.agent_bench.judging import wording
from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.rates import EXCLUSIONS, RatesSummary
from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun
from faultstream.cli.terminal import new_table, out, plain, print_line, print_note
from faultstream.errors import counted

_STYLES = {"good": "bold green", "warn": "bold yellow", "bad": "bold red", "quiet": "bold yellow"}
_CHECKS = {"pass": "passed", "fail": "failed", "unknown": "told nothing"}
_CALLS_SHOWN = 200


def print_run(run: JudgedRun) -> None:
    _print_calls(run.calls)
    for episode in run.episodes[:_CALLS_SHOWN]:
        print_line(wording.describe_episode(episode))
    if more := len(run.episodes[_CALLS_SHOWN:]):
        print_line(f"and {more:,} more", "dim")
    for spread in run.spread[:_CALLS_SHOWN]:
        for line in wording.describe_spread(spread):
            print_line(line)
    for rule in run.never_applied:
        print_line(f"Why {rule} never took effect: {wording.why_idle(run, rule)}.", "yellow")
    print_line(f"{wording.claim(run)}.")
    print_line(f"The check {_CHECKS[run.check]}: {run.check_detail}")
    for mistake in run.mistakes:
        print_line(f"  {mistake.tag}: {mistake.detail}")
    print_line(f"Verdict: {run.verdict}", _STYLES[wording.TONES[run.verdict]])
    print_line(f"  {wording.MEANINGS[run.verdict]}")


def print_rates(summary: RatesSummary, runs: Sequence[JudgedRun]) -> None:
    if failures := wording.describe_silent_failures(runs):
        for line in failures:
            print_line(line, "red")
        out.print()
    for agent, rates in summary.agents.items():
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in rates.verdicts.items())
        print_line(f"{agent}, {counted(rates.runs, 'run')}: {verdicts}", "bold")
        for name, rate in rates.by_name.items():
            print_line(f"  {name:<16}{rate}")
        for reason, n in rates.excluded.items():
            print_line(f"  Excluded from the first two, {counted(n, 'run')}: {EXCLUSIONS[reason]}", "dim")
        if idle := rates.verdicts.get("not_exercised"):
            print_line(
                f"  Task success is over runs that include {idle} in which no fault took effect.", "dim"
            )
        out.print()
    print_line("Ranges are 95% Wilson intervals.", "dim")


def print_by_tool(runs: Sequence[JudgedRun]) -> None:
    """Print how one agent fared under each fault on each tool, and then the faults that had no effect."""
    by_pair: dict[tuple[str, str], list[JudgedRun]] = defaultdict(list)
    for run in runs:
        if run.cell:
            by_pair[run.cell.tool, run.cell.fault].append(run)
    table, idle = new_table("tool", "fault", "runs", "recovered", "silent", "other"), []
    table.columns[1].no_wrap = True
    for (tool, fault), tried in by_pair.items():
        if not (outcomes := Counter(_outcome(run) for run in tried if run.episodes)):
            idle.append(f"No effect: {fault} on {tool}: {wording.why_idle(tried[0])}")
            continue
        total, recovered, silent = (
            outcomes.total(),
            outcomes.pop("recovered", 0),
            outcomes.pop("silent_failure", 0),
        )
        others = ", ".join(f"{n} {wording.words(name)}" for name, n in outcomes.items())
        style = "red" if silent else "yellow" if others else ""
        table.add_row(*map(plain, (tool, fault, total, recovered, silent, others)), style=style)
    if table.rows:
        out.print(table)
    for line in idle:
        print_line(line, "dim")
    out.print()


def _outcome(run: JudgedRun) -> str:
    return run.verdict if run.ending == "finished" else run.ending


def conclude(gate: Gate) -> int:
    """Print the reasons for a result that is no pass, and return the exit code."""
    for failure in gate.failures():
        print_note(f"Fail: {failure}", "red")
    for doubt in gate.doubts():
        print_note(f"Not a pass: {doubt}", "yellow")
    return gate.exit_code


def _print_calls(calls: Sequence[JudgedCall]) -> None:
    shown = calls if len(calls) <= _CALLS_SHOWN else [call for call in calls if call.notes][:_CALLS_SHOWN]
    table = new_table("call", "service", "request", "status", "took", "")
    for call in shown:
        who = " -> ".join(filter(None, (call.sender, call.service)))
        cells = (call.call, who, f"{call.method} {call.path}", call.status or "none")
        table.add_row(
            *map(plain, (*cells, f"{call.latency_s:.2f}s", "; ".join(call.notes))),
            style="yellow" if call.fault else "",
        )
    out.print(table if calls else "No call was logged.")
    if len(shown) < len(calls):
        print_line(f"That is {len(shown)} of {len(calls):,} calls; --json has them all.", "dim")
    out.print()
