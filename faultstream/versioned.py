"""Checks format versions, and reads and writes the small versioned JSON files that let a command resume."""

from pathlib import Path
from typing import TypeVar

import msgspec

from faultstream.errors import InputError, reading
from faultstream.writing import json_bytes, replace_file, writing

T = TypeVar("T")

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""Every exception that msgspec raises for bytes that are not the expected JSON."""


class _Versioned(msgspec.Struct):
    version: int


def check_version(origin: str | Path, version: int, newest: int, error: type[Exception] = InputError) -> None:
    """Raise `error` if the data's format version is newer than this release can read."""
    if version > newest:
        raise error(
            f"{origin}: has format version {version} and this release reads up to {newest}; "
            "upgrade faultstream"
        )


def read_record(path: Path, record: type[T], newest: int) -> T | None:
    """Read a JSON file that has a `version` key. Return None if there is no such file."""
    with reading(path):
        try:
            data = path.read_bytes()
            check_version(path, msgspec.json.decode(data, type=_Versioned).version, newest)
            return msgspec.json.decode(data, type=record)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except MALFORMED as error:
            raise InputError(f"{path}: is damaged: {error}") from error


def write_record(path: Path, record: object) -> None:
    """Write a JSON file atomically and durably."""
    with writing(path):
        replace_file(path, json_bytes(record), durable=True)
