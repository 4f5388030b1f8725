"""Remembers the replies to an agent's earlier reads, so that the `stale_data` fault can serve an old one."""

import threading
from collections import OrderedDict

from msgspec import Struct

from faultstream.agent.calls import Change
from faultstream.agent.edits import differences

MAX_BYTES = 64 * 2**20
MAX_RESOURCES = 10_000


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
    """Holds the last two distinct snapshots of each resource, evicting the least recently read."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str], list[Snapshot]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def store(self, service: str, resource: str, current: Snapshot) -> Snapshot | None:
        """Remember a snapshot, and return the latest one that differs from it in more than bookkeeping."""
        with self._lock:
            known = self._latest.pop((service, resource), [])
            # The earlier snapshot differs from the later one, and so from any that is like the later one.
            older = known[:1] if known and current.differences(known[0]) else known[1:]
            kept = self._latest[service, resource] = [current, *older]
            self._bytes += _size(kept) - _size(known)
            while self._bytes > MAX_BYTES or len(self._latest) > MAX_RESOURCES:
                self._bytes -= _size(self._latest.popitem(last=False)[1])
        return older[0] if older else None


def _size(snapshots: list[Snapshot]) -> int:
    return sum(len(snapshot.content) for snapshot in snapshots)
