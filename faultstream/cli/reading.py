"""The flags with which `replay` and `inspect` settle what a file leaves open."""

import click

from faultstream.cli.options import bundle, duration, option


def _zone(name: str) -> str:
    from faultstream.offline.readers.options import zone_named

    try:
        zone_named(name)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return name


reading_options = bundle(
    "reading",
    dict,
    option("--step", "step_s", type=duration, help="The step of a table without times, or of a log."),
    option("--timezone", type=_zone, metavar="ZONE", help="The zone of local times, like Europe/Berlin."),
    option("--date-order", type=click.Choice(["dmy", "mdy"]), help="Whether 3/2/2026 begins with the day."),
    option(
        "--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark of a number like 1,234."
    ),
    option("--time-column", metavar="COLUMN", help="The column that holds the time."),
    option(
        "--labels", metavar="COLUMNS", multiple=True, help="The columns that tell series apart, or `none`."
    ),
    option("--truth", metavar="COLUMN", help="The column that marks faulty rows, or `none`."),
    option("--counters", metavar="SERIES", multiple=True, help="Turn these running totals into rates."),
    option("--gauges", metavar="SERIES", multiple=True, help="Keep these series as they are."),
)
"""Gives the command `reading`, the keywords of `ReadOptions`."""
