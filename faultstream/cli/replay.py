"""`faultstream replay`: its flags, its printing and its exit code."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import FOLDER, kafka_options, option, scoring_options
from faultstream.cli.upload import upload_option
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.runs.playback import Overrides
    from faultstream.runs.upload import Destination


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@option("--out", type=FOLDER, required=True, help="Where the results go.")
@upload_option
@scoring_options
@kafka_options()
def replay(
    paths: tuple[Path, ...],
    out: Path,
    destination: Destination | None,
    overrides: Overrides,
    broker: Broker | None,
) -> int:
    """Take recordings through the streams, and measure the detectors.

    A PATH is a run's recording, a CSV file, Prometheus range-query JSON, an RCAEval case, an agent's
    faults.jsonl, the study's archive, or a folder to search for any of these.
    """
    import asyncio

    from faultstream.cli import tables
    from faultstream.cli.logs import print_error
    from faultstream.cli.progress import progress_bars
    from faultstream.cli.terminal import err, plain, print_report_path
    from faultstream.offline.replay import replay
    from faultstream.offline.study.archive.as_recordings import all_readers

    with progress_bars() as show:
        done = asyncio.run(
            replay(
                paths,
                out,
                readers=all_readers(),
                overrides=overrides,
                broker=broker,
                destination=destination,
                on_progress=lambda done, total: show("Replaying", done, total),
                on_note=lambda name, note: err.print(plain(f"{name}: {note}", "dim"), soft_wrap=True),
                on_unscored=lambda unscored: print_error(unscored.reason),
            )
        )
    if done.summary is None:
        return 2
    tables.print_summary(done.summary)
    print_report_path(out)
    return 2 if done.unscored else 0 if all(result.is_whole for result in done.results) else 3
