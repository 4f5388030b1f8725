"""Defines `Written`, the position in a run's result files that a checkpoint stores."""

import math

from msgspec import Struct, field

from faultstream.events import Alert

ThresholdChanges = dict[str, list[tuple[float, float]]]
"""Maps each detector to (window end, new threshold) pairs, one for each change of its threshold."""


class Written(Struct):
    """How far a run's result files have got. With it, another process can go on writing them."""

    last_row: float = -math.inf
    """The time of the last row of scores.csv."""
    row_time: float = -math.inf
    row: dict[str, float | None] = {}
    """The scores of the window at `row_time`, until every detector's has come."""
    thresholds: ThresholdChanges = {}
    settled_bytes: int = 0
    """The length of the part of alerts.jsonl that no longer changes."""
    is_sorted: bool = True
    """Whether every settled alert opened before every other."""
    unsettled: list[Alert] = field(default_factory=list)
    """The open alerts, and the closed ones that an open one will come before."""
    alert_log_bytes: int = 0
    fault_log_bytes: int = 0
