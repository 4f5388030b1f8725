"""Running statistics of a check's series over one phase or fault."""

import math
from collections import defaultdict
from collections.abc import Callable
from copy import copy

from msgspec import Struct, field

from faultstream.streams.conventions import measure_of
from faultstream.streams.stages.readings import Marks, Reading


class Tally(Struct):
    """Running statistics of one series."""

    count: int = 0
    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    at_least: bool = False
    """Whether some value was only a lower bound, and so is every statistic."""
    hole: int = 0
    longest_hole: int = 0
    """The most windows in a row without a value."""
    infinite: int = 0
    """How many values were infinite. They are left out of the total and the mean."""
    growing: int = 0
    growing_total: float = 0.0
    """The count and total of the latencies that were only the age of requests still waiting."""

    def add(self, value: float | None, at_least: bool = False, growing: bool = False) -> None:
        if value is None:
            self.hole += 1
            self.longest_hole = max(self.longest_hole, self.hole)
            return
        self.count += 1
        if math.isinf(value):
            self.infinite += 1
        else:
            self.total += value
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        self.at_least |= at_least
        self.hole = 0
        if growing:
            self.growing, self.growing_total = self.growing + 1, self.growing_total + value

    @property
    def mean(self) -> float:
        """The age of a waiting request may raise a mean latency but not lower it, since the wait goes on."""
        mean = self.total / (self.count - self.infinite)
        if 0 < self.growing < self.count:
            return max(mean, (self.total - self.growing_total) / (self.count - self.growing))
        return mean


class Span(Struct):
    """The tallies of all series that a check matches, over one phase or fault."""

    windows: int = 0
    series: dict[str, Tally] = {}
    services: dict[str, Tally] = {}
    """The same with replicas folded, so that a pod's replacement inherits its coverage and baseline."""
    unseen: Tally = field(default_factory=Tally)
    """The tally that a series starts from if it first appears later in the span."""

    def add(self, reading: Reading, marks: Marks, absent: float | None, fold: Callable[[str], str]) -> None:
        """`absent` is the value of a series that the reading lacks, if it has one."""
        self.windows += 1
        replicas = defaultdict(list)
        for name, value in reading.items():
            replicas[fold(name)].append(value)
        means = {service: sum(values) / len(values) for service, values in replicas.items()}
        bounded = {name for name in marks.at_least if name in reading}
        ages = {name for name in marks.pending if measure_of(name) == "latency"}
        for tallies, values, at_least in (
            (self.series, reading, bounded),
            (self.services, means, set(map(fold, bounded))),
        ):
            tallies |= {name: copy(self.unseen) for name in values if name not in tallies}
            for name, tally in tallies.items():
                tally.add(values.get(name, absent), name in at_least, name in ages)
        self.unseen.add(absent)
