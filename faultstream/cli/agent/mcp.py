"""`faultstream agent mcp`."""

import sys
from pathlib import Path

import click

from faultstream.cli.agent.options import config_option, log_option, read_config
from faultstream.cli.options import option


@click.command(context_settings={"allow_interspersed_args": False})
@config_option
@log_option
@option("--service", default="mcp", help="The server's name in rules and in the log.")
@click.argument("command", nargs=-1, required=True)
def mcp(config: Path, log: Path, service: str, command: tuple[str, ...]) -> None:
    """Run a stdio MCP server, and inject faults into the calls to its tools.

    Give this to the MCP client in place of the server's command: faultstream agent mcp -- COMMAND
    """
    import asyncio

    sys.exit(asyncio.run(_wrap(config, log, service, command)))


async def _wrap(path: Path, log: Path, service: str, command: tuple[str, ...]) -> int:
    import logging

    from faultstream.agent.engine import FaultEngine
    from faultstream.agent.log import write_log
    from faultstream.agent.mcp_wrapper import wrap_server
    from faultstream.cli.signals import stop_signal

    engine = FaultEngine(read_config(path, log))
    for rule in engine.rules:
        if rule.service not in (None, service):
            logging.getLogger(__name__).warning(
                '%s: the rule "%s" is for "%s", and --service is "%s"', path, rule.id, rule.service, service
            )
    with stop_signal() as stop, write_log(log, engine, note_holds=True):
        return await wrap_server(engine, service, command, stop)
