"""Downloads the published study's data set from Zenodo, resuming broken transfers and verifying checksums."""

import asyncio
import hashlib
import io
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Annotated

import aiohttp
import msgspec
import tenacity
from msgspec import Meta, Struct

from faultstream.claim import Claim
from faultstream.clients.http import Endpoint, Unavailable, retry_after_s
from faultstream.errors import InputError
from faultstream.tasks import Progress
from faultstream.writing import draft_of

ZENODO_API = "https://zenodo.org/api"
CONCEPT = "22004603"
"""Zenodo's "concept" record (DOI 10.5281/zenodo.22004603), which stands for all versions of the data."""

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0
_SILENCE_S = 60
_MAX_RECORD_BYTES = 2**24


class _Links(Struct):
    self: Annotated[str, Meta(pattern="^https?://")]


class _File(Struct):
    key: str
    size: Annotated[int, Meta(ge=0)]
    checksum: Annotated[str, Meta(pattern=r"^(md5|sha1|sha256|sha512):[0-9a-f]+$")]
    links: _Links

    @property
    def name(self) -> str:
        """A safe file name. The server chooses the key, so the key itself is never used as a path."""
        return re.sub(r"[^A-Za-z0-9._-]", "_", self.key)[-200:].lstrip(".-")

    def matches(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        algorithm, _, digest = self.checksum.partition(":")
        with path.open("rb") as stream:
            found = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
        return found.hexdigest() == digest


class _Record(Struct):
    files: list[_File] = []


class _ServerBusy(Unavailable):
    """The server answered with a temporary error status, and perhaps said how long to wait."""

    def __init__(self, cause: str, wait_s: float) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class _NotFound(InputError):
    pass


async def download_archive(folder: Path, api: str, progress: Progress) -> list[Path]:
    """Download the latest version's zips into a folder, and return their paths.

    A file gets its name only once its checksum is right. Until then it is a ".part" from which a later call
    resumes. A file that already had the name, such as an older version, is moved aside.
    """
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_wait_s,
        before_sleep=lambda state: log.warning(
            "%s; trying again", state.outcome and state.outcome.exception()
        ),
        reraise=True,
    )
    try:
        zips: list[_File] = await retrying(_latest_zips, f"{api.rstrip('/')}/records/{CONCEPT}")
        folder.mkdir(parents=True, exist_ok=True)
        for file in zips:
            if not file.matches(folder / file.name):
                await retrying(_fetch, file, folder / file.name, progress)
            progress(file.name, file.size, file.size)
    except Unavailable as error:
        raise InputError(f"{error}; run the command again to go on from where it stopped") from error
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}") from error
    return [folder / file.name for file in zips]


async def _latest_zips(url: str) -> list[_File]:
    body = io.BytesIO()
    try:
        await _receive(url, body, _MAX_RECORD_BYTES)
    except _NotFound:  # The concept record does not always redirect to its latest version.
        await _receive(url := f"{url}/versions/latest", body, _MAX_RECORD_BYTES)
    try:
        files = msgspec.json.decode(body.getvalue(), type=_Record).files
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{url}: is not a Zenodo record ({error}); download the zips by hand") from error
    zips = sorted((file for file in files if file.name.lower().endswith(".zip")), key=lambda file: file.name)
    if not zips:
        raise InputError(f"{url}: lists no zip that is open to download")
    if len({file.name.lower() for file in zips}) < len(zips):
        raise InputError(f"{url}: lists zips whose names are too alike; download them by hand")
    return zips


async def _fetch(file: _File, path: Path, progress: Progress) -> None:
    # Any file at this path may be moved aside: without its checksum, an older version cannot be recognised.
    claim, part, url = Claim(path.parent, lambda _: True), draft_of(path), file.links.self
    claim.require([path.name])
    with part.open("ab") as stream:
        while (size_before := stream.tell()) < file.size:
            failure = Unavailable(f"{url}: the answer broke off")
            try:
                await _receive(url, stream, file.size, lambda done: progress(file.name, done, file.size))
            except Unavailable as error:
                failure = error
            # Only an attempt that adds no bytes uses up a retry, so a poor connection can still finish.
            if stream.tell() <= size_before:
                raise failure
    if not file.matches(part):
        part.unlink()
        raise Unavailable(f"{url}: what arrived does not have the checksum that Zenodo lists")
    claim.set_aside(claim.ours([path.name]))
    part.replace(path)


async def _receive(
    url: str, into: IO[bytes], size: int, report: Callable[[int], None] = lambda _: None
) -> None:
    """Download the rest of a URL into a partial file, until the file has `size` bytes or the reply ends."""
    start = into.tell()
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        async with (
            aiohttp.ClientSession(headers=headers, trust_env=True) as session,  # Honours HTTPS_PROXY.
            asyncio.timeout(_SILENCE_S) as idle_timeout,
            Endpoint(url).stream(session, accept="*/*") as response,
        ):
            cause = f"answered {response.status} {response.reason}"
            if response.status in (408, 429) or response.status >= 500:
                raise _ServerBusy(cause, retry_after_s(response))
            if response.status >= 300:
                raise (_NotFound if response.status == 404 else InputError)(f"{url}: {cause}")
            if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                into.truncate(into.seek(0))  # A server may ignore the range and send the whole file.
            while into.tell() < size and (chunk := await response.content.readany()):
                into.write(chunk[: size - into.tell()])
                report(into.tell())
                idle_timeout.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
    except TimeoutError:
        raise Unavailable(f"{url}: sent nothing for {_SILENCE_S} s") from None
    except Unavailable as error:
        error.args = (f"{url}: {error}",)  # The client's message does not name the URL.
        raise


def _wait_s(state: tenacity.RetryCallState) -> float:
    requested_s: float = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
    return min(max(tenacity.wait_exponential(multiplier=_FIRST_WAIT_S)(state), requested_s), _LONGEST_WAIT_S)
