"""Defines the settings of a sweep, which are flags of the command and keywords in Python."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct

from faultstream.agent.rules.base import Count, Name, Persistence, Position
from faultstream.agent_bench.grid import SWEPT_FAULTS
from faultstream.documents import Duration, convert, seconds
from faultstream.errors import InputError, quoted

_LISTS = ("faults", "tools", "timings", "persistences")


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to sweep, and what must hold for a pass."""

    faults: tuple[Name, ...] = ()
    """Names in `SWEPT_FAULTS`, or "all". With none, each tool gets the usual faults for its kind."""
    tools: tuple[Name, ...] = ()
    """Globs of the tools to break. With none, all are broken."""
    timings: Annotated[tuple[Position, ...], Meta(min_length=1)] = ("early", "middle", "late")
    persistences: Annotated[tuple[Persistence, ...], Meta(min_length=1)] = ("transient",)
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 3
    seed: Annotated[int, Meta(ge=0)] = 1
    delay: Duration = seconds(1)
    timeout: Duration | None = None
    """How long a run may take. With none, the limit follows from the baseline's time."""
    max_runs: Count = 1000
    """The most runs with faults. It guards against a bill from the model's provider."""
    min_recovery: Annotated[float, Meta(ge=0, le=1)] | None = None
    strict: bool = False


def settings_from(given: Mapping[str, Any], origin: str) -> Settings:
    """Validate settings. One name may stand for a list of one."""
    lists = {key: [given[key]] for key in _LISTS if isinstance(given.get(key), str)}
    settings = convert({**given, **lists}, Settings, origin)
    for name in settings.faults:
        if name not in (*SWEPT_FAULTS, "all"):
            choices = ", ".join(SWEPT_FAULTS)
            raise InputError(f"{origin}: faults: {quoted(name)} is unknown; choose from {choices} and all")
    return settings
