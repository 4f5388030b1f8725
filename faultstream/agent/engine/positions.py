"""Finds the call at which a rule with a `position` fires, among all the calls of a run."""

from faultstream.agent.rules import Rule
from faultstream.agent.rules.base import call_at

_LAST_QUARTER = 0.75


class RunPosition:
    """A position among all the calls of a run, for a rule that may be able to hit only some of them."""

    def __init__(self, rule: Rule, expected_calls: int) -> None:
        assert rule.position
        self._expected_calls = expected_calls
        self._mark = call_at(rule.position, expected_calls)
        self._is_late = rule.position == "late"
        self._is_narrow = rule.path != "*" or any(
            (rule.hits, rule.service, rule.sender, rule.tool, rule.methods)
        )
        self._latest = self._spacing = 0

    def note(self, number: int) -> None:
        """Note the number in the run of a call that the rule could hit."""
        if self._latest:
            self._spacing = max(self._spacing, number - self._latest)
        self._latest = number

    @property
    def is_reached(self) -> bool:
        return self._latest >= self._mark or (self._is_late and self._is_narrow and self._may_be_last())

    def _may_be_last(self) -> bool:
        """Return whether the rule may get no further call, in which case waiting for the mark would miss."""
        calls_left = self._expected_calls - self._latest
        if calls_left <= 1:  # A run often ends with another tool, such as the one that stores its result.
            return True
        if not self._spacing:
            return self._latest >= _LAST_QUARTER * self._expected_calls
        return self._spacing > calls_left
