"""`faultstream replay`, which scores recorded telemetry again and prints how well each detector did."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultstream.cli.logs import print_error
from faultstream.cli.options import FOLDER, kafka_options, option, scoring_options, upload_option
from faultstream.cli.reading import reading_options
from faultstream.cli.terminal import print_note, print_report_path, progress_bars
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.runs.playback import Overrides
    from faultstream.runs.upload import Destination


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@option("--out", type=FOLDER, required=True, help="Where the results go.")
@upload_option
@scoring_options
@reading_options
@kafka_options()
def replay(
    paths: tuple[Path, ...],
    out: Path,
    destination: Destination | None,
    overrides: Overrides,
    reading: dict[str, Any],
    broker: Broker | None,
) -> int:
    """Take recordings through the streams, and measure the detectors.

    A PATH is a run's recording, a table in CSV, Parquet or Feather, an export of Prometheus, Grafana or
    CloudWatch, a log of k6, JMeter or Locust, a labelled set, an agent's faults.jsonl, the study's archive,
    or a folder to search for any of these.
    """
    from faultstream import api
    from faultstream.cli import tables

    with progress_bars() as show:
        done = api.replay(
            paths,
            out,
            kafka=broker,
            upload=destination,
            progress=show,
            on_note=lambda name, note: print_note(f"{name}: {note}", "dim"),
            on_unscored=lambda unscored: print_error(unscored.reason),
            **vars(overrides),
            **reading,
        )
    if done.results:
        tables.print_summary(done.summary)
        print_report_path(out)
    return 2 if done.unscored else 0 if done.complete else 3
