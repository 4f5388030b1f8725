"""Locks a folder or a file for a command's output, and protects what is already there.

Every command follows three rules through this module. A path that another process is writing is refused. What
faultstream did not write is never replaced or moved. Earlier results move to `earlier/<time>/`.

The folder or file itself is locked. The filelock library would add lock files, in the parent folder too.
"""

import contextlib
import fcntl
import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from faultstream.errors import InputError
from faultstream.writing import make_folder, sync, writing

EARLIER = "earlier"

_STAMP = re.compile(r"\d{8}-\d{6}(-\d+)?")
_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))  # A shell may point /dev/stdout at a regular file.

IsOurs = Callable[[Path], bool]
"""Tells whether faultstream wrote a regular file."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    """A command's output folder. File patterns are relative to it, and may have `*` only in the last part."""

    path: Path
    is_ours: IsOurs
    flag: str = "--out"

    def require(self, patterns: Iterable[str]) -> None:
        """Refuse the folder unless each of these names is free, or is a file that faultstream wrote."""
        for pattern in patterns:
            for parent in reversed(Path(pattern).parents[:-1]):
                self.require_folder(self.path / parent)
            for file in self._matches(pattern):
                if not self._owns(file):
                    raise self._in_the_way(file)

    def ours(self, patterns: Iterable[str]) -> list[Path]:
        """Return the files that match these patterns and that faultstream wrote."""
        return [file for pattern in patterns for file in self._matches(pattern) if self._owns(file)]

    def set_aside(self, files: Iterable[Path]) -> None:
        """Move files to a new folder under `earlier/`, in which they keep their relative paths."""
        if not (files := list(dict.fromkeys(files))):
            return
        self.require_folder(self.path / EARLIER)
        try:
            written = time.localtime(max(file.stat().st_mtime for file in files))
            aside = _new_folder(self.path / EARLIER / time.strftime("%Y%m%d-%H%M%S", written))
            for file in files:
                make_folder((target := aside / file.relative_to(self.path)).parent)
                file.rename(target)
            # After a power cut, no file may be lost, or be back among those of the next run.
            for folder in {file.parent for file in files}:
                sync(aside / folder.relative_to(self.path))
                sync(folder)
            for file in files:
                _remove_if_empty(itertools.takewhile(lambda folder: folder != self.path, file.parents))
        except OSError as error:
            raise InputError(
                f"{self.path}: holds earlier results that cannot be moved aside: {error.strerror}"
            ) from error
        log.warning("%s held earlier results, which are now in %s", self.path, aside)

    def _matches(self, pattern: str) -> list[Path]:
        path = self.path / pattern
        if "*" in Path(pattern).name:
            return sorted(path.parent.glob(path.name))
        return [path] if os.path.lexists(path) else []

    def _owns(self, file: Path) -> bool:
        """Whether faultstream wrote a file. It makes no symbolic links, so a linked file is the user's."""
        ancestry = itertools.takewhile(lambda path: path != self.path, (file, *file.parents))
        return not any(path.is_symlink() for path in ancestry) and file.is_file() and self.is_ours(file)

    def require_folder(self, folder: Path) -> None:
        if os.path.lexists(folder) and (folder.is_symlink() or not folder.is_dir()):
            raise self._in_the_way(folder)

    def _in_the_way(self, path: Path) -> InputError:
        return InputError(
            f"{path}: is in the way, and does not look like faultstream's; "
            f"move it, or choose another {self.flag}"
        )


@contextlib.contextmanager
def claim_folder(path: Path, is_ours: IsOurs, *, fresh: bool = False) -> Iterator[Claim]:
    """Keep other commands out of a folder until the block, or this process, ends.

    With `fresh`, a new folder is always made, with a numeric suffix if the name is taken. A folder made
    here and stays empty is removed again.
    """
    made = [folder for folder in (path, *path.parents) if not os.path.lexists(folder)]
    try:
        if fresh:
            path = _new_folder(path)
            made = [path, *made[1:]]
        make_folder(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot be written: Permission denied")
    with contextlib.ExitStack() as stack:
        if not _lock(stack, path, fcntl.LOCK_EX):
            raise _busy(path, "there, or in a folder inside it")
        stack.callback(_remove_if_empty, made)
        # A command writes in its folder's subfolders too, so it also takes a shared lock on the parent.
        if not _lock(stack, parent := path.resolve().parent, fcntl.LOCK_SH):
            raise _busy(path, f"in {parent}")
        yield Claim(path, is_ours)


def claim_file(path: Path, is_ours: IsOurs, flag: str) -> IO[bytes]:
    """Open an output file, unbuffered, and keep other processes from claiming it until it is closed."""
    claim = Claim(path.parent, is_ours, flag)
    with writing(path):
        if path.is_fifo() or path.is_char_device() or path.parent in _DEVICE_FOLDERS:
            return path.open("ab", buffering=0)
        if path.is_symlink() or (path.exists() and path.stat().st_size):
            claim.require([path.name])
            with _open_locked(path, flag):
                claim.set_aside([path])
        return _open_locked(path, flag)


def search(top: Path, pattern: str) -> list[Path]:
    """Return the paths that match a pattern at any depth under a folder, except for earlier results."""
    return sorted(path for path in top.rglob(pattern) if not is_earlier(path, top))


def is_earlier(path: Path, top: Path) -> bool:
    """Whether a path is in an `earlier/<time>/` folder below `top`, which a search from `top` skips.

    >>> run = Path("out/earlier/20260301-020000/recording")
    >>> is_earlier(run, Path("out")), is_earlier(run, Path("out/earlier"))
    (True, False)
    """
    pairs = itertools.pairwise(path.relative_to(top).parts)
    return any(outer == EARLIER and _STAMP.fullmatch(inner) for outer, inner in pairs)


def _lock(stack: contextlib.ExitStack, folder: Path, mode: int) -> bool:
    """Lock a folder until the stack closes. Return False if another command holds the lock."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        log.info("%s: cannot be locked: %s", folder, error.strerror)
    return True


def _busy(path: Path, where: str, flag: str = "--out") -> InputError:
    return InputError(f"{path}: another process is writing {where}; let it end, or choose another {flag}")


def _open_locked(path: Path, flag: str) -> IO[bytes]:
    file = path.open("ab", buffering=0)
    try:
        # Unlike flock, this lets a process claim its own file again, as a notebook's cell does when rerun.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        file.close()
        raise _busy(path, "it", flag) from None
    except OSError as error:
        log.info("%s: cannot be locked: %s", path, error.strerror)
    return file


def _new_folder(path: Path) -> Path:
    """Create a folder, with a number after its name if the name is taken."""
    make_folder(path.parent)
    folder, number = path, 1
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            sync(folder.parent)
            return folder
        number += 1
        folder = path.with_name(f"{path.name}-{number}")


def _remove_if_empty(folders: Iterable[Path]) -> None:
    """Remove folders, given from the innermost outwards, until one is not empty."""
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
