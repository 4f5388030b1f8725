"""Recognises a framework's objects by the names of their classes, so that no framework has to be imported."""

import functools


@functools.lru_cache(maxsize=1024)
def lineage(cls: type) -> frozenset[str]:
    """Name a class and its bases by their top-level packages, since frameworks move classes between modules.

    >>> import json
    >>> "json.JSONDecodeError" in lineage(json.decoder.JSONDecodeError)
    True
    """
    return frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)


def is_a(value: object, *kinds: str) -> bool:
    """Return whether a value is an instance of any of these classes, each given as `package.Class`."""
    cls: type = type(value)
    return not lineage(cls).isdisjoint(kinds)
