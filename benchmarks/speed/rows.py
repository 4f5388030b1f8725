"""One row of the speed table: a figure from each of several trials, and the target for their median."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    trials: Sequence[float]
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        """A line of a Markdown table, with the columns of `HEADER`."""
        median = statistics.median(self.trials)
        spread = f"{_figure(min(self.trials))} to {_figure(max(self.trials))}"
        return f"| {self.what} | {_figure(median)}{self.unit} | {spread} | {self._verdict(median)} |"

    def _verdict(self, median: float) -> str:
        if self.at_least is not None:
            target, is_met = f"At least {self.at_least:,g}", median >= self.at_least
        elif self.at_most is not None:
            target, is_met = f"At most {self.at_most:,g}", median <= self.at_most
        else:
            return ""
        return f"{target}: {'met' if is_met else 'MISSED'}"


HEADER = "| Work | Median | Lowest to highest | Target |\n|---|---|---|---|"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
