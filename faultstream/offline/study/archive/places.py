"""Lists the archive's files at a place that the user named: a zip, a folder, a file or an S3 address."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from faultstream.clients.s3 import SCHEME
from faultstream.errors import InputError
from faultstream.offline.study.archive.layout import Entry, PredictionFile, locate
from faultstream.offline.study.archive.stored import READ_ERRORS, Bucket, StoredFile, cause_of
from faultstream.offline.study.records import Damaged

Listed = tuple[Entry, StoredFile] | Damaged

_ZIP = b"PK\x03\x04"
# A file with any other ending may be a zip. A ".part" is a download that is not finished.
_NEVER_ZIPS = (".json", ".jsonl", ".gz", ".zst", ".csv", ".log", ".txt", ".md", ".yaml", ".html", ".part")
_MAX_INNER_ZIP_BYTES = 2 * 2**30
_CHUNK_BYTES = 2**20


def list_place(place: str, opened: ExitStack) -> Iterator[Listed]:
    """Yield the broken zips, and the files that the layout knows, readable until `opened` closes."""
    try:
        if place.startswith(SCHEME):
            yield from _in_bucket(place, opened)
        else:
            yield from _on_disk(Path(place), opened)
    except (OSError, ValueError) as error:
        cause = "does not exist" if isinstance(error, FileNotFoundError) else cause_of(error)
        raise InputError(f"{place}: {cause}") from error


def _in_bucket(place: str, opened: ExitStack) -> Iterator[Listed]:
    name, _, key = place.removeprefix(SCHEME).partition("/")
    bucket = opened.enter_context(closing(Bucket(name)))
    if not (file := bucket.file(key)):
        return _among(bucket.files_under(key), opened)
    if names := _run_and_sidecar(key):
        return _among(filter(None, map(bucket.file, names)), opened)
    return _among([file], opened) if locate(key) else _in_zip(file, opened)


def _on_disk(path: Path, opened: ExitStack) -> Iterator[Listed]:
    path.stat()
    if path.is_dir():
        return _among(map(_local, _walk(path)), opened)
    if not path.is_file():
        raise OSError("is a pipe or a device; save its contents to a file")
    file = _local(path)
    if names := _run_and_sidecar(file.path):
        return _among(map(_local, filter(Path.is_file, map(Path, names))), opened)
    return _among([file], opened) if locate(file.path) else _in_zip(file, opened)


def _run_and_sidecar(path: str) -> list[str]:
    """Return the possible names of a run file and its sidecar, given either, since they are read together."""
    if isinstance(locate(path), PredictionFile | None):
        return []
    stem = path.removesuffix(".gz").removesuffix(".json").removesuffix(".timeseries")
    return [f"{stem}.json", f"{stem}.timeseries.json.gz", f"{stem}.timeseries.json"]


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files under a folder, following links but skipping loops and hidden folders."""
    seen: set[Path] = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        here = Path(parent)
        real = here.resolve()
        seen.add(real)
        links = {name: (here / name).resolve() for name in folders if (here / name).is_symlink()}
        loops = {name for name, target in links.items() if target in seen or real.is_relative_to(target)}
        folders[:] = sorted(name for name in folders if name not in loops and not name.startswith("."))
        yield from filter(Path.is_file, (here / name for name in sorted(files)))


def _local(path: Path) -> StoredFile:
    # A file is identified by its parent folders, and a symbolic link may supply their names or hide them.
    written = path.absolute().as_posix()
    return StoredFile(written if locate(written) else path.resolve().as_posix(), lambda: path.open("rb"))


def _among(files: Iterable[StoredFile], opened: ExitStack) -> Iterator[Listed]:
    for file in files:
        if entry := locate(file.path):
            yield entry, file
        elif not file.path.lower().endswith(_NEVER_ZIPS):
            yield from _in_zip(file, opened)


def _in_zip(file: StoredFile, opened: ExitStack, *, inner: bool = False) -> Iterator[Listed]:
    """Yield nothing for a file that is no zip, and keep open only a zip that holds some of the archive."""
    with ExitStack() as own:
        try:
            stream = own.enter_context(_spooled(file) if inner else file.open())
            if stream.read(len(_ZIP)) != _ZIP and not _is_named_zip(file):
                return
            packed = own.enter_context(zipfile.ZipFile(stream))
        except READ_ERRORS as error:
            broken = isinstance(error, zipfile.BadZipFile)
            cause = "the zip is cut short or broken; download it again" if broken else cause_of(error)
            yield Damaged(file.path, cause)
            return
        members = [_member(file, packed, info) for info in packed.infolist()]
        if known := [(entry, member) for member in members if (entry := locate(member.path))]:
            opened.enter_context(own.pop_all())
            yield from known
        elif not inner:  # Zenodo's "Download all" is a zip of the zips.
            for member in filter(_is_named_zip, members):
                yield from _in_zip(member, opened, inner=True)


def _is_named_zip(file: StoredFile) -> bool:
    name = file.path.rpartition("/")[2]
    return name.lower().endswith(".zip") and not name.startswith("._")


def _member(file: StoredFile, packed: zipfile.ZipFile, info: zipfile.ZipInfo) -> StoredFile:
    def open_member() -> IO[bytes]:
        # With any other method, zipfile unpacks more than was asked for, which defeats the size limit.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is not packed with deflate; unpack the zip and name the folder")
        return packed.open(info)

    return StoredFile(f"{file.path}/" + info.filename.replace("\\", "/"), open_member)


def _spooled(member: StoredFile) -> IO[bytes]:
    """Copy an inner zip to a temporary file, since each backward seek would unpack it from the start."""
    with ExitStack() as on_error, member.open() as stream:
        copy = on_error.enter_context(tempfile.TemporaryFile())
        while chunk := stream.read(_CHUNK_BYTES):
            if copy.tell() + len(chunk) > _MAX_INNER_ZIP_BYTES:
                raise ValueError("it is too large to read inside another zip; unpack the outer one")
            copy.write(chunk)
        copy.seek(0)
        on_error.pop_all()
        return copy
