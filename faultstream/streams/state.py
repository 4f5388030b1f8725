"""Serialises pipeline state for checkpoints, as MessagePack with numpy arrays. It never uses pickle."""

import io
from typing import Any, TypeVar

import msgspec
import numpy as np

from faultstream.errors import InputError
from faultstream.streams.stages.scoring import NamedDetector, cause_of
from faultstream.values import Values

T = TypeVar("T")

_ARRAY_EXT_CODE = 1


def pack(state: object) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode)


def unpack(data: bytes, kind: type[T]) -> T:
    """Raise `msgspec.DecodeError` for damage, and `InputError` for a detector that is not installed."""
    try:
        return msgspec.msgpack.decode(data, type=kind, ext_hook=_decode_array, dec_hook=_decode)
    except (msgspec.DecodeError, InputError, MemoryError):
        raise
    except Exception as error:  # numpy and a detector's `restore` may raise anything on damaged data.
        raise msgspec.DecodeError(cause_of(error)) from error


def _encode(value: object) -> object:
    match value:
        case np.ndarray():
            file = io.BytesIO()
            np.save(file, value, allow_pickle=False)
            return msgspec.msgpack.Ext(_ARRAY_EXT_CODE, file.getvalue())
        case np.generic():
            return value.item()
        case Values():
            return list(value)
        case NamedDetector():
            return [value.name, value.detector.snapshot()]
    raise NotImplementedError(f"{type(value).__name__} is not plain data")


def _decode_array(_code: int, data: memoryview) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)


def _decode(kind: type[Any], value: Any) -> Any:
    if kind is not NamedDetector:
        return value
    name, snapshot = value
    fitted = NamedDetector(name)
    fitted.detector.restore(snapshot)
    return fitted
