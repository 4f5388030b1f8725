"""Frames from /metrics endpoints, for systems without a Prometheus."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from urllib.parse import urlsplit

import aiohttp
from msgspec import structs

from faultstream.clients.http import ANONYMOUS, Endpoint, HttpAccess, TimedOut, Unavailable
from faultstream.errors import InputError
from faultstream.events import Progress, Source, SourceEvent
from faultstream.producers.base import Sample, TickGrid, sleep_until
from faultstream.producers.scrape.exposition import MetricsPage, PageError, ServiceSeries, parse_page
from faultstream.series import format_series

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 8 * 2**20
CHECK_TIMEOUT_S = 5.0
MAX_TIMEOUT_S = 10.0

# The text format first: its parser forgives what hand-written exporters get wrong.
_ACCEPT = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"


class ScrapeProducer:
    def __init__(
        self, targets: Mapping[str, str], access: Mapping[str, HttpAccess] = {}, name: str = "scrape"
    ) -> None:
        """Both mappings go by the service's name. A URL's path is /metrics if it has none."""
        self.source = Source(name, "metrics")
        self._endpoints = {
            service: Endpoint(url, access.get(service, ANONYMOUS), "/metrics")
            for service, url in targets.items()
        }
        if not targets:
            raise InputError(f"{name}: there are no targets to scrape")
        for service, endpoint in self._endpoints.items():
            if not service.strip():
                raise InputError(f"{endpoint}: needs the name of its service")

    async def check(self) -> None:
        await self.preview()

    async def preview(self) -> Sample:
        """The series that the pages give now. Their rates are made up."""
        async with _session() as session:
            answers = await asyncio.gather(*(target.preview(session) for target in self._targets(math.inf)))
        if problems := [answer for answer in answers if isinstance(answer, str)]:
            raise InputError("; ".join(problems))
        return Sample.of(answer for answer in answers if isinstance(answer, Sample))

    async def scraped_ports(self) -> list[int]:
        return [port for each in self._endpoints.values() if (port := urlsplit(str(each)).port)]

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        targets = self._targets(grid.step_s)
        timeout_s = min(0.8 * grid.step_s, MAX_TIMEOUT_S)
        tick = next(grid.ticks())
        async with _session() as session:
            while True:
                await sleep_until(tick)
                # A page tells only of the present, so a tick more than half a step ago is lost.
                lost = grid.floor(time.time() - grid.step_s / 2)
                sample = await _scrape_all(targets, session, timeout_s) if lost < tick else None
                if sample is None:
                    tick = max(tick, lost)
                    yield Progress(run=run, source=self.source.name, time=tick)
                else:
                    for frame in sample.frames(run, self.source.name, tick):
                        yield frame
                tick = grid.floor(tick + 1.5 * grid.step_s)

    def _targets(self, step_s: float) -> list["_Target"]:
        return [_Target(service, endpoint, step_s) for service, endpoint in self._endpoints.items()]


def access_by_target(
    urls: Mapping[str, str], access: HttpAccess, prometheus: str | None, token_files: Mapping[str, str]
) -> dict[str, HttpAccess]:
    """Give each target the credentials that are meant for it. With a Prometheus, `access` holds that one's.

    >>> urls = {"carts": "carts:80", "itself": "http://prom:9090/metrics"}
    >>> access_by_target(urls, HttpAccess(token="s3cret", insecure=True), "prom:9090", {})
    {'carts': HttpAccess(insecure=True), 'itself': HttpAccess(token='***', insecure=True)}
    """
    tls = structs.replace(access, token=None, token_file=None, username=None, password=None)

    def access_of(name: str, url: str) -> HttpAccess:
        if name in token_files:
            return structs.replace(tls, token_file=token_files[name])
        return access if prometheus is None or _origin(url) == _origin(prometheus) else tls

    return {name: access_of(name, url) for name, url in urls.items()}


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(str(Endpoint(url)))[:2]


def _session() -> aiohttp.ClientSession:
    # With a limit on connections, targets that hang would make healthy ones wait and look down.
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def _scrape_all(
    targets: Sequence["_Target"], session: aiohttp.ClientSession, timeout_s: float
) -> Sample | None:
    parts = await asyncio.gather(*(target.scrape(session, timeout_s) for target in targets))
    return None if None in parts else Sample.of(filter(None, parts))


class _Target:
    def __init__(self, service: str, endpoint: Endpoint, step_s: float) -> None:
        self._endpoint = endpoint
        self._shown = f"{endpoint} ({service})"
        self._series = ServiceSeries(service, step_s)
        self._up = format_series("up", {"service": service})
        self._down = False

    async def preview(self, session: aiohttp.ClientSession) -> Sample | str:
        """Return what is wrong, or else the page read twice, since a rate takes two."""
        try:
            page, _ = await self._fetch(session, CHECK_TIMEOUT_S)
        except (Unavailable, PageError) as error:
            return f"{self._shown}: {error}"
        if not page.gauges and not page.tallies:
            log.warning("%s: has no metrics yet", self._shown)
        return Sample.of([self._series.read(page, 0), self._series.read(page, 1), Sample({self._up: 1.0})])

    async def scrape(self, session: aiohttp.ClientSession, timeout_s: float) -> Sample | None:
        """Return None if the failure may be our own."""
        started = time.monotonic()
        try:
            page, received = await self._fetch(session, timeout_s)
        except (Unavailable, PageError) as error:
            # A timeout that fires late means that this process stood still, as in a detector's fit.
            if isinstance(error, TimedOut) and time.monotonic() - started > 1.25 * timeout_s:
                return None
            if not self._down:
                log.warning("%s: %s", self._shown, error)
            self._down = True
            return Sample({self._up: 0.0})
        if self._down:
            log.info("%s: is back", self._shown)
        self._down = False
        sample = await asyncio.to_thread(self._series.read, page, received)
        sample.values[self._up] = 1.0
        return sample

    async def _fetch(self, session: aiohttp.ClientSession, timeout_s: float) -> tuple[MetricsPage, float]:
        reply = await self._endpoint.request(
            session, accept=_ACCEPT, timeout_s=timeout_s, max_bytes=MAX_PAGE_BYTES
        )
        received = time.monotonic()
        if reply.status != 200:
            raise Unavailable(f"answered HTTP {reply.status}")
        # In a thread, so that a long page does not use up the other targets' time.
        return await asyncio.to_thread(parse_page, reply.body, reply.content_type), received
