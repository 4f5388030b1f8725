"""Prints the results of `faultstream study`: headlines, notes, the corrected detectors and damaged files."""

from collections.abc import Sequence
from itertools import groupby

from faultstream.cli.terminal import new_table, out, plain, print_line
from faultstream.detectors.registry import CLOCK
from faultstream.durations import format_duration
from faultstream.errors import counted
from faultstream.offline.study.analysis import StudyResult
from faultstream.offline.study.dataframes import Row, rows_of
from faultstream.offline.study.output import wording
from faultstream.offline.study.output.headlines import Headline
from faultstream.offline.study.records import Damaged, Findings
from faultstream.runs.wording import CLOCK_NOTE, UNDEFINED

_AGREEMENT_STYLES = {"agrees": "green", "differs": "red", "not computed": "dim"}
_DAMAGED_SHOWN = 20


def print_study(result: StudyResult) -> None:
    if result.figures:
        _print_headlines(result.figures)
    else:
        print_line("These runs give no headline figures.")
    for note in result.notes:
        print_line(note, "yellow")
    for each in result.findings.values():
        if not each.files:  # A component that wrote no files has notes that say which input it lacks.
            for note in each.notes:
                print_line(note, "dim")
    if detectors := rows_of(result.findings.get(5, Findings()).corrected_table("component5_detectors.csv")):
        out.print()
        _print_detectors(detectors)
    if result.damaged:
        out.print()
        _print_damaged(result.damaged)


def _print_headlines(headlines: Sequence[Headline]) -> None:
    compared = any(headline.published for headline in headlines)
    table = new_table("figure")
    for column in ("ours", "published") if compared else ("value",):
        table.add_column(column, justify="right", overflow="fold")
    if compared:
        table.add_column(no_wrap=True)
    for component, group in groupby(headlines, lambda headline: headline.component):
        members = list(group)
        title = plain(f"{component}. {wording.COMPONENTS[component]}", "bold")
        if all(headline.agreement == "not computed" for headline in members):
            table.add_row(title, "", "", plain("not computed", "dim"))
            continue
        table.add_row(title)
        for headline in members:
            cells = [plain(f"  {headline.name}"), plain(wording.ours(headline))]
            if agreement := headline.agreement:
                cells += plain(wording.published(headline)), plain(agreement, _AGREEMENT_STYLES[agreement])
            table.add_row(*cells)
    out.print(table)
    if compared:
        out.print()
        print_line(f"{wording.tally(headlines)}.", "bold")


def _print_detectors(detectors: Sequence[Row]) -> None:
    print_line("Impact detection, corrected: no look-ahead, and no training rows scored", "bold")
    table = new_table("detector")
    for column in ("median\nAUC", "detected", "median\ndelay", "false\nalerts", "quiet runs\nalerted"):
        table.add_column(column, justify="right", no_wrap=True)
    for row in detectors:
        table.add_row(
            plain(row["detector"]),
            UNDEFINED if row["median_auc"] is None else f"{row['median_auc']:.3f}",
            f"{row['detected']}/{row['faults']}" if row["faults"] else UNDEFINED,
            UNDEFINED if row["median_delay_s"] is None else format_duration(row["median_delay_s"]),
            wording.figure(row["false_alerts"]),
            f"{row['quiet_runs_with_alert']}/{row['quiet_runs']}" if row["quiet_runs"] else UNDEFINED,
            style="dim" if row["detector"] == CLOCK else "",
        )
    out.print(table)
    out.print()
    out.print(wording.DETECTION_NOTE, style="dim")
    if any(row["detector"] == CLOCK for row in detectors):
        out.print(CLOCK_NOTE, style="dim")


def _print_damaged(damaged: Sequence[Damaged]) -> None:
    print_line(f"{counted(len(damaged), 'damaged file')} passed over:", "yellow")
    for file in damaged[:_DAMAGED_SHOWN]:
        print_line(f"  {file.path}: {file.reason}")
    if rest := damaged[_DAMAGED_SHOWN:]:
        print_line(f"  and {len(rest):,} more, in summary.json")
