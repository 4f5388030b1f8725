"""Titles and number formats for `faultstream study`, shared by its terminal, HTML and LaTeX output."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from faultstream.offline.study.dataframes import json_safe
from faultstream.offline.study.output.headlines import Headline
from faultstream.runs.wording import UNDEFINED

COMPONENTS = {
    1: "Tool against tool",
    2: "Overhead per pod",
    3: "Fault selection",
    4: "Hypotheses: balanced accuracy",
    5: "Impact detection",
}
QUESTIONS = {
    1: "Does the application fare differently when another tool injects the same fault?",
    2: "What does the application use with no chaos tool, with an idle one, and during a fault?",
    3: "Which way of choosing faults finds the most kinds of weakness in the fewest injections?",
    4: "Can a language model tell beforehand whether a fault will lower throughput?",
    5: "Can a detector tell a fault from normal running, by infrastructure metrics alone?",
}
DETECTION_NOTE = (
    "A fault is detected when an alert opens during it. A false alert that is still open earns nothing, "
    "so a detector can have a high AUC and few detections. Quiet runs had no fault."
)


def figure(value: object, digits: int = 4) -> str:
    """Format a cell for display. The CSV and JSON files keep every digit.

    >>> [figure(value) for value in (0.87102, 29299.455, 6.67438e-05, 1200, True, None, "a1")]
    ['0.871', '29299', '6.674e-05', '1200', 'yes', '-', 'a1']
    """
    match json_safe(value):
        case None:
            return UNDEFINED
        case bool(flag):
            return "yes" if flag else "no"
        case float(number):
            # Adding zero drops the sign of a negative zero.
            return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e12 else f"{number + 0:.{digits}g}"
        case other:
            return str(other)


def ours(headline: Headline) -> str:
    """Format our figure with enough digits to compare it with the published one."""
    return figure(headline.ours, 6 if isinstance(headline.ours, float) and abs(headline.ours) >= 1 else 4)


def published(headline: Headline) -> str:
    return figure(headline.published and headline.published.value, 6)


def tolerance(headline: Headline) -> str:
    allowed = headline.published and headline.published.tolerance
    return f"±{np.format_float_positional(allowed) if allowed > 1e-6 else allowed}" if allowed else "exact"


def tally(headlines: Sequence[Headline]) -> str:
    """Say how many of the headlines agree with the published ones."""
    counts = Counter(headline.agreement for headline in headlines)
    compared = counts["agrees"] + counts["differs"]
    if not compared:
        return "None of the study's headline figures could be computed"
    rest = f"; {counts['not computed']} not computed" if counts["not computed"] else ""
    return f"{counts['agrees']} of {compared} headline figures agree with the study{rest}"
