"""Builds the sources and injectors that an experiment file names, with the parameters that it gives."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, TypeVar
from urllib.parse import quote_plus

from faultstream.documents import convert, respelled
from faultstream.errors import InputError
from faultstream.experiments.plan import Plan, locate, with_namespace
from faultstream.experiments.spec import Document
from faultstream.injectors import INJECTORS, Injector
from faultstream.parameters import secret_values
from faultstream.producers import PRODUCERS, Producer
from faultstream.redaction import Secrets
from faultstream.registry import Registry

T = TypeVar("T")

PATH_PARAMETER = r".*/(([^/]*_)?(file|folder)|script)"
_RESERVED_NAMES = "control injector workers prometheus scrape load alert-rules chaos tool-calls decisions"


class _Source(TypedDict):
    kind: str


def create_sources(
    written: Mapping[str, Document | None], path: Path, namespace: str | None = None, at: str = "sources."
) -> Iterator[Producer]:
    """Build a producer for each entry. The key is the source's name, and `kind` defaults to it."""
    for name, entry in written.items():
        if name in _RESERVED_NAMES.split() or not re.fullmatch(r"[\w.-]{1,100}", name):
            raise InputError(
                f"{path}: {at}{name}: choose another name, of letters, digits and _ . -, "
                f"and write `kind:` under it; a run's own sources are {_RESERVED_NAMES.replace(' ', ', ')}"
            )
        kind = source_kind(entry, name, path, at + name)
        parameters = respelled_source(entry or {}, kind, path, at + name) | {"name": name}
        parameters.pop("kind", None)
        yield _create(PRODUCERS, kind, parameters, path, at + name, namespace)


def source_kind(entry: object, otherwise: str, path: Path, at: str) -> str:
    entry = respelled(entry, _Source, str(path), at)
    return str(entry.get("kind") or otherwise) if isinstance(entry, dict) else otherwise


def respelled_source(entry: object, kind: str, path: Path, at: str) -> Any:
    return respelled_parameters(respelled(entry, _Source, str(path), at), PRODUCERS, kind, path, at)


def respelled_parameters(written: object, registry: Registry[T], kind: str, path: Path, at: str) -> Any:
    """Spell a plug-in's keys as its class does. An unknown plug-in is reported later, when it is built."""
    schema: object = Any
    with suppress(InputError):
        schema = registry.load(kind)
    return respelled(written, schema, str(path), at)


def create_injector(plan: Plan, name: str, namespace: str | None) -> Injector[Any]:
    return _create(INJECTORS, name, plan.injectors[name], plan.path, f"injector.{name}", namespace)


def with_absolute_paths(value: Document, path: Path, keys: str = PATH_PARAMETER) -> Document:
    """Resolve relative paths from `path`'s folder, for the keys, such as /load/script, that match `keys`."""
    return dict(_map_text(value, lambda at, s: str(locate(path, s)) if re.fullmatch(keys, at) else s))


def _create(
    registry: Registry[T], kind: str, written: Document, path: Path, where: str, namespace: str | None
) -> T:
    filled = _map_text(written, lambda _, text: with_namespace(text, namespace))
    try:
        return convert(with_absolute_paths(filled, path), registry.load(kind), "", at=where)
    except InputError as error:
        # The message may quote a secret. It lacks the key's location if the registry or the class raised it.
        cause = Secrets(secret_values(written)).mask(str(error))
        raise InputError(f"{path}: {cause if cause.startswith(where) else f'{where}: {cause}'}") from None


def _map_text(value: Any, change: Callable[[str, str], str], where: str = "") -> Any:
    """Copy a document, replacing each string by `change(where, text)`. `where` is like /load/script."""
    if isinstance(value, dict):
        return {key: _map_text(v, change, f"{where}/{quote_plus(str(key))}") for key, v in value.items()}
    if isinstance(value, list):
        return [_map_text(each, change, where) for each in value]
    return change(where, value) if value and isinstance(value, str) else value
