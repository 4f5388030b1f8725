"""`faultstream replay`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import FOLDER, kafka_options, option, scoring_options
from faultstream.cli.upload import upload_option, uploaded
from faultstream.errors import InputError
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.offline.readers.search import RecordingRef
    from faultstream.runs.playback import Overrides
    from faultstream.runs.results import RunResult, Unscored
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
    from faultstream.cli.terminal import print_report_path
    from faultstream.offline.readers.search import find_recordings
    from faultstream.offline.replay import make_room
    from faultstream.reports.summary import write_summary
    from faultstream.runs.out_folder import claim_out

    recordings = find_recordings(paths)
    with claim_out(out, "a live run") as claim:
        make_room(claim, recordings)
        results, unscored = asyncio.run(_replay(recordings, out, overrides, broker))
        if not results:
            return 2
        with uploaded(destination, out, "replay", [out / result.name for result in results]) as sending:
            tables.print_summary(write_summary(out, results, unscored))
            print_report_path(out)
    return sending.exit_code(2 if unscored else 0 if all(result.is_whole for result in results) else 3)


async def _replay(
    recordings: list[RecordingRef], out: Path, overrides: Overrides, broker: Broker | None
) -> tuple[list[RunResult], list[Unscored]]:
    from faultstream.cli.logs import print_error
    from faultstream.cli.progress import progress_bars
    from faultstream.cli.terminal import err, plain
    from faultstream.offline.replay import replay_all
    from faultstream.redaction import Secrets, secrets_in_environment
    from faultstream.runs.results import Unscored
    from faultstream.streams.runners import open_runner

    results, unscored, done = [], [], 0
    async with open_runner(broker) as runner:
        with progress_bars() as show:
            show("Replaying", done, len(recordings))
            async for replayed in replay_all(recordings, out, overrides, runner):
                for note in replayed.notes:
                    err.print(plain(f"{replayed.found.name}: {note}", "dim"), soft_wrap=True)
                if isinstance(replayed.result, InputError):
                    print_error(str(replayed.result))
                    reason = Secrets(secrets_in_environment()).hide(str(replayed.result))
                    unscored.append(Unscored(replayed.found.name, reason))
                else:
                    results.append(replayed.result)
                done += 1
                show("Replaying", done, len(recordings))
    return results, unscored
