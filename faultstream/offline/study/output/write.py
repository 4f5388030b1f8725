"""Writes everything that `faultstream study` leaves in its output folder."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from faultstream.claim import Claim
from faultstream.offline.study.dataframes import encode, table
from faultstream.offline.study.output import wording
from faultstream.offline.study.output.charts import corrected_charts, published_charts
from faultstream.offline.study.output.headlines import Headline, headlines
from faultstream.offline.study.output.tables import corrected_tables, headline_table, published_tables
from faultstream.offline.study.records import Findings, Problems
from faultstream.reports.page import fill
from faultstream.runs.out_folder import latest_results
from faultstream.runs.own_files import is_ours
from faultstream.writing import replace_file, writing

SUMMARY_VERSION = 1
_STUDY = {"author": "Mateen Ali Anjum", "doi": "10.5281/zenodo.22004603", "licence": "CC BY 4.0"}

ALWAYS_WRITTEN = ("summary.json", "report.html", "headlines.csv", "tables/headlines.tex")
"""Callers check that these files can be written before they start the analysis, which takes minutes."""


def write_study(
    out: Path, findings: Mapping[int, Findings], problems: Problems, *, archived: bool
) -> list[Headline]:
    """Write the findings of any of Components 1 to 5 in a claimed folder, and return their headlines.

    Only the study's archive (`archived`) is compared with the figures that the study published.
    """
    findings, damaged, notes = dict(sorted(findings.items())), problems.damaged, problems.notes
    found = headlines(findings, archived=archived)
    results = dict(_result_files(findings, found))
    summary = {
        "version": SUMMARY_VERSION,
        "archived": archived,
        "study": _STUDY,
        "components": list(findings),
        "headlines": [headline.as_row() for headline in found],
        "notes": list(dict.fromkeys([*notes, *(note for each in findings.values() for note in each.notes)])),
        "damaged_count": len(damaged),
        "damaged": [asdict(file) for file in damaged],
        "files": list(results),
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in results.items()},
    }
    answers = {component: _report_sections(each) for component, each in findings.items()}
    shown = {"findings": findings, "answers": answers, "headlines": found, "damaged": damaged, "notes": notes}
    page = fill("study.html", __package__, say=wording, study=_STUDY, archived=archived, **shown)
    # The summary is written first, since later commands use its file list to tell which files we wrote.
    files = {"summary.json": encode("summary.json", summary), "report.html": page.encode(errors="replace")}
    files |= results
    claim = Claim(out, is_ours)
    claim.require(files)
    claim.set_aside(latest_results(claim))
    for name, content in files.items():
        with writing(out / name):
            replace_file(out / name, content)
    return found


def _result_files(findings: Mapping[int, Findings], found: Sequence[Headline]) -> Iterator[tuple[str, bytes]]:
    tables = [headline_table(found)] if found else []
    for each in findings.values():
        yield from ((path, encode(path, content)) for path, content in each.files.items())
        tables += published_tables(each) + corrected_tables(each)
    yield from ((f"tables/{each.name}.tex", each.latex().encode(errors="replace")) for each in tables)
    yield "headlines.csv", encode("headlines.csv", table(headline.as_row() for headline in found))


def _report_sections(findings: Findings) -> list[dict[str, object]]:
    """Return what the page shows of a component, as published and as corrected."""
    answers: list[dict[str, object]] = []
    for folder, files, tables, charts in (
        ("published", findings.published, published_tables(findings), published_charts(findings)),
        ("corrected", findings.corrected, corrected_tables(findings), corrected_charts(findings)),
    ):
        if files:
            drawn = [chart for chart in charts if chart.svg]
            answers.append({"folder": folder, "files": files, "tables": tables, "charts": drawn})
    return answers
