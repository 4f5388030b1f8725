"""`faultstream study`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import FOLDER, detector_option, detectors_named, kafka_options, option
from faultstream.errors import InputError
from faultstream.streams.kafka.broker import Broker

if TYPE_CHECKING:
    from faultstream.offline.study.analysis import Analysis

_COMPONENTS = ("1", "2", "3", "4", "5")


@click.command()
@click.argument("places", metavar="ARCHIVE...", nargs=-1)
@option("--out", type=FOLDER, required=True, help="Where the results go.")
@option("--components", default=",".join(_COMPONENTS), help="Which of the study's components to compute.")
@option("--download", is_flag=True, help="Fetch the archive from Zenodo into OUT/archive first.")
@option("--zenodo-api", metavar="URL", hidden=True)
@option("--all-slots", is_flag=True, help="Also score the sidecars that hold another run's telemetry.")
@detector_option
@kafka_options()
def study(
    places: tuple[str, ...],
    out: Path,
    components: str,
    download: bool,
    zenodo_api: str | None,
    all_slots: bool,
    detectors: tuple[str, ...],
    broker: Broker | None,
) -> int:
    """Recompute a published study's statistics, as published and corrected.

    An ARCHIVE is one of its zips, an unpacked folder or an s3:// address. Or give folders of faultstream's
    own runs. Component 5 is corrected with every detector, unless --detector names some.
    """
    import asyncio

    from faultstream.cli.study_tables import print_study
    from faultstream.cli.terminal import print_report_path
    from faultstream.offline.study.analysis import Analysis
    from faultstream.offline.study.output.write import ALWAYS_WRITTEN, write_study
    from faultstream.runs.out_folder import claim_out

    chosen = {word.strip() for word in components.split(",")}
    if not chosen <= set(_COMPONENTS):
        raise InputError(f'--components: "{components}" is not a list of numbers from 1 to 5, like 1,2,5')
    analysis = Analysis(frozenset(map(int, chosen)), detectors_named(detectors or ("all",)), all_slots)
    if not (places or download):
        raise InputError("there is nothing to analyse; give an ARCHIVE, or --download")
    with claim_out(out) as claim:
        claim.require(ALWAYS_WRITTEN)
        if download:
            places += _download(out / "archive", zenodo_api)
        asyncio.run(_analyse(analysis, places, broker))
        headlines = write_study(
            out, analysis.findings, damaged=analysis.damaged, notes=analysis.notes, archived=analysis.archived
        )
    print_study(headlines, analysis.findings, analysis.damaged, analysis.notes)
    print_report_path(out)
    return 3 if analysis.failed_detectors or analysis.failed_scorers else 0


def _download(folder: Path, api: str | None) -> tuple[str, ...]:
    from faultstream.cli.progress import progress_bars
    from faultstream.offline.study.archive.download import ZENODO_API, download

    with progress_bars() as show:
        return tuple(map(str, download(folder, api=api or ZENODO_API, progress=show)))


async def _analyse(analysis: Analysis, places: tuple[str, ...], broker: Broker | None) -> None:
    from faultstream.cli.progress import progress_bars
    from faultstream.streams.runners import open_runner

    async with open_runner(broker) as runner:
        with progress_bars() as show:
            await analysis.run(places, runner, show)
