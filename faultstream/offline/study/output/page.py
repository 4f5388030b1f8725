"""The study's HTML report: one file with no scripts, which asks nothing of the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faultstream.offline.study.output import reference, wording
from faultstream.offline.study.output.charts import Chart, charts
from faultstream.offline.study.output.files import builtin
from faultstream.offline.study.output.headlines import Headline
from faultstream.offline.study.output.tables import DisplayTable, corrected_tables, published_tables
from faultstream.offline.study.records import Damaged, Findings
from faultstream.reports.templating import page_environment
from faultstream.runs.evaluation import CLOCK
from faultstream.runs.wording import count


@dataclass(frozen=True)
class _Answer:
    """One of a component's two answers."""

    folder: str
    charts: Sequence[Chart]
    tables: Sequence[DisplayTable]
    files: Sequence[str]


def render(
    findings: Mapping[int, Findings],
    headlines: Sequence[Headline],
    *,
    damaged: Sequence[Damaged],
    notes: Sequence[str],
    archived: bool,
) -> str:
    environment = page_environment(__package__)
    environment.globals.update(say=wording, study=reference, count=count, clock=CLOCK)
    return environment.get_template("study.html").render(
        answers={component: _answers(component, each) for component, each in findings.items()},
        findings=findings,
        headlines=headlines,
        damaged=damaged,
        notes=notes,
        archived=archived,
    )


def _answers(component: int, findings: Findings) -> list[_Answer]:
    published, corrected = charts(component, Findings(_drawn(findings.published), _drawn(findings.corrected)))
    answers = [
        _Answer("published", published, published_tables(findings), list(findings.published)),
        _Answer("corrected", corrected, corrected_tables(findings), list(findings.corrected)),
    ]
    return [answer for answer in answers if answer.files]


def _drawn(files: Mapping[str, object]) -> dict[str, object]:
    """Return the files with None for every undefined number. Compressed ones are large, and never drawn."""
    return {name: builtin(content) for name, content in files.items() if not name.endswith(".gz")}
