"""Lists the files of the published study's data set at a location: a zip, folder, file or S3 address."""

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

_ZIP_MAGIC = b"PK\x03\x04"
# A file with any other ending may be a zip. A ".part" is a download that is not finished.
_NEVER_ZIPS = (".json", ".jsonl", ".gz", ".zst", ".csv", ".log", ".txt", ".md", ".yaml", ".html", ".part")
_MAX_INNER_ZIP_BYTES = 2 * 2**30
_CHUNK_BYTES = 2**20


def list_place(location: str, exit_stack: ExitStack) -> Iterator[Listed]:
    """Yield the recognised files and any broken zips. The files are readable until `exit_stack` closes."""
    try:
        if location.startswith(SCHEME):
            yield from _list_bucket(location, exit_stack)
        else:
            yield from _list_disk(Path(location), exit_stack)
    except (OSError, ValueError) as error:
        cause = "does not exist" if isinstance(error, FileNotFoundError) else cause_of(error)
        raise InputError(f"{location}: {cause}") from error


def _list_bucket(location: str, exit_stack: ExitStack) -> Iterator[Listed]:
    name, _, key = location.removeprefix(SCHEME).partition("/")
    bucket = exit_stack.enter_context(closing(Bucket(name)))
    if not (file := bucket.file(key)):
        return _recognised_files(bucket.files_under(key), exit_stack)
    if names := _run_and_sidecar(key):
        return _recognised_files(filter(None, map(bucket.file, names)), exit_stack)
    return _recognised_files([file], exit_stack) if locate(key) else _list_zip(file, exit_stack)


def _list_disk(path: Path, exit_stack: ExitStack) -> Iterator[Listed]:
    path.stat()
    if path.is_dir():
        return _recognised_files(map(_local_file, _walk(path)), exit_stack)
    if not path.is_file():
        raise OSError("is a pipe or a device; save its contents to a file")
    file = _local_file(path)
    if names := _run_and_sidecar(file.path):
        return _recognised_files(map(_local_file, filter(Path.is_file, map(Path, names))), exit_stack)
    return _recognised_files([file], exit_stack) if locate(file.path) else _list_zip(file, exit_stack)


def _run_and_sidecar(path: str) -> list[str]:
    """Given a run file or its sidecar (telemetry file), return the possible names of both files."""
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


def _local_file(path: Path) -> StoredFile:
    # Parent folders identify a file. Resolving symbolic links may reveal or hide their names, so try both.
    absolute = path.absolute().as_posix()
    return StoredFile(absolute if locate(absolute) else path.resolve().as_posix(), lambda: path.open("rb"))


def _recognised_files(files: Iterable[StoredFile], exit_stack: ExitStack) -> Iterator[Listed]:
    for file in files:
        if entry := locate(file.path):
            yield entry, file
        elif not file.path.lower().endswith(_NEVER_ZIPS):
            yield from _list_zip(file, exit_stack)


def _list_zip(file: StoredFile, exit_stack: ExitStack, *, inner: bool = False) -> Iterator[Listed]:
    """List a zip's recognised files, and keep it open only if it has some. Yield nothing for a non-zip."""
    with ExitStack() as zip_stack:
        try:
            stream = zip_stack.enter_context(_copy_to_temp_file(file) if inner else file.open())
            if stream.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC and not _is_named_zip(file):
                return
            zip_file = zip_stack.enter_context(zipfile.ZipFile(stream))
        except READ_ERRORS as error:
            broken = isinstance(error, zipfile.BadZipFile)
            cause = "the zip is cut short or broken; download it again" if broken else cause_of(error)
            yield Damaged(file.path, cause)
            return
        members = [_member(file, zip_file, info) for info in zip_file.infolist()]
        if known := [(entry, member) for member in members if (entry := locate(member.path))]:
            exit_stack.enter_context(zip_stack.pop_all())
            yield from known
        elif not inner:  # Zenodo's "Download all" is a zip of the zips.
            for member in filter(_is_named_zip, members):
                yield from _list_zip(member, exit_stack, inner=True)


def _is_named_zip(file: StoredFile) -> bool:
    name = file.path.rpartition("/")[2]
    return name.lower().endswith(".zip") and not name.startswith("._")


def _member(file: StoredFile, zip_file: zipfile.ZipFile, info: zipfile.ZipInfo) -> StoredFile:
    def open_member() -> IO[bytes]:
        # With any other method, zipfile unpacks more than was asked for, which defeats the size limit.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is not packed with deflate; unpack the zip and name the folder")
        return zip_file.open(info)

    return StoredFile(f"{file.path}/" + info.filename.replace("\\", "/"), open_member)


def _copy_to_temp_file(member: StoredFile) -> IO[bytes]:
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
