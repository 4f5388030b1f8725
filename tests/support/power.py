"""A model of a disk that loses power: it knows what has been synced under a folder, and nothing else."""

import os
import threading
from pathlib import Path


class Disk:
    """Follows `os.fsync`, and keeps what a power cut would leave after each sync, rename and deletion.

    A power cut leaves each file as it was last synced. Folders are either as they were last synced too,
    or as they are, since a file system may write names ahead of the data. A kill leaves everything.
    """

    def __init__(self, top: Path, monkeypatch):
        self._top = top
        self._synced = {}
        self._held = {}
        self._lock = threading.RLock()
        self.leftovers = None
        """While this is a list, each distinct state that a crash could leave is added to it."""
        for name in ("fsync", "unlink", "rename", "replace", "link"):
            monkeypatch.setattr(os, name, self._following(name, getattr(os, name)))

    def after_power_cut(self):
        """Return the content of each file that is sure to survive, by its path under the top."""
        return dict(self._files_under(self._top.stat().st_ino, Path()))

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def _following(self, name, call):
        def follow(*arguments, **keywords):
            with self._lock:
                if name == "fsync":  # The real call would only make the test slower.
                    self._note_sync(os.fstat(arguments[0]).st_ino)
                else:
                    call(*arguments, **keywords)
                if self.leftovers is not None:
                    self._note_leftovers()

        return follow

    def _note_sync(self, inode):
        path = next((p for p in (self._top, *self._top.rglob("*")) if p.stat().st_ino == inode), None)
        if path and path.is_dir():
            self._synced[inode] = {each.name: self._hold(each) for each in path.iterdir()}
        elif path:
            self._synced[self._hold(path)] = path.read_bytes()

    def _hold(self, path):
        """Keep a file open, so that its inode's number is not given to another."""
        inode = path.stat().st_ino
        if inode not in self._held:
            self._held[inode] = os.open(path, os.O_RDONLY)
            self._synced.setdefault(inode, {} if path.is_dir() else b"")
        return inode

    def _files_under(self, inode, path):
        content = self._synced.get(inode, {})
        if isinstance(content, bytes):
            yield path, content
        else:
            for name, inner in content.items():
                yield from self._files_under(inner, path / name)

    def _note_leftovers(self):
        files = {path.relative_to(self._top): path for path in self._top.rglob("*") if path.is_file()}
        names_first = {name: self._synced[self._hold(path)] for name, path in files.items()}
        killed = {name: path.read_bytes() for name, path in files.items()}
        for state in self.after_power_cut(), names_first, killed:
            if state not in self.leftovers:
                self.leftovers.append(state)


def restore(files, top):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
