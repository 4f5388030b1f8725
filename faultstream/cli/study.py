"""`faultstream study`, which recomputes a published chaos study's statistics from its data set."""

from pathlib import Path
from typing import Any

import click

from faultstream.cli.options import FOLDER, detector_option, kafka_options, option
from faultstream.cli.terminal import print_report_path, progress_bars
from faultstream.streams.kafka.broker import Broker


@click.command()
@click.argument("paths", metavar="ARCHIVE...", nargs=-1)
@option("--out", type=FOLDER, required=True, help="Where the results go.")
@option("--components", default="1,2,3,4,5", help="Which of the study's components to compute.")
@option("--download", is_flag=True, help="Fetch the archive from Zenodo into OUT/archive first.")
@option("--zenodo-api", metavar="URL", hidden=True)
@option("--all-slots", is_flag=True, help="Also score the sidecars that hold another run's telemetry.")
@detector_option
@kafka_options()
def study(paths: tuple[str, ...], out: Path, components: str, broker: Broker | None, **options: Any) -> int:
    """Recompute a published study's statistics, as published and corrected.

    An ARCHIVE is one of its zips, an unpacked folder or an s3:// address. Or give folders of faultstream's
    own runs. Component 5 is corrected with every detector, unless --detector names some.
    """
    from faultstream import api
    from faultstream.cli.study_tables import print_study

    with progress_bars() as show:
        result = api.study(
            paths, out, components=components.split(","), kafka=broker, progress=show, **options
        )
    print_study(result)
    print_report_path(out)
    return 3 if result.failed else 0
