"""`faultstream agent proxy`."""

from pathlib import Path

import click

from faultstream.cli.agent.options import config_option, log_option, read_config
from faultstream.cli.options import option
from faultstream.errors import InputError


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
def proxy(config: Path, host: str, port: int, decisions_port: int | None, log: Path) -> None:
    """Inject faults between an agent and its HTTP services, until Ctrl-C.

    It prints the URL to give the agent, and then any for decisions. With several upstreams, the first path
    segment names one.
    """
    import asyncio

    asyncio.run(_serve(config, host, port, decisions_port, log))


async def _serve(path: Path, host: str, port: int, decisions_port: int | None, log: Path) -> None:
    import contextlib

    from faultstream.agent.decision_server import open_decision_server
    from faultstream.agent.engine import FaultEngine
    from faultstream.agent.log import write_log
    from faultstream.agent.proxy import open_proxy
    from faultstream.cli.signals import stop_signal
    from faultstream.cli.terminal import err, plain

    engine = FaultEngine(read_config(path, log))
    upstreams = engine.config.without_credentials().upstreams
    if not upstreams:
        raise InputError(f'{path}: upstreams: the proxy needs one, like {{"api": "http://127.0.0.1:8001"}}')
    decisions = (
        contextlib.nullcontext()
        if decisions_port is None
        else open_decision_server(engine, decisions_port, host)
    )
    # The log opens after the ports, so a proxy that cannot start moves no log aside. It closes after them.
    with stop_signal() as stop, contextlib.ExitStack() as outliving:
        async with decisions as decisions_url, open_proxy(engine, host, port) as url:
            outliving.enter_context(write_log(log, engine))
            click.echo(url)
            if decisions_url:
                click.echo(decisions_url)
            for name, upstream in upstreams.items():
                prefix = f"/{name}" if len(upstreams) > 1 else ""
                err.print(plain(f"{url}{prefix} goes to {upstream}"), soft_wrap=True)
            await stop.wait()
    err.print(plain(f"Calls recorded in {log}: {engine.calls}"), soft_wrap=True)
    if unused := engine.never_applied():
        err.print(plain(f"Never applied: {', '.join(unused)}"), soft_wrap=True)
