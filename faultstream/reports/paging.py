"""What the user's own alerting rules made of a fault, in words."""

from typing import Literal

from faultstream.durations import format_duration
from faultstream.events import Page, Paging
from faultstream.series import format_series

TONES: dict[str, Literal["good", "bad", "warn"]] = {"paged": "good", "nobody": "bad", "unknown": "warn"}
_RULES_NAMED = 5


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
    """Return all there is to say besides the pages themselves."""
    said = []
    if paging.outcome == "nobody":
        said.append(
            f"No rule that counts began to fire in the {format_duration(paging.watched_s)} from its start."
        )
    said += (
        f"Not counted, since {page.objection}: {alert(page)}." for page in paging.not_counted[:_RULES_NAMED]
    )
    if paging.unknown:
        said.append(("Others may have fired: " if paging.pages else "") + f"{paging.unknown}.")
    if rules := paging.already_firing:
        more = f" and {len(rules) - _RULES_NAMED} more" if rules[_RULES_NAMED:] else ""
        said.append(f"Already firing, so not counted: {', '.join(rules[:_RULES_NAMED])}{more}.")
    return said
