"""A campaign's injections, curve and weaknesses, printed."""

import shlex

from rich.text import Text

from faultstream.campaigns import reproduction
from faultstream.campaigns.folder import CampaignFolder
from faultstream.campaigns.report import CampaignReport, InjectionRow
from faultstream.cli.tables import new_table, print_line
from faultstream.cli.terminal import err, out, plain

_BAR_WIDTH = 16


def print_latest(report: CampaignReport) -> None:
    injection = report.injections[-1]
    outcome = injection.outcome
    place = f"Injection {outcome.number} of {report.heading.budget}, {outcome.candidate.description}: "
    err.print(Text.assemble(plain(place, "bold"), _signals(injection)), soft_wrap=True)


def print_report(report: CampaignReport, folder: CampaignFolder) -> None:
    print_line(report.headline, "bold")
    if not report.injections:
        return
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
    for injection in report.injections:
        outcome = injection.outcome
        if injection.new:
            out.print()
        for weakness in injection.new:
            name = plain(f"{weakness.signal}, from a fault in {weakness.service}", "bold")
            detail = plain(f"  {outcome.evidence.get(weakness.signal, '')}", "dim")
            out.print(Text.assemble(name, detail), soft_wrap=True)
        if injection.new:
            path = folder.run(outcome.number) / reproduction.FILE
            print_line(f"  To reproduce: faultstream run {shlex.quote(str(path))}")
    out.print()


def _signals(injection: InjectionRow) -> Text:
    words = [
        plain(f"{weakness.signal}*", "red") if weakness in injection.new else plain(weakness.signal)
        for weakness in injection.outcome.weaknesses
    ]
    return Text(", ").join(words) if words else plain(injection.in_place_of_signals, "dim")
