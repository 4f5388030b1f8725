"""The signals that every campaign with load watches for, as checks of an experiment."""

from typing import Any

from faultstream.runs.figures import ERRORS, P99, THROUGHPUT

RECOVERY = "recovery"
"""The system was not back at its own baseline in time."""
ABORT = "abort"
"""The fault had to be removed early."""

_STANDARD_CHECKS = (
    {"name": "errors", "series": ERRORS.series, "below": "5%", "during": "fault"},
    # Load that gets no answer at all may have no error ratio either, and would pass for healthy.
    {"name": "errors", "series": THROUGHPUT.series, "above": "0.05x", "during": "fault"},
    # Against the run's own baseline, so that the order of the injections does not move the bar.
    {"name": "latency", "series": P99.series, "below": "3x", "during": "fault"},
)


def with_standard_checks(checks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A check of the user's replaces the standard ones of its name. Theirs keep their place, for errors."""
    names = {check.get("name") for check in checks}
    return checks + [check for check in _STANDARD_CHECKS if check["name"] not in names]
