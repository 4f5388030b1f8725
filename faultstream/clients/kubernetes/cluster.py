"""A small asynchronous face on the Kubernetes API. Resources of any kind are plain JSON."""

import asyncio
import contextlib
import json
import logging
import threading
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import Future
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from faultstream.clients.kubernetes.connection import ClusterError, Connection

__all__ = ["JOB", "POD", "Cluster", "ClusterError", "ClusterIdentity", "Kind", "Resource"]

T = TypeVar("T")
Resource = dict[str, Any]

RETRY_S = 0.5
WATCH_S = 60
"""How long one watch request lasts, and so how long a dead connection can pass for a quiet one."""

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None) -> str:
        """With no namespace, the path covers all of them.

        >>> JOB.path("shop", "load"), POD.path(None)
        ('/apis/batch/v1/namespaces/shop/jobs/load', '/api/v1/pods')
        """
        root = "apis" if "/" in self.api_version else "api"
        words = [*(("namespaces", namespace) if namespace else ()), self.plural, *([name] if name else ())]
        return "/".join(["", root, self.api_version, *(quote(word, safe="") for word in words)])


POD = Kind("v1", "Pod", "pods")
JOB = Kind("batch/v1", "Job", "jobs")


class ClusterIdentity(NamedTuple):
    """What another process needs to find the same cluster. Inside a pod there is only the server."""

    kubeconfig: str | None
    context: str | None
    server: str


class Cluster:
    """Reads its configuration on first use. Whatever goes wrong is an `InputError` of one line."""

    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, *, timeout_s: float = 10
    ) -> None:
        self._choice = (kubeconfig, context)
        self._timeout_s = timeout_s
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._skew_between = (-float("inf"), float("inf"))

    @property
    def skew_s(self) -> float:
        """How far the server's clock is ahead of ours: 0 unless the dates of its answers rule that out."""
        least, most = self._skew_between
        return 0.0 if least <= 0 <= most else (least + most) / 2

    async def identity(self) -> ClusterIdentity:
        connection = await self._connect()
        return ClusterIdentity(connection.kubeconfig, connection.context, connection.server)

    async def serves(self, kind: Kind) -> bool:
        """Whether a kind is installed. Every account may ask."""
        group = await self._unless_missing("GET", kind.path(None).rpartition("/")[0])
        return group is not None and any(entry["name"] == kind.plural for entry in group["resources"])

    async def create(
        self, kind: Kind, namespace: str | None, body: Resource, *, dry_run: bool = False
    ) -> Resource:
        query = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
        return await self._request("POST", kind.path(namespace), query, body)

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Resource | None:
        return await self._unless_missing("GET", kind.path(namespace, name))

    async def patch(self, kind: Kind, namespace: str | None, name: str, changes: Resource) -> Resource | None:
        """Apply a JSON merge patch. Return None if there is no such resource."""
        return await self._unless_missing("PATCH", kind.path(namespace, name), changes)

    async def delete(self, kind: Kind, namespace: str | None, name: str) -> None:
        """Ask for a resource to go, with what it owns. A finalizer may keep it for a while."""
        await self._unless_missing("DELETE", kind.path(namespace, name), {"propagationPolicy": "Background"})

    async def watch(
        self, kind: Kind, namespace: str | None, *, labels: str | None = None, fields: str | None = None
    ) -> AsyncGenerator[dict[str, Resource] | None, None]:
        """Yield all that matches, by uid, at first and after every change; or None while the server is away.

        A deleted resource is shown once more in its last state before it is left out. The watch outlasts
        expiry and outages by listing again.
        """
        query = {"labelSelector": labels, "fieldSelector": fields}
        while True:
            try:
                listing = await self._request("GET", kind.path(namespace), query)
                known = {item["metadata"]["uid"]: item for item in listing["items"]}
                yield dict(known)
                since = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
                lines = self.lines(kind.path(namespace), query | since | {"timeoutSeconds": WATCH_S}, WATCH_S)
                async with contextlib.aclosing(lines):
                    async for line in lines:
                        change = json.loads(line)
                        if change["type"] == "ERROR":
                            break
                        uid = change["object"]["metadata"]["uid"]
                        known[uid] = change["object"]
                        yield dict(known)
                        if change["type"] == "DELETED":
                            del known[uid]
                            yield dict(known)
            except ClusterError as error:
                if not error.passing and error.status != 410:
                    raise
                log.debug("%s", error)
                yield None
            await asyncio.sleep(RETRY_S)

    async def lines(
        self, path: str, query: Mapping[str, object], quiet_s: float
    ) -> AsyncGenerator[bytes, None]:
        """Yield the lines of a streamed answer, such as a pod's log, which may be quiet for `quiet_s`."""
        connection = await self._connect()
        timeout_s = quiet_s + self._timeout_s
        response = await self._wait(lambda: connection.send("GET", path, query, None, timeout_s))
        chunks, rest = response.stream(), b""
        try:
            while chunk := await self._wait(lambda: next(chunks, b""), timeout_s):
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield line
            if rest:
                yield rest
        finally:
            _in_thread(lambda: _hang_up(response))

    async def list(
        self, kind: Kind, namespace: str | None, *, labels: str | None = None, fields: str | None = None
    ) -> list[Resource]:
        query = {"labelSelector": labels, "fieldSelector": fields}
        return [*(await self._request("GET", kind.path(namespace), query))["items"]]

    async def _connect(self) -> Connection:
        async with self._connecting:
            if self._connection is None:
                self._connection = await asyncio.wrap_future(_in_thread(lambda: Connection(*self._choice)))
            return self._connection

    async def _unless_missing(self, method: str, path: str, body: object = None) -> Resource | None:
        try:
            return await self._request(method, path, {}, body)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    async def _request(
        self, method: str, path: str, query: Mapping[str, object], body: object = None
    ) -> Resource:
        connection = await self._connect()

        def exchange() -> tuple[Resource, str | None]:
            response = connection.send(method, path, query, body, self._timeout_s)
            return json.loads(response.data), response.headers.get("Date")

        sent = time.time()
        answer, date = await self._wait(exchange)
        if date:
            self._narrow_skew(parsedate_to_datetime(date).timestamp(), sent, time.time())
        return answer

    async def _wait(self, call: Callable[[], T], timeout_s: float | None = None) -> T:
        from urllib3.exceptions import HTTPError

        connection = await self._connect()
        timeout_s = timeout_s or self._timeout_s
        try:
            # Not wait_for, which on Python 3.11 swallows a cancellation that comes with the answer.
            async with asyncio.timeout(timeout_s):
                return await asyncio.wrap_future(_in_thread(call))
        except TimeoutError:
            raise connection.lost(TimeoutError(f"no answer in {timeout_s:g} s")) from None
        except (HTTPError, OSError) as error:
            raise connection.lost(error) from error
        except json.JSONDecodeError as error:
            raise ClusterError(f"{connection.server}: does not answer like an API server") from error

    def _narrow_skew(self, date: float, sent: float, received: float) -> None:
        """A date is only good to a second, but each one narrows the range, until a clock is set."""
        fresh = (date - received, date + 1 - sent)
        least, most = max(fresh[0], self._skew_between[0]), min(fresh[1], self._skew_between[1])
        self._skew_between = (least, most) if least <= most else fresh


def _in_thread(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread neither queues behind a watch nor holds up the process's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _hang_up(response: Any) -> None:
    # Only a shutdown wakes a thread that is reading. It fails if the answer has ended, or urllib3 is old.
    with contextlib.suppress(AttributeError, ValueError, RuntimeError, OSError):
        response.shutdown()
    response.close()
