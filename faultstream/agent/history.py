"""Remembers the replies to an agent's earlier reads, so that the `stale_data` fault can serve an old one."""

import threading
from collections import OrderedDict
from itertools import islice

from msgspec import Struct

from faultstream.agent.calls import Change, NoEffect
from faultstream.agent.edits import differences

MAX_BYTES = 64 * 2**20
MAX_RESOURCES = 10_000
MAX_UNCOMPARED = 16
_MAX_UNCOMPARED_BYTES = 2**20


class Snapshot(Struct, frozen=True):
    """A stored reply to a read."""

    content: bytes
    value: object = None
    """The Python object to reply with, for a result that cannot be rebuilt from `content`."""

    def differences(self, older: "Snapshot") -> list[Change]:
        """Say how an older snapshot differs from this one in what the model reads."""
        if self.content == older.content:
            return []
        return differences(*(each.content if each.value is None else each.value for each in (self, older)))


class SnapshotHistory:
    """Holds the recent snapshots of each resource, newest first, and evicts the least recently read."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str], list[Snapshot]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def store(self, service: str, resource: str, current: Snapshot) -> Snapshot | None:
        """Remember a snapshot, and return the latest one that differs from it in more than bookkeeping."""
        with self._lock:
            older = None
            try:
                older = next(filter(current.differences, self._latest.get((service, resource), ())), None)
            finally:  # A snapshot that is too large to compare must not stay in the way of later ones.
                self._keep((service, resource), [current] if older is None else [current, older])
        return older

    def append(self, service: str, resource: str, current: Snapshot, *, is_wanted: bool) -> None:
        """Remember a snapshot, and put off the cost of comparing it until the resource's share is full.

        Then the oldest are dropped uncompared, unless a rule wants the last one that really differs.
        """
        with self._lock:
            known = self._latest.get((service, resource), ())
            kept = [current, *(each for each in known if each.content != current.content)]
            while len(kept) > 2 and (len(kept) > MAX_UNCOMPARED or _size(kept) > _MAX_UNCOMPARED_BYTES):
                try:
                    kept = (
                        [current, *islice(filter(current.differences, kept), 1)] if is_wanted else kept[:-1]
                    )
                except NoEffect:
                    kept = [current]
            self._keep((service, resource), kept)

    def _keep(self, key: tuple[str, str], snapshots: list[Snapshot]) -> None:
        self._bytes += _size(snapshots) - _size(self._latest.pop(key, []))
        self._latest[key] = snapshots
        while self._bytes > MAX_BYTES or len(self._latest) > MAX_RESOURCES:
            self._bytes -= _size(self._latest.popitem(last=False)[1])


def _size(snapshots: list[Snapshot]) -> int:
    return sum(len(snapshot.content) for snapshot in snapshots)
