"""`faultstream agent` and its subcommands."""

import click

from faultstream.cli.agent.bench import bench
from faultstream.cli.agent.inject import mcp, proxy
from faultstream.cli.agent.report import report


@click.group(commands=[proxy, mcp, report, bench])
def agent() -> None:
    """Break the tools that an LLM agent calls, and judge what it does."""
