"""Everything that `faultstream study` leaves in its output folder."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from faultstream.claim import Claim
from faultstream.offline.study.output import reference
from faultstream.offline.study.output.files import Row, encode
from faultstream.offline.study.output.headlines import Headline, headlines
from faultstream.offline.study.output.latex import latex
from faultstream.offline.study.output.page import render
from faultstream.offline.study.output.tables import corrected_tables, headline_table, published_tables
from faultstream.offline.study.records import Damaged, Findings
from faultstream.runs.out_folder import latest_results
from faultstream.runs.own_files import is_ours
from faultstream.writing import replace_file, writing

SUMMARY_VERSION = 1

ALWAYS_WRITTEN = ("summary.json", "report.html", "headlines.csv", "tables/headlines.tex")
"""Look for a file that is in their way before the analysis, which takes minutes."""


def write_study(
    out: Path,
    findings: Mapping[int, Findings],
    *,
    damaged: Sequence[Damaged],
    notes: Sequence[str],
    archived: bool,
) -> list[Headline]:
    """Write the findings of any of Components 1 to 5 in a claimed folder, and return their headlines.

    Only the study's archive (`archived`) is compared with the figures that the study published.
    """
    findings = dict(sorted(findings.items()))
    found = headlines(findings, archived=archived)
    results = dict(_results(findings, found))
    summary = {
        "version": SUMMARY_VERSION,
        "archived": archived,
        "study": {"author": reference.AUTHOR, "doi": reference.DOI, "licence": reference.LICENCE},
        "components": list(findings),
        "headlines": [headline_row(headline) for headline in found],
        "notes": list(dict.fromkeys([*notes, *(note for each in findings.values() for note in each.notes)])),
        "damaged_count": len(damaged),
        "damaged": [asdict(file) for file in damaged],
        "files": list(results),
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in results.items()},
    }
    page = render(findings, found, damaged=damaged, notes=notes, archived=archived)
    # The summary comes first, since the other files are known as ours by its list.
    files = {"summary.json": encode("summary.json", summary), "report.html": page.encode(errors="replace")}
    files |= results
    claim = Claim(out, is_ours)
    claim.require(files)
    claim.set_aside(latest_results(claim))
    for name, content in files.items():
        with writing(out / name):
            replace_file(out / name, content)
    return found


def _results(findings: Mapping[int, Findings], found: Sequence[Headline]) -> Iterator[tuple[str, bytes]]:
    tables = [headline_table(found)] if found else []
    for each in findings.values():
        for folder, files in (("published", each.published), ("corrected", each.corrected)):
            for name, content in files.items():
                yield f"{folder}/{name}", encode(name, content)
        tables += published_tables(each) + corrected_tables(each)
    for table in tables:
        yield f"tables/{table.name}.tex", latex(table).encode(errors="replace")
    yield "headlines.csv", encode("headlines.csv", [headline_row(headline) for headline in found])


def headline_row(headline: Headline) -> Row:
    row = {"component": headline.component, "figure": headline.name, "ours": headline.ours}
    if published := headline.published:
        row |= {
            "published": published.value,
            "tolerance": published.tolerance,
            "agreement": headline.agreement,
        }
    return row
