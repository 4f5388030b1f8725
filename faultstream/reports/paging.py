"""Describes, for reports, whether the user's own Prometheus alerting rules fired (paged) during a fault."""

from typing import Literal

from faultstream.durations import format_duration
from faultstream.events import Page, Paging
from faultstream.series import format_series

TONES: dict[str, Literal["good", "bad", "warn"]] = {"paged": "good", "nobody": "bad", "unknown": "warn"}
_MAX_RULES_LISTED = 5


def headline(paging: Paging) -> str:
    if paging.pages:
        return f"paged after {format_duration(paging.pages[0].delay_s)}"
    return "paged nobody" if paging.outcome == "nobody" else "unknown"


def alert(page: Page) -> str:
    return format_series(page.rule, page.labels)


def timing(page: Page) -> str:
    """
    >>> timing(Page(rule="Slow", labels={}, delay_s=130, during="recovery", for_s=120))
    'fired after 2m10s, in recovery (for: 2m)'
    """
    late = ", in recovery" if page.during == "recovery" else ""
    held = f" (for: {format_duration(page.for_s)})" if page.for_s else ""
    return f"fired after {format_duration(page.delay_s)}{late}{held}"


def remarks(paging: Paging) -> list[str]:
    """Return sentences on rules that did not fire, were not counted, or whose state is unknown."""
    messages = []
    if paging.outcome == "nobody":
        messages.append(
            f"No rule that counts began to fire in the {format_duration(paging.watched_s)} from its start."
        )
    messages += (
        f"Not counted, since {page.objection}: {alert(page)}."
        for page in paging.not_counted[:_MAX_RULES_LISTED]
    )
    if paging.unknown:
        messages.append(("Others may have fired: " if paging.pages else "") + f"{paging.unknown}.")
    if rules := paging.already_firing:
        more = f" and {len(rules) - _MAX_RULES_LISTED} more" if rules[_MAX_RULES_LISTED:] else ""
        messages.append(f"Already firing, so not counted: {', '.join(rules[:_MAX_RULES_LISTED])}{more}.")
    return messages
