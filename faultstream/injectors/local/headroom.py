"""Computes how much memory a local memory fault may allocate without endangering the machine."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

MB = 2**20
SAFE_SHARE = 0.75

# A cgroup's mount, limit file, usage file and key for reclaimable cache. They are listed by the controller
# named in /proc/self/cgroup, which is empty in version 2.
_CGROUP_FILES = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def spare_mb(root: Path = Path("/")) -> int:
    available = min([psutil.virtual_memory().available, *_left_in_cgroups(root)])
    return max(0, int(SAFE_SHARE * available / MB))


def _left_in_cgroups(root: Path) -> Iterator[int]:
    """Yield the bytes left under each cgroup limit. In a container these run out before the machine's."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers not in _CGROUP_FILES:
            continue
        mount, limit, usage, cache = _CGROUP_FILES[controllers]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / group
            # A group without a limit has no such file, or the word "max" in it.
            with contextlib.suppress(OSError, ValueError):
                stat = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                used = int((folder / usage).read_text()) - int(stat.get(cache, 0))
                yield int((folder / limit).read_text()) - used
