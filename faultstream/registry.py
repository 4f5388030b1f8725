"""Looks up classes by name for plug-in extension points: sources, injectors, readers and detectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from faultstream.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Registry(Generic[T]):
    """The built-in classes of one extension point, and those that installed packages add as entry points.

    A class's module is imported only when the class is asked for. Names ignore case, and "-" equals "_".
    """

    noun: str
    """What errors call an entry, such as "detector"."""
    base: type
    """The class that every entry must derive from."""
    group: str
    built_in: Mapping[str, str]
    """Maps each built-in name to "module:Class"."""

    def names(self) -> list[str]:
        """The built-in names in their order, then the plug-ins'."""
        return list(self._locations())

    def canonical(self, name: str) -> str:
        """Return a name as the registry spells it, or raise `InputError` if it is unknown."""
        if name in self.built_in:  # This avoids reading every installed package's entry points.
            return name
        known = {_key(each): each for each in self._locations()}
        if _key(name) not in known:
            raise InputError(f"{self.noun} {name!r} is unknown; choose from {', '.join(known.values())}")
        return known[_key(name)]

    def load(self, name: str) -> type[T]:
        """Import the class of this name. A plug-in that cannot be loaded raises `InputError`."""
        name = self.canonical(name)
        location = self.built_in.get(name) or self._locations()[name]
        error_prefix = f"{self.noun} {name!r}: the plug-in {location}"
        try:
            loaded = resolve_name(location)
        except Exception as error:  # A plug-in is someone else's code, and may raise anything.
            if name in self.built_in:
                raise
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(f"{error_prefix} failed to load: {cause}") from error
        if not (isinstance(loaded, type) and issubclass(loaded, self.base)):
            raise InputError(f"{error_prefix} is not a subclass of {self.group}.{self.base.__name__}")
        return cast(type[T], loaded)

    def _locations(self) -> dict[str, str]:
        # Plug-ins cannot override a built-in name, or a recording would replay differently on other machines.
        taken = set(map(_key, self.built_in))
        plugins = sorted((_key(each.name), each.value) for each in entry_points(group=self.group))
        return {**self.built_in, **{name: location for name, location in plugins if name not in taken}}


def require(condition: object, rule: str) -> None:
    """An `assert` for the plug-in conformance checks that still runs under `python -O`."""
    if not condition:
        raise AssertionError(rule)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")
