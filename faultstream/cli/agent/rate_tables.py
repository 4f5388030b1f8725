"""Prints the results of `agent report` and `agent bench`: one run's verdict, or rates over many runs."""

from collections.abc import Sequence

from faultstream.agent_bench.judging import wording
from faultstream.agent_bench.judging.rates import EXCLUSIONS, Gate, RatesSummary
from faultstream.agent_bench.judging.records import JudgedCall, JudgedRun
from faultstream.cli.terminal import new_table, out, plain, print_line, print_note
from faultstream.errors import counted

_STYLES = {"good": "bold green", "warn": "bold yellow", "bad": "bold red", "quiet": "bold yellow"}
_CHECKS = {"pass": "passed", "fail": "failed", "unknown": "told nothing"}
_FAILURES_SHOWN = 10
_CALLS_SHOWN = 200
_INCONCLUSIVE = 3


def print_run(run: JudgedRun) -> None:
    _print_calls(run.calls)
    for episode in run.episodes[:_CALLS_SHOWN]:
        print_line(wording.describe_episode(episode))
    if more := len(run.episodes[_CALLS_SHOWN:]):
        print_line(f"and {more:,} more", "dim")
    if run.never_applied:
        print_line(f"Never took effect: {', '.join(run.never_applied)}", "yellow")
    print_line(f"{wording.claim(run)}.")
    print_line(f"The check {_CHECKS[run.check]}: {run.check_detail}")
    for mistake in run.mistakes:
        print_line(f"  {mistake.tag}: {mistake.detail}")
    print_line(f"Verdict: {run.verdict}", _STYLES[wording.TONES[run.verdict]])
    print_line(f"  {wording.MEANINGS[run.verdict]}")


def print_rates(summary: RatesSummary, runs: Sequence[JudgedRun]) -> None:
    _print_silent_failures(runs)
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


def conclude(gate: Gate) -> int:
    """Return the exit code. If the result is inconclusive, first print the reasons."""
    if (code := gate.exit_code) == _INCONCLUSIVE:
        for doubt in gate.doubts():
            print_note(f"Not a pass: {doubt}", "yellow")
    return code


def _print_calls(calls: Sequence[JudgedCall]) -> None:
    shown = calls if len(calls) <= _CALLS_SHOWN else [call for call in calls if call.notes][:_CALLS_SHOWN]
    table = new_table("call", "service", "request", "status", "took", "")
    for call in shown:
        cells = (call.call, call.service, f"{call.method} {call.path}", call.status or "none")
        table.add_row(
            *map(plain, (*cells, f"{call.latency_s:.2f}s", "; ".join(call.notes))),
            style="yellow" if call.fault else "",
        )
    out.print(table if calls else "No call was logged.")
    if len(shown) < len(calls):
        print_line(f"That is {len(shown)} of {len(calls):,} calls; --json has them all.", "dim")
    out.print()


def _print_silent_failures(runs: Sequence[JudgedRun]) -> None:
    silent = [run for run in runs if run.verdict == "silent_failure"]
    for run in silent[:_FAILURES_SHOWN]:
        cell = f"{run.cell.fault}, {run.cell.timing}, {run.cell.persistence}" if run.cell else run.run_id
        tags = ", ".join(dict.fromkeys(mistake.tag for mistake in run.mistakes)) or run.check_detail
        print_line(
            f"Silent failure: {run.agent}, {run.task}, {'no fault' if run.baseline else cell}: {tags}", "red"
        )
    if more := len(silent[_FAILURES_SHOWN:]):
        print_line(f"and {more} more", "red")
    if silent:
        out.print()
