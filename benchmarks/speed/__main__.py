"""`python -m benchmarks.speed [PART]...` prints the speed table."""

import importlib
import logging
import os

import click

from benchmarks.speed.rows import HEADER

_PARTS = ("replay", "quix", "wire", "million", "neighbour", "year", "cores")
"""The modules of this package whose `measure(trials)` yields rows of the table."""


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--trials", type=click.IntRange(min=1), default=3, show_default=True)
def main(parts: tuple[str, ...], trials: int) -> None:
    """Measure the parts named, or all of them, on otherwise idle cores. Needs git, Java 17 and Maven."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It logs each retry while topics are created.
    print(f"{trials} trials on {os.cpu_count()} cores, from a load average of {os.getloadavg()[0]:.1f}\n")
    print(HEADER, flush=True)
    for part in parts or _PARTS:
        for row in importlib.import_module(f"benchmarks.speed.{part}").measure(trials):
            print(row, flush=True)


if __name__ == "__main__":
    main()
