"""The sandbox's supervisor process, and the HTTP server that each service runs.

The supervisor restarts services that die, until its standard input closes. Services are forked from it, so
the libraries are imported once and a restart costs next to nothing.
"""

import asyncio
import contextlib
import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Mapping
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from faultstream.sandbox.application import APPLICATION, CallFailed
from faultstream.sandbox.layout import CALLS, Service
from faultstream.sandbox.telemetry import Telemetry

RESTART_DELAY_S = 2.0


async def _serve(name: str, services: Mapping[str, Service]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # SIGINT ends the service without a traceback.
    callees = {callee: services[callee].url for caller, callee in CALLS if caller == name}
    telemetry = Telemetry(callees)
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        app = web.Application()
        app.router.add_get("/metrics", telemetry.page)
        for route in APPLICATION[name](session, callees, telemetry).routes():
            app.router.add_route(route.method, route.path, _measured(route.handler, telemetry))
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, services[name].host, services[name].port).start()
        # When the supervisor dies, the service kills its own process group, so that nothing is orphaned.
        supervisor = multiprocessing.parent_process()
        assert supervisor
        asyncio.get_running_loop().add_reader(supervisor.sentinel, os.killpg, os.getpid(), signal.SIGKILL)
        await asyncio.Event().wait()


def _measured(handler: Handler, telemetry: Telemetry) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            with telemetry.served.measure():
                return await handler(request)
        except CallFailed as error:
            raise web.HTTPBadGateway(text=f"{error}\n") from None
        except (ValueError, LookupError, TypeError, ConnectionError):
            raise web.HTTPBadRequest(text="the request is malformed or cut short\n") from None

    return handle


def supervise(services: Mapping[str, Service]) -> None:
    owner = sys.stdin.fileno()
    running: dict[str, BaseProcess] = {}
    due = dict.fromkeys(services, time.monotonic())
    try:
        while True:
            for name in [name for name, moment in due.items() if moment <= time.monotonic()]:
                running[name] = _start(name, services)
                del due[name]
            timeout_s = min(due.values()) - time.monotonic() if due else None
            ended = wait([owner, *(process.sentinel for process in running.values())], timeout_s)
            if owner in ended:
                return
            for name in [name for name, process in running.items() if process.sentinel in ended]:
                _end(running.pop(name))
                due[name] = time.monotonic() + RESTART_DELAY_S
    finally:
        for process in running.values():
            _end(process)
        for service in services.values():  # The sandbox's owner removes these too, but may have been killed.
            service.pid_file.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                service.pid_file.parent.rmdir()


def _start(name: str, services: Mapping[str, Service]) -> BaseProcess:
    fork = multiprocessing.get_context("fork")
    process = fork.Process(target=lambda: asyncio.run(_serve(name, services)), daemon=True)
    process.start()
    assert process.pid
    os.setpgid(process.pid, process.pid)
    draft = services[name].pid_file.with_suffix(".new")
    draft.write_text(f"{process.pid}\n")
    draft.replace(services[name].pid_file)
    return process


def _end(process: BaseProcess) -> None:
    """Kill the service's whole process group, stopped or not, as the end of a container would."""
    assert process.pid
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    process.close()


if __name__ == "__main__":
    gc.freeze()  # Otherwise a service's garbage collections would pause to scan all that was imported.
    entries = json.loads(sys.argv[1])
    supervise({entry["name"]: Service(**entry | {"pid_file": Path(entry["pid_file"])}) for entry in entries})
