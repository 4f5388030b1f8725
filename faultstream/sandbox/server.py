"""One service as a process: its routes, served and measured, beside /metrics."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from faultstream.sandbox.application import APPLICATION, CallFailed, Peers
from faultstream.sandbox.layout import CALLS, Service
from faultstream.sandbox.telemetry import Telemetry


def serve(name: str, services: Mapping[str, Service]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # To die of it like any other, without a traceback.
    asyncio.run(_serve(name, services))


async def _serve(name: str, services: Mapping[str, Service]) -> None:
    callees = {callee: services[callee].url for caller, callee in CALLS if caller == name}
    telemetry = Telemetry(callees)
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        app = web.Application()
        app.router.add_get("/metrics", telemetry.page)
        for route in APPLICATION[name](Peers(session, callees, telemetry)).routes():
            app.router.add_route(route.method, route.path, _measured(route.handler, telemetry))
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, services[name].host, services[name].port).start()
        await _supervisor_gone()
        os.killpg(os.getpid(), signal.SIGKILL)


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


async def _supervisor_gone() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    gone = asyncio.Event()
    asyncio.get_running_loop().add_reader(supervisor.sentinel, gone.set)
    await gone.wait()
