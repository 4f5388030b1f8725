"""`faultstream inspect`: prints what was understood from an input file, as a table or as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec
from rich.table import Table

from faultstream.cli.reading import reading_options
from faultstream.cli.terminal import out, plain, print_json
from faultstream.durations import format_duration

if TYPE_CHECKING:
    from faultstream.offline.inspect import InspectResult, MetricsSummary
    from faultstream.offline.readers.dataset import ColumnUse, Fault
    from faultstream.producers.load.wrk.report import WrkReport
    from faultstream.streams.role_summary import MetricRole

_Rows = Iterator[tuple[str, str]]

_MAX_LISTED = 50
_MAX_COLUMNS = 12


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with nothing left out.")
@reading_options
def inspect(file: Path, as_json: bool, reading: dict[str, Any]) -> None:
    """Show what was understood from an input file, and what each series was taken for.

    FILE is anything that `replay` takes, a queries or roles file, a faults.csv or calls.csv, Jaeger's
    dependencies as JSON, or the output of wrk2 or wrk.
    """
    from faultstream.offline.inspect import summarize
    from faultstream.offline.readers.options import ReadOptions
    from faultstream.offline.study.archive.as_recordings import all_readers

    readers = all_readers()
    summary = summarize(file, readers, ReadOptions(**reading))
    if as_json:
        print_json(summary)
    else:
        descriptions = {reader.kind: reader.description for reader in readers}
        _print(summary if isinstance(summary, list) else [summary], descriptions)


def _print(items: Sequence[InspectResult], descriptions: Mapping[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for item in items:
        if table.row_count:
            table.add_row()
        for label, text in _rows(item, descriptions):
            table.add_row(label, plain(text))
    out.print(table)


def _rows(item: InspectResult, descriptions: Mapping[str, str]) -> _Rows:
    from faultstream.offline.inspect import CallsSummary, FaultsSummary, MetricsSummary, RolesSummary

    match item:
        case MetricsSummary():
            yield "name", f"{item.name} ({descriptions[item.kind]})"
            yield from _metrics_rows(item)
        case RolesSummary():
            yield item.kind, f"{len(item.roles):,}"
            yield from _role_rows(item.roles)
        case FaultsSummary():
            yield from _fault_rows(item.faults)
        case CallsSummary():
            yield from _listed("calls", [f"{caller} -> {callee}" for caller, callee in item.calls])
        case _:
            yield from _wrk_rows(item)
            return
    for note in item.notes:
        yield "note", note


def _metrics_rows(summary: MetricsSummary) -> _Rows:
    yield "series", f"{summary.series:,}"
    yield "samples", f"{summary.samples:,}"
    yield "start", _utc(summary.start)
    yield "end", f"{_utc(summary.end)}, after {format_duration(summary.end - summary.start)}"
    yield "step", format_duration(summary.step_s)
    if summary.baseline_until is not None:
        yield "baseline", f"until {_utc(summary.baseline_until)}"
    unnamed = 'none; to get suspects, name series like cpu{service="carts"}'
    yield "services", ", ".join(_shortened(summary.services)) or unnamed
    if summary.calls:
        yield "calls", f"{len(summary.calls):,}"
    yield from _fault_rows(summary.faults)
    yield from _column_rows(summary.columns)
    yield from _role_rows(summary.roles)


def _column_rows(columns: Sequence[ColumnUse]) -> _Rows:
    for index, use in enumerate(columns):
        names = ", ".join(_shortened(use.names, _MAX_COLUMNS))
        yield "" if index else "columns", f"{use.taken_for}: {names}" + (f" ({use.why})" if use.why else "")


def _role_rows(roles: Sequence[MetricRole]) -> _Rows:
    from faultstream.streams.role_summary import in_words

    for role, meaning, metrics in in_words(roles):
        yield role, f"{meaning}: {metrics}"


def _fault_rows(faults: Sequence[Fault]) -> _Rows:
    lines = [
        f"{_utc(fault.start)}  {fault.kind}{fault.target and ' on '}{fault.target} "
        f"for {format_duration(fault.end - fault.start)}"
        for fault in faults
    ]
    return _listed("faults", lines)


def _wrk_rows(report: WrkReport) -> _Rows:
    latencies = msgspec.to_builtins(report.latency_ms).items()
    yield "wrk report", report.url or ""
    yield "requests", f"{report.requests:,} in {format_duration(report.duration_s)}"
    yield "rate", f"{report.requests_per_s:,} a second"
    yield "non-2xx", f"{report.non_2xx:,}"
    yield "socket errors", f"{report.socket_errors:,}"
    yield from _listed("latency", [f"{name:<8}{ms:,} ms" for name, ms in latencies if ms is not None])


def _listed(label: str, lines: Sequence[str]) -> _Rows:
    for index, line in enumerate(_shortened(lines) or ["none"]):
        yield "" if index else label, line


def _shortened(items: Sequence[str], most: int = _MAX_LISTED) -> Sequence[str]:
    more = len(items) - most
    return [*items[:most], f"and {more:,} more"] if more > 0 else items


def _utc(time: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=time):%Y-%m-%d %H:%M:%S} UTC"
