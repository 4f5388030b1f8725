"""`faultstream agent` and its subcommands."""

import click

from faultstream.cli.agent.bench import bench
from faultstream.cli.agent.inject import mcp, proxy
from faultstream.cli.agent.report import report
from faultstream.cli.agent.sweep import sweep


@click.group(commands=[sweep, proxy, mcp, report, bench])
def agent() -> None:
    """Break the tools that an LLM agent calls, and judge what it does."""
