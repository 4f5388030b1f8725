"""Keeps a local copy of some Kubernetes resources up to date, so that a fault's status can be followed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from faultstream.clients.kubernetes.cluster import Cluster, Kind, Resource
from faultstream.injectors.kubernetes.tool import WatchSpec


class ResourceCache:
    """Holds what the watches of several kinds and namespaces last saw. A namespace of None means all."""

    def __init__(
        self, cluster: Cluster, namespaces: Sequence[str | None], feeds: Sequence[WatchSpec]
    ) -> None:
        self._cluster = cluster
        self._views: dict[tuple[str | None, WatchSpec], dict[str, Resource] | None] = {
            (namespace, feed): None for namespace in namespaces for feed in feeds
        }
        self._watches: list[asyncio.Task[None]] = []

    @property
    def current(self) -> bool:
        """Whether the copy is up to date: every kind was listed, and the API server is reachable."""
        return None not in self._views.values()

    def resources(self) -> dict[str, dict[Kind, list[Resource]]]:
        """Return the resources by namespace and kind."""
        found: dict[str, dict[Kind, list[Resource]]] = {}
        for (_, feed), view in self._views.items():
            for resource in (view or {}).values():
                kinds = found.setdefault(resource["metadata"]["namespace"], {})
                kinds.setdefault(feed.kind, []).append(resource)
        return found

    def check(self) -> None:
        """Raise whatever has ended a watch, such as a permission that was taken away."""
        for watch in self._watches:
            if watch.done():
                watch.result()

    @contextlib.asynccontextmanager
    async def watching(self, on_change: Callable[[], None]) -> AsyncIterator[None]:
        """Watch during a block, and call `on_change` after each change so that no brief state is missed."""
        self._watches = [asyncio.create_task(self._watch(*key, on_change)) for key in self._views]
        try:
            yield
        finally:
            for watch in self._watches:
                watch.cancel()
            await asyncio.gather(*self._watches, return_exceptions=True)

    async def _watch(self, namespace: str | None, feed: WatchSpec, on_change: Callable[[], None]) -> None:
        views = self._cluster.watch(feed.kind, namespace, labels=feed.labels, fields=feed.fields)
        async with contextlib.aclosing(views):
            async for view in views:
                self._views[namespace, feed] = view
                if self.current:
                    on_change()
