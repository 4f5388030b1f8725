"""What a detector is told of each series: its role, which way is bad, and what it measures."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from faultstream.events import Direction, Role

Mask = NDArray[np.bool_]
Measure = Literal["up", "success", "errors", "latency", "requests", "work"]
"""`success` is a share of requests, and `work` any other rate of the application's, such as jobs a second."""

HARMFUL_SLOWDOWN = 1.75
"""The multiple of its level from which users feel a latency."""


@dataclass(frozen=True)
class Meaning:
    """What one series means."""

    role: Role | None = None
    """None if nothing tells. It then counts as a resource, or as a symptom in a run that has none."""
    bad: Direction = "both"
    min_change: float | None = None
    """The least move that matters, in the series' own unit, if the user or the source gave one."""
    measure: Measure | None = None
    unit_s: float | None = None
    """For a latency or another duration, its unit in seconds, if that is known."""
    is_tail: bool = False
    """For a latency, whether it is a high quantile or a maximum, which a few slow requests can move."""
    is_outbound: bool = False
    """For a latency, whether it times the calls that the service makes, and not those that it answers."""
    is_ratio: bool = False
    """For errors, whether they are a share of the requests, and not a count or a rate."""
    is_per_minute: bool = False
    """For errors or requests, whether they are a rate a minute, and not a second."""
    is_percent: bool = False
    """Whether a share of errors runs to 100."""
    drifts: bool = False
    """Whether it is a share from 0 to 1 in which a slow change of a few percent is a fault."""
    counts_replicas: bool = False
    """Whether it is `instances{service=...}`, which the pipeline adds for every service."""
    why: str = ""
    """Where the role comes from, in words."""


@dataclass(frozen=True)
class Roles:
    """The meanings of a window's columns, as arrays with one entry for each."""

    symptom: Mask
    traffic: Mask
    resource: Mask
    """The series that are known to be resources. One without a role is in none of these three."""
    named: Mask
    """The symptoms that are known as such, and not merely taken for symptoms in a run that has none."""
    bad: NDArray[np.float64]
    """1 where a rise is bad, -1 where a fall is, and 0 where both are."""
    min_change: NDArray[np.float64]
    """0 where none was given."""
    counts_replicas: Mask
    up: Mask
    success: Mask
    errors: Mask
    latency: Mask
    requests: Mask
    is_tail: Mask
    is_outbound: Mask
    is_ratio: Mask
    is_per_minute: Mask
    is_percent: Mask
    drifts: Mask
    unit_s: NDArray[np.float64]

    def __getitem__(self, columns: slice | NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, each.name)[columns] for each in fields(self)))

    @cached_property
    def per_second(self) -> NDArray[np.float64]:
        """The factor that turns each rate into one a second."""
        return np.where(self.is_per_minute, 1 / 60, 1.0)

    @cached_property
    def longest_unit_s(self) -> NDArray[np.float64]:
        """`unit_s`, or a second for a latency without one. What is a trifle in seconds is one in any unit."""
        return np.where(self.latency, np.nan_to_num(self.unit_s, nan=1.0), self.unit_s)

    @np.errstate(over="ignore", invalid="ignore")
    def is_slight(
        self, values: NDArray[np.float64], usual: NDArray[np.float64], at: NDArray[np.intp] | None = None
    ) -> Mask:
        """Which series are too near `usual` to harm, by their `min_change` or as a latency.

        The values are those of the columns `at`, or else of the first columns.
        """
        columns = slice(len(values)) if at is None else at
        least, is_latency = self.min_change[columns], self.latency[columns]
        is_fast = is_latency & (values <= HARMFUL_SLOWDOWN * usual)
        return np.where(least > 0, np.abs(values - usual) < least, is_fast)

    @classmethod
    def of(cls, meanings: Sequence[Meaning]) -> Self:
        # Most series share their meaning, as one object, with many others.
        ids = np.fromiter(map(id, meanings), np.intp, len(meanings))
        _, first, kind_of = np.unique(ids, return_index=True, return_inverse=True)
        return cls._of_each([meanings[index] for index in first])[kind_of]

    @classmethod
    def _of_each(cls, kinds: list[Meaning]) -> Self:
        def column(field: str, dtype: type = object) -> Any:
            return np.array([getattr(kind, field) for kind in kinds], dtype)

        role, measure, bad = column("role"), column("measure"), column("bad")
        named = role == "symptom"
        has_symptom = any(kind.role == "symptom" and not kind.counts_replicas for kind in kinds)
        return cls(
            symptom=named if has_symptom else named | ~role.astype(bool),
            traffic=role == "traffic",
            resource=role == "resource",
            named=named,
            bad=1.0 * (bad == "up") - (bad == "down"),
            min_change=np.nan_to_num(column("min_change", float)),
            **{name: measure == name for name in ("up", "success", "errors", "latency", "requests")},
            **{
                name: column(name, bool)
                for name in (
                    "is_tail",
                    "is_outbound",
                    "is_ratio",
                    "is_per_minute",
                    "is_percent",
                    "drifts",
                    "counts_replicas",
                )
            },
            unit_s=column("unit_s", float),
        )
