"""What a pipeline reports of one decision: its confidence at each stage, and whether it was right."""

from typing import Annotated

from msgspec import Meta, Struct

from faultstream.documents import convert
from faultstream.errors import InputError

MAX_STAGES = 32
"""Of one decision."""
MAX_STAGE_NAMES = 100
"""Of one run, as each becomes a series."""


class Stage(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    confidence: Annotated[float, Meta(ge=0, le=1)]


Stages = Annotated[tuple[Stage, ...], Meta(max_length=MAX_STAGES)]
"""In the order they ran, so the last has the final confidence. A mapping's order would not survive JSON."""


class Decision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    stages: Stages = ()
    correct: bool | None = None
    """None where the truth is not known."""

    def __post_init__(self) -> None:
        if not self.stages and self.correct is None:
            raise ValueError('needs "stages", "correct" or both')


class DecisionReader:
    """Checks one run's reports. A report is taken whole or not at all.

    >>> DecisionReader().read({"stages": [{"name": "triage", "confidence": 85}]})
    Traceback (most recent call last):
    faultstream.errors.InputError: the report: stages[0].confidence: Expected `float` <= 1.0
    """

    def __init__(self) -> None:
        self._names: set[str] = set()

    def read(self, report: object) -> list[Decision]:
        """Take one decision, or a list of them."""
        if isinstance(report, list):
            decisions = convert(report, list[Decision], "the report")
        else:
            decisions = [convert(report, Decision, "the report")]
        names = self._names | {stage.name for decision in decisions for stage in decision.stages}
        if len(names) > MAX_STAGE_NAMES:
            raise InputError(
                f"the report: takes the run over its limit of {MAX_STAGE_NAMES} stage names; "
                "name a stage after its job, and not after an item"
            )
        self._names = names
        return decisions
