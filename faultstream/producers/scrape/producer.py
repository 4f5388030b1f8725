"""The `scrape` source, which reads services' /metrics endpoints directly, for systems without Prometheus."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncGenerator, Mapping
from urllib.parse import urlsplit

import aiohttp
from msgspec import structs

from faultstream.clients.http import ANONYMOUS, Endpoint, HttpAccess, TimedOut, Unavailable
from faultstream.errors import InputError
from faultstream.events import SourceEvent
from faultstream.producers.base import CHECK_TIMEOUT_S, Producer, Sample, TickGrid, polled_events
from faultstream.producers.scrape.exposition import MetricsPage, PageError, ServiceSeries, parse_page
from faultstream.series import format_series

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 8 * 2**20
MAX_TIMEOUT_S = 10.0

# The text format is preferred, because its parser tolerates the mistakes of hand-written exporters.
_ACCEPT = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"


class ScrapeProducer(Producer):
    """Scrapes every target once a tick, and adds the series `up` for each, as Prometheus does."""

    targets: Mapping[str, str]
    """URLs by service name. The path is /metrics if a URL has none."""
    access: Mapping[str, HttpAccess] = {}

    DEFAULT_NAME = "scrape"

    def __post_init__(self) -> None:
        self._endpoints = {
            service: Endpoint(url, self.access.get(service, ANONYMOUS), "/metrics")
            for service, url in self.targets.items()
        }
        if not self.targets:
            raise InputError(f"{self.source.name}: there are no targets to scrape")
        for service, endpoint in self._endpoints.items():
            if not service.strip():
                raise InputError(f"{endpoint}: needs the name of its service")

    async def check(self) -> Sample:
        """Return the series that the pages give now. The names are real, but every rate is 0."""
        async with _session() as session:
            answers = await asyncio.gather(*(each.preview(session) for each in self._scrapers(math.inf)))
        if problems := [answer for answer in answers if isinstance(answer, str)]:
            raise InputError("; ".join(problems))
        return Sample.of(answer for answer in answers if isinstance(answer, Sample))

    async def scraped_ports(self) -> list[int]:
        return [port for each in self._endpoints.values() if (port := urlsplit(str(each)).port)]

    async def events(self, run: str, grid: TickGrid) -> AsyncGenerator[SourceEvent, None]:
        scrapers, timeout_s = self._scrapers(grid.step_s), min(0.8 * grid.step_s, MAX_TIMEOUT_S)

        async def scrape_all() -> Sample | None:
            parts = await asyncio.gather(*(each.scrape(session, timeout_s) for each in scrapers))
            return None if None in parts else Sample.of(filter(None, parts))

        events = polled_events(run, self.source.name, grid, scrape_all)
        async with _session() as session, contextlib.aclosing(events):
            async for event in events:
                yield event

    def _scrapers(self, step_s: float) -> list["_Scraper"]:
        return [_Scraper(service, endpoint, step_s) for service, endpoint in self._endpoints.items()]


def access_by_target(
    urls: Mapping[str, str], access: HttpAccess, prometheus: str | None, token_files: Mapping[str, str]
) -> dict[str, HttpAccess]:
    """Choose each target's credentials. If there is a Prometheus, only its origin gets those in `access`.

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


class _Scraper:
    """Scrapes one target, and logs when the target goes down and comes back."""

    def __init__(self, service: str, endpoint: Endpoint, step_s: float) -> None:
        self._endpoint = endpoint
        self._shown = f"{endpoint} ({service})"
        self._series = ServiceSeries(service, step_s)
        self._up = format_series("up", {"service": service})
        self._down = False

    async def preview(self, session: aiohttp.ClientSession) -> Sample | str:
        """Return an error message, or the page's series. The page is used twice, to produce rate series."""
        try:
            page, _ = await self._fetch(session, CHECK_TIMEOUT_S)
        except (Unavailable, PageError) as error:
            return f"{self._shown}: {error}"
        if not page.gauges and not page.counters:
            log.warning("%s: has no metrics yet", self._shown)
        return Sample.of([self._series.read(page, 0), self._series.read(page, 1), Sample({self._up: 1.0})])

    async def scrape(self, session: aiohttp.ClientSession, timeout_s: float) -> Sample | None:
        """Return None if a failure may have been caused by this process and not by the target."""
        started = time.monotonic()
        try:
            page, received = await self._fetch(session, timeout_s)
        except (Unavailable, PageError) as error:
            # A timeout that fires late means that this process was stalled, as during a detector's fit.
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
        # Parse in a thread, so that a long page does not use up the other targets' time.
        return await asyncio.to_thread(parse_page, reply.body, reply.content_type), received
