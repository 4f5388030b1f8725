"""Prints the results of `run`, `watch` and `replay`: verdicts, and tables of runs and of detectors."""

from collections.abc import Mapping, Sequence

from faultstream.cli.terminal import new_table, out, plain, print_line
from faultstream.events import FaultVerdict, Paging, Verdict
from faultstream.reports import paging as paging_words
from faultstream.reports.answers import brief
from faultstream.runs import wording
from faultstream.runs.checks import Checked, by_check
from faultstream.runs.evaluation import CLOCK, Summary, summarise
from faultstream.runs.results import RunResult
from faultstream.streams.stages.verdict import name_of

_OUTCOME_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_PAGING_STYLES = {"paged": "green", "nobody": "red", "unknown": "yellow"}
_SERIES_SHOWN = 3
_MIN_EVIDENCE_SHARE = 0.02  # A series below this share of the strongest barely moved, so is not shown.


def print_summary(summary: Summary) -> None:
    table = new_table("detector")
    for measure in wording.MEASURES:
        table.add_column(measure.replace(" ", "\n"), justify="right", no_wrap=True)
    for detector, evaluation in summary.totals.items():
        table.add_row(
            plain(detector), *wording.measures(evaluation), style="dim" if detector == CLOCK else ""
        )
    out.print(table)
    if CLOCK in summary.totals and summary.totals[CLOCK].auc is not None:
        out.print()
        out.print(wording.CLOCK_NOTE, style="dim")
    _print_pagings([run.result for run in summary.runs])
    if summary.inconclusive:
        out.print()
        out.print("Inconclusive:", style=_OUTCOME_STYLES["inconclusive"])
    for result in summary.inconclusive:
        print_line(f"  {result.name}: {'; '.join(result.verdict.reasons)}")


def print_verdict(verdict: Verdict, pagings: Mapping[str, Paging] | None = None) -> None:
    out.print(f"Verdict: {verdict.outcome}", style=_OUTCOME_STYLES[verdict.outcome])
    for reason in wording.further_reasons(verdict):
        print_line(f"  {reason}")
    if not verdict.faults:
        print_line("No fault was recorded.")
    for fault in verdict.faults:
        _print_fault(fault)
        if pagings and fault.fault in pagings:
            _print_paging(pagings[fault.fault])
    if verdict.checks:
        print_line("Checks:", "bold")
    for check in by_check(verdict):
        _print_check(check)
    for incident in verdict.baseline_incidents:
        print_line(wording.incident(incident), "yellow")
    for gap in verdict.gaps:
        print_line(f"Gap: {wording.gap_sentence(gap)}", "yellow")


def print_outcomes(results: Sequence[RunResult]) -> None:
    """Print a table with one row for each run."""
    summary = summarise(results)
    if not summary.runs:
        return
    # A label that every run shares, or that their names spell out, would only take up room.
    labels = [
        label
        for label in dict.fromkeys(label for result in results for label in result.started.labels)
        if label not in summary.shared_labels
        and not all(result.started.labels.get(label, "") in result.name for result in results)
    ]
    table = new_table("run", *labels, "outcome", *brief(summary.runs[0]))
    for run in summary.runs:
        result = run.result
        table.add_row(
            plain(result.name),
            *(plain(result.started.labels.get(label, wording.UNDEFINED)) for label in labels),
            plain(result.verdict.outcome, _OUTCOME_STYLES[result.verdict.outcome]),
            *(plain(answer.text) for answer in brief(run).values()),
        )
    out.print(table)
    _print_pagings(results)
    print_line(wording.outcome_counts([result.verdict for result in results]), "bold")


def _print_fault(fault: FaultVerdict) -> None:
    print_line(wording.fault_sentence(fault), "bold")
    for line in filter(None, (fault.detail, wording.blame_and_recovery(fault))):
        print_line(f"  {line}")
    least = _MIN_EVIDENCE_SHARE * max((each.strength for each in fault.evidence), default=0)
    for evidence in [each for each in fault.evidence if each.strength >= least][:_SERIES_SHOWN]:
        print_line(f"  {evidence.series}  {wording.movement(evidence)}", "dim")


def _print_pagings(results: Sequence[RunResult]) -> None:
    """Print, for each fault of several runs, whether the user's own alerting rules paged anyone."""
    if any(result.pagings for result in results):
        out.print()
        print_line("Your alerts:", "bold")
    for result in results:
        for fault in result.verdict.faults:
            if paging := result.pagings.get(fault.fault):
                rules = f" ({', '.join(page.rule for page in paging.pages)})" if paging.pages else ""
                line = f"  {result.name}, {name_of(fault)}: {paging_words.headline(paging)}{rules}"
                print_line(line, _PAGING_STYLES[paging.outcome])


def _print_paging(paging: Paging) -> None:
    print_line(f"  Your alerts: {paging_words.headline(paging)}", _PAGING_STYLES[paging.outcome])
    for page in paging.pages:
        print_line(f"    {paging_words.alert(page)} {paging_words.timing(page)}")
    for remark in paging_words.remarks(paging):
        print_line(f"    {remark}")


def _print_check(check: Checked) -> None:
    style = _OUTCOME_STYLES[check.outcome].removeprefix("bold ")
    culprit = f"  {check.decisive.series}" if check.outcome == "fail" and check.decisive.series else ""
    print_line(f"  {wording.SIGNS[check.outcome]} {check.name}{culprit}", style)
    for result in check.results:
        if result.outcome != "pass":
            print_line(f"      {wording.during(result.during)}: {result.detail}")
