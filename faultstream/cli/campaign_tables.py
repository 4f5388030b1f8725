"""Prints a campaign's plan, progress and results."""

import shlex

from rich.text import Text

from faultstream.campaigns.folder import EXPERIMENT, Candidate
from faultstream.campaigns.report import CampaignReport, InjectionRow
from faultstream.campaigns.space import Space
from faultstream.cli.terminal import err, new_table, out, plain, print_line, print_note, print_report_path
from faultstream.durations import format_duration
from faultstream.errors import counted

_BAR_WIDTH = 16


def print_plan(space: Space, chosen: list[Candidate]) -> None:
    for candidate in chosen:  # When the output is piped, only the ids are printed.
        print_line(candidate.id + f"  {candidate.description}" * out.is_terminal)
    duration = format_duration(sum(space.plan([candidate]).duration_s for candidate in chosen))
    err.print(f"{len(chosen)} of {counted(len(space.candidates), 'candidate')}, about {duration}")


def print_latest(report: CampaignReport) -> None:
    injection = report.injections[-1]
    outcome = injection.outcome
    heading = f"Injection {outcome.number} of {report.manifest.budget}, {outcome.candidate.description}: "
    err.print(Text.assemble(plain(heading, "bold"), _signals(injection)), soft_wrap=True)


def print_report(report: CampaignReport) -> None:
    print_line(report.headline, "bold")
    if report.injections:
        _print_injections(report)
    print_report_path(report.folder.path)
    if report.halted:
        print_note(f"The campaign is not finished: {report.halted}", "yellow")
        print_note(f"To resume, repeat the command with --out {report.folder.path}")


def _print_injections(report: CampaignReport) -> None:
    table = new_table("#", "id", "fault", "signals (* new)", "weaknesses so far")
    scale = min(1.0, _BAR_WIDTH / (len(report.weaknesses) or 1))
    for injection in report.injections:
        candidate = injection.outcome.candidate
        table.add_row(
            str(injection.outcome.number),
            plain(candidate.id),
            plain(candidate.description),
            _signals(injection),
            plain(f"{injection.known:>2} {'#' * round(injection.known * scale)}", "cyan"),
        )
    out.print(table)
    print_line(f"Area under the discovery curve: {report.area:g}")
    for remark in report.remarks:
        print_line(remark, "yellow")
    for injection in (each for each in report.injections if each.new):
        out.print()
        for weakness in injection.new:
            name = plain(f"{weakness.signal}, from a fault in {weakness.service}", "bold")
            detail = plain(f"  {injection.outcome.evidence.get(weakness.signal, '')}", "dim")
            out.print(Text.assemble(name, detail), soft_wrap=True)
        path = report.folder.run(injection.outcome.number) / EXPERIMENT
        print_line(f"  To reproduce: faultstream run {shlex.quote(str(path))}")
    out.print()


def _signals(injection: InjectionRow) -> Text:
    words = [
        plain(f"{weakness.signal}*", "red") if weakness in injection.new else plain(weakness.signal)
        for weakness in injection.outcome.weaknesses
    ]
    return Text(", ").join(words) if words else plain(injection.no_signals_text, "dim")
