"""Finds the call at which a rule with a `position` fires, among all the calls of a run."""

from faultstream.agent.rules import Rule
from faultstream.agent.rules.base import call_at

_CLOSING_CALLS = 3
"""How many calls to other tools a run may end with, as it stores, checks and reports its result."""
_LAST_PART = 0.7
"""From this share of the run on, a call is late enough if the run's closing calls may be all that follow."""


class RunPosition:
    """A position among all the calls of a run, for a rule that may be able to hit only some of them.

    Nothing shows that a call is a tool's last. So a `late` rule fires before its mark if, at the pace of its
    calls so far, it may get no further one.
    """

    def __init__(self, rule: Rule, expected_calls: int) -> None:
        assert rule.position
        self._rule, self._expected_calls = rule, expected_calls
        self._mark = call_at(rule.position, expected_calls)
        self._calls = self._latest = self._spacing = 0

    def note(self, number: int) -> None:
        """Note the number in the run of a call that the rule could hit."""
        if self._latest:
            self._spacing = max(self._spacing, number - self._latest)
        self._calls, self._latest = self._calls + 1, number

    @property
    def is_reached(self) -> bool:
        return self._latest >= self._mark or (self._rule.position == "late" and self._may_be_last())

    @property
    def shortfall(self) -> str:
        return (
            f"{self._rule.position} is call {self._mark} of the {self._expected_calls} expected, "
            f"and the last that it could hit was call {self._latest}"
        )

    def _may_be_last(self) -> bool:
        calls_left, closing = self._expected_calls - self._latest, self._closing_calls()
        if not closing:
            return False
        if calls_left <= 1 or self._spacing > calls_left:
            return True
        if self._latest < _LAST_PART * self._expected_calls:
            return False
        return not self._spacing or (closing > 1 and self._spacing > calls_left - closing)

    def _closing_calls(self) -> int:
        """Return how many calls that the rule cannot hit may end the run."""
        rule, shares_the_run = self._rule, self._calls < self._latest
        if rule.tool or rule.path != "*":
            return _CLOSING_CALLS
        if rule.service or rule.sender or rule.methods:
            return _CLOSING_CALLS if shares_the_run else 1
        return int(shares_the_run and bool(rule.hits))
