"""Prints the results of `run`, `watch` and `replay`: verdicts, and tables of runs and of detectors."""

from collections.abc import Mapping, Sequence

from faultstream.cli.live_view import SEVERITY_STYLES
from faultstream.cli.terminal import new_table, out, plain, print_line
from faultstream.detectors.registry import CLOCK
from faultstream.errors import counted
from faultstream.events import Alert, Evidence, FaultVerdict, Paging, Verdict
from faultstream.reports import alerts, measures
from faultstream.reports import paging as paging_words
from faultstream.reports.answers import brief
from faultstream.runs import wording
from faultstream.runs.checks import Checked, by_check
from faultstream.runs.evaluation import Summary, summarise
from faultstream.runs.results import RunResult
from faultstream.streams.stages.verdict import name_of

_OUTCOME_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_PAGING_STYLES = {"paged": "green", "nobody": "red", "unknown": "yellow"}
_ALERTS_SHOWN = 5
_DEPLOYS_SHOWN = 3
_FAULTS_SHOWN = 10


def print_summary(summary: Summary) -> None:
    results = [run.result for run in summary.runs]
    if len(results) == 1:
        _print_findings(results[0])
    for number, rows in enumerate(measures.tables(summary.totals, results)):
        if number:
            out.print()
        _print_measures(rows)
    if CLOCK in summary.totals and summary.totals[CLOCK].auc is not None:
        out.print()
        out.print(wording.CLOCK_NOTE, style="dim")
    _print_pagings(results)
    if summary.inconclusive:
        out.print()
        out.print("Inconclusive:", style=_OUTCOME_STYLES["inconclusive"])
    for result in summary.inconclusive:
        print_line(f"  {result.name}: {'; '.join(result.verdict.reasons)}")


def print_verdict(verdict: Verdict, pagings: Mapping[str, Paging] | None = None) -> None:
    out.print(f"Verdict: {verdict.outcome}", style=_OUTCOME_STYLES[verdict.outcome])
    for reason in wording.further_reasons(verdict):
        print_line(f"  {reason}")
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


def print_alerts(result: RunResult) -> None:
    """Print how many impacts and changes the first detector raised, the latest few, and deploys."""
    print_line(alerts.overview(result), "bold")
    shown = alerts.latest(result.primary_alerts, _ALERTS_SHOWN)
    for alert in shown:
        _print_alert(alert)
    if unshown := len(result.primary_alerts) - len(shown):
        print_line(f"  and {unshown:,} more, in alerts.jsonl", "dim")
    for deploy in result.deploys[-_DEPLOYS_SHOWN:]:
        print_line(f"Marked: {wording.deploy_name(deploy)} on {wording.moment(deploy.time, wording.DATED)}")


def print_watch(result: RunResult) -> None:
    """Print a watch's alerts, and then its verdict, which is about the faults that it was told of."""
    print_alerts(result)
    print_verdict(result.verdict, result.pagings)
    if not result.verdict.faults and alerts.of_severity(result.primary_alerts, "impact"):
        print_line(
            "To record a fault, use `faultstream mark`, or add a faults.csv to the folder and replay it."
        )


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
    _print_not_recovered(results)
    _print_pagings(results)
    print_line(wording.outcome_counts([result.verdict for result in results]), "bold")


def _print_measures(rows: measures.Rows) -> None:
    table = new_table("detector")
    for column in next(iter(rows.values())):
        table.add_column(column.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for detector, cells in rows.items():
        table.add_row(plain(detector), *cells.values(), style="dim" if detector == CLOCK else "")
    out.print(table)


def _print_findings(result: RunResult) -> None:
    """Print what a lone recording showed: its latest faults, or its alerts if it has none."""
    faults = result.verdict.faults
    for fault in faults[-_FAULTS_SHOWN:]:
        _print_fault(fault)
    if earlier := faults[:-_FAULTS_SHOWN]:
        print_line(f"and {counted(len(earlier), 'earlier fault')}, in verdict.json", "dim")
    if not faults:
        print_alerts(result)
    out.print()


def _print_fault(fault: FaultVerdict) -> None:
    print_line(wording.fault_sentence(fault), "bold")
    for line in filter(None, (fault.detail, wording.blame(fault) if fault.windows else "")):
        print_line(f"  {line}")
    _print_evidence(wording.main_evidence(fault))
    if finding := wording.recovery_finding(fault):
        print_line(f"  {finding}", "red" if fault.recovered is False else "")
        _print_evidence(fault.not_recovered)
    if fault.lingering:
        print_line(f"  {wording.LINGERING}")
        _print_evidence(fault.lingering)


def _print_alert(alert: Alert) -> None:
    heading = f"{alerts.LABELS[alert.severity]}  {wording.moment(alert.opened, wording.DATED)}"
    print_line(f"  {heading}  {alerts.ending(alert)}; {alerts.blame(alert)}", SEVERITY_STYLES[alert.severity])
    _print_evidence(wording.main_evidence(alert))


def _print_evidence(evidence: Sequence[Evidence]) -> None:
    for each in evidence:
        print_line(f"    {each.series}  {wording.movement(each)}", "dim")


def _print_not_recovered(results: Sequence[RunResult]) -> None:
    for result in results:
        for fault in result.verdict.faults:
            if fault.recovered is False:
                print_line(f"{result.name}, {name_of(fault)}: {wording.recovery_with_series(fault)}", "red")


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
    series = f"  {check.decisive.series}" if check.outcome == "fail" and check.decisive.series else ""
    print_line(f"  {wording.SIGNS[check.outcome]} {check.name}{series}", style)
    for result in check.results:
        if result.outcome != "pass":
            print_line(f"      {wording.during(result.during)}: {result.detail}")
