"""`faultstream compare`, which prints two finished runs side by side to show whether a fix worked."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import EXIT_CODES, option
from faultstream.cli.terminal import new_table, out, plain, print_line

if TYPE_CHECKING:
    from faultstream.runs.comparison import Comparison

_STYLES = {"better": "green", "worse": "red", "yes": "bold green", "no": "bold red"}


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
# This --out is a file, so it does not read FAULTSTREAM_OUT, which names a folder in other commands.
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML page here.")
@option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def compare(before: Path, after: Path, out: Path | None, as_json: bool) -> int:
    """Set two runs side by side, to show whether a fix worked.

    BEFORE and AFTER are folders of results. The exit code is AFTER's: 0 pass, 1 fail, 3 inconclusive.
    """
    from faultstream.claim import claim_file
    from faultstream.reports.side_by_side import document, write_page
    from faultstream.runs import comparison
    from faultstream.runs.finished import read_run
    from faultstream.runs.own_files import is_page

    compared = comparison.compare(read_run(before), read_run(after))
    if out:
        with claim_file(out, is_page, "--out"):
            write_page(out, compared)
    if as_json:
        click.echo(json.dumps(document(compared), indent=2))
    else:
        _print(compared)
        if out:
            print_line(f"Report: {out}")
    return EXIT_CODES[compared.after.verdict.outcome]


def _print(compared: Comparison) -> None:
    table = new_table("", "before", "after", "change")
    for rows in compared.sections.values():
        for row in rows:
            change = plain("" if row.change == "unknown" else row.change, _STYLES.get(row.change, "dim"))
            table.add_row(*map(plain, (row.name, row.before.text, row.after.text)), change)
        table.add_section()
    out.print(table, "")
    for run in compared.before, compared.after:
        if not run.recording:
            print_line(f"{run.folder} has no recording, so its load's figures are unknown.", "dim")
    if compared.differences:
        print_line("These runs cannot be taken for the same experiment:", "yellow")
    for difference in compared.differences:
        print_line(f"  {difference}")
    print_line(compared.answer, _STYLES.get(compared.fixed, "bold yellow"))
