"""`faultstream agent proxy` and `faultstream agent mcp`, which inject faults into an agent's tool calls."""

from pathlib import Path

import click

from faultstream.cli.options import FILE, asynchronous, option
from faultstream.cli.terminal import print_note, stop_signal

config_option = option("--config", type=FILE, default="faults.json", help="The rules to apply.")
log_option = option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    default="faults.jsonl",
    help="Where to record every call. An earlier log moves to earlier/.",
)


@click.command()
@config_option
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=click.IntRange(0, 65535), default=9000, help="The port to listen on; 0 for any.")
@option(
    "--decisions-port",
    type=click.IntRange(0, 65535),
    help="Also log the confidences and outcomes that are posted to /decisions on this port; 0 for any.",
)
@log_option
@asynchronous
async def proxy(config: Path, host: str, port: int, decisions_port: int | None, log: Path) -> None:
    """Inject faults between an agent and its HTTP services, until Ctrl-C.

    It prints the URL to give the agent, and then any for decisions. With several upstreams, the first path
    segment names one.
    """
    from faultstream.agent.proxy import run_proxy

    with stop_signal() as stop:
        async with run_proxy(config, log, host, port, decisions_port) as (engine, urls):
            click.echo("\n".join(urls))
            upstreams = engine.config.without_credentials().upstreams
            for name, upstream in upstreams.items():
                prefix = f"/{name}" if len(upstreams) > 1 else ""
                print_note(f"{urls[0]}{prefix} goes to {upstream}")
            await stop.wait()
    print_note(f"Calls recorded in {log}: {engine.calls}")
    if unused := engine.never_applied():
        print_note(f"Never applied: {', '.join(unused)}")


@click.command(context_settings={"allow_interspersed_args": False})
@config_option
@log_option
@option("--service", default="mcp", help="The server's name in rules and in the log.")
@click.argument("command", nargs=-1, required=True)
@asynchronous
async def mcp(config: Path, log: Path, service: str, command: tuple[str, ...]) -> int:
    """Run a stdio MCP server, and inject faults into the calls to its tools.

    Give this to the MCP client in place of the server's command: faultstream agent mcp -- COMMAND
    """
    from faultstream.agent.mcp.stdio import run_mcp

    with stop_signal() as stop:
        return await run_mcp(config, log, service, command, stop)
