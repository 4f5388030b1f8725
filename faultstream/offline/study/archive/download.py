"""Fetches the archive's zips from Zenodo."""

import hashlib
import http.client
import logging
import re
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
import tenacity
from msgspec import Meta, Struct

from faultstream import __version__
from faultstream.claim import Claim
from faultstream.errors import InputError
from faultstream.quoting import quoted
from faultstream.writing import draft_of

ZENODO_API = "https://zenodo.org/api"
CONCEPT = "22004603"
"""Of the DOI 10.5281/zenodo.22004603, which stands for every version of the data."""

log = logging.getLogger(__name__)

Report = Callable[[str, int, int], None]

_ATTEMPTS = 5
_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0
_SILENCE_S = 60
_CHUNK_BYTES = 2**18
_MAX_RECORD_BYTES = 2**24
_NETWORK_ERRORS = (OSError, http.client.HTTPException)


class _Links(Struct):
    self: str


class _File(Struct):
    key: str
    size: Annotated[int, Meta(ge=0)]
    checksum: Annotated[str, Meta(pattern=r"^(md5|sha1|sha256|sha512):[0-9a-f]+$")]
    links: _Links

    @property
    def name(self) -> str:
        """The server chooses the key, so it is never used as a path."""
        return re.sub(r"[^A-Za-z0-9._-]", "_", self.key)[-200:].lstrip(".-")

    def is_at(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        algorithm, _, digest = self.checksum.partition(":")
        with path.open("rb") as stream:
            found = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
        return found.hexdigest() == digest


class _Record(Struct):
    files: list[_File] = []


class _Transient(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, url: str, cause: object, wait_s: float = 0) -> None:
        super().__init__(f"{url}: {cause}")
        self.wait_s = wait_s


class _NotFound(InputError):
    pass


def download(folder: Path, *, api: str = ZENODO_API, progress: Report) -> list[Path]:
    """Bring the latest version's zips into a folder, and return their paths.

    `progress` is given a file's name, the bytes of it that are here, and its size. A file takes its name
    only once its checksum holds, and until then it is a ".part" from which a later call goes on.
    A file that had the name, such as an older version, moves aside.
    """
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_Transient),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_wait_s,
        before_sleep=lambda state: log.warning("%s; trying again", _failure(state)),
        reraise=True,
    )
    try:
        zips = retrying(_latest_zips, api.rstrip("/"))
        folder.mkdir(parents=True, exist_ok=True)
        for file in zips:
            if not file.is_at(folder / file.name):
                retrying(_fetch, file, folder / file.name, progress)
            progress(file.name, file.size, file.size)
    except _Transient as error:
        raise InputError(f"{error}; run the command again to go on from where it stopped") from error
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}") from error
    return [folder / file.name for file in zips]


def _latest_zips(api: str) -> list[_File]:
    url = f"{api}/records/{CONCEPT}"
    try:
        response = _get(url)
    except _NotFound:  # A concept should redirect to its latest version, but has not always done so.
        response = _get(url := f"{url}/versions/latest")
    with response:
        body = _read(response, _MAX_RECORD_BYTES)
        if response.length and len(body) < _MAX_RECORD_BYTES:
            raise _Transient(url, "the answer broke off")
    try:
        files = msgspec.json.decode(body, type=_Record).files
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{url}: is not a Zenodo record ({error}); download the zips by hand") from error
    zips = sorted((file for file in files if file.name.lower().endswith(".zip")), key=lambda file: file.name)
    if not zips:
        raise InputError(f"{url}: lists no zip that is open to download")
    if len({file.name.lower() for file in zips}) < len(zips):
        raise InputError(f"{url}: lists zips whose names are too alike; download them by hand")
    return zips


def _fetch(file: _File, path: Path, progress: Report) -> None:
    # Zenodo lists only the latest checksum, so an older version cannot be told from any other file.
    claim, part = Claim(path.parent, lambda _: True), draft_of(path)
    claim.require([path.name])
    part.touch()
    # Only an attempt that brings nothing counts against the limit, so a poor line gets there in the end.
    reached = -1
    while reached < (have := part.stat().st_size) < file.size:
        reached = have
        _append(file, part, have, progress)
    if part.stat().st_size < file.size:
        raise _Transient(file.links.self, "the answer broke off")
    if not file.is_at(part):
        part.unlink()
        raise _Transient(file.links.self, "what arrived does not have the checksum that Zenodo lists")
    claim.set_aside(claim.ours([path.name]))
    part.replace(path)


def _append(file: _File, part: Path, have: int, progress: Report) -> None:
    with _get(file.links.self, start=have) as response, part.open("ab") as stream:
        if not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            have = stream.truncate(0)  # A server may ignore the range and send it all.
        while chunk := _read(response, min(_CHUNK_BYTES, file.size - have)):
            have += stream.write(chunk)
            progress(file.name, have, file.size)


def _get(url: str, start: int = 0) -> http.client.HTTPResponse:
    headers = {"User-Agent": f"faultstream/{__version__}"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("it must start with https:// or http://")
        response: http.client.HTTPResponse = urllib.request.urlopen(
            urllib.request.Request(url, headers=headers), timeout=_SILENCE_S
        )
    except urllib.error.HTTPError as error:
        error.close()
        cause = f"answered {error.code} {error.reason}"
        if error.code in (408, 429) or error.code >= 500:
            asked = error.headers.get("Retry-After", "")
            raise _Transient(url, cause, float(asked) if asked.isdecimal() else 0) from error
        raise (_NotFound if error.code == 404 else InputError)(f"{url}: {cause}") from error
    except (ValueError, http.client.InvalidURL) as error:
        raise InputError(f"{quoted(url)}: is not a web address; {error}") from error
    except _NETWORK_ERRORS as error:
        raise _Transient(url, getattr(error, "reason", error)) from error
    return response


def _read(response: http.client.HTTPResponse, size: int) -> bytes:
    """A connection that breaks is an early end, which the caller knows by the length."""
    try:
        return response.read(size)
    except _NETWORK_ERRORS:
        return b""


def _wait_s(state: tenacity.RetryCallState) -> float:
    backoff_s = tenacity.wait_exponential(multiplier=_FIRST_WAIT_S)(state)
    return min(max(backoff_s, _failure(state).wait_s), _LONGEST_WAIT_S)


def _failure(state: tenacity.RetryCallState) -> _Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, _Transient), "nothing else is tried again"
    return failure
