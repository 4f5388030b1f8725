"""Small records that a command keeps in its folder to resume from, one a JSON file."""

from pathlib import Path
from typing import TypeVar

import msgspec

from faultstream.codec import json_bytes
from faultstream.errors import InputError
from faultstream.writing import replace_file, writing

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path}: has format version {version} and this release reads up to {newest}; upgrade faultstream"
        )


def read_record(path: Path, record: type[T], newest: int) -> T | None:
    """Return None if there is no such file."""
    try:
        data = path.read_bytes()
        check_version(path, msgspec.json.decode(data, type=_Versioned).version, newest)
        return msgspec.json.decode(data, type=record)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is damaged: {error}") from error


def write_record(path: Path, record: object) -> None:
    with writing(path):
        replace_file(path, json_bytes(record), durable=True)
