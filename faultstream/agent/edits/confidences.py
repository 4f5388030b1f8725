"""The edit of `corrupted_confidence`."""

from decimal import Decimal
from typing import Any

from faultstream.agent.calls import Change
from faultstream.agent.edits.distortions import moved_confidence
from faultstream.agent.edits.parts import read_parts
from faultstream.agent.edits.revision import Revision
from faultstream.agent.edits.selection import Selection, with_repetitions
from faultstream.agent.edits.statements import Statement, find_statements, restate
from faultstream.agent.rules.tools import ConfidenceParams

_CONFIDENCE_PLACES = 4


def wrong_confidences(document: Any, params: ConfidenceParams, seed: str) -> tuple[Any, list[Change]]:
    """Distort confidences within their range. Values up to 1 are fractions, and larger ones are percentages.

    >>> halfway = ConfidenceParams(magnitude=0.5)
    >>> wrong_confidences({"score": [0.6, 250], "text": "60% sure"}, halfway, "seed")[0]
    {'score': [0.8, 250], 'text': '80% sure'}
    """
    root, selection = read_parts(document), Selection(params.fields)
    scores = [each for each in find_statements(root) if 0 <= each.value <= 100]
    chosen = with_repetitions(scores, [selection.selects(each) for each in scores])
    revision = Revision(root)
    restate(revision, ((each, _wrong_confidence(each, params, seed)) for each in chosen))
    return revision.apply()


def _wrong_confidence(score: Statement, params: ConfidenceParams, seed: str) -> Decimal:
    is_percent = score.value > 1 or (score.mention is not None and score.mention.context.is_percent)
    # JSON often writes 1.0 as 1, so a whole 0 or 1 may become a fraction. A whole percentage stays whole.
    stays_whole = is_percent and not score.places
    places = 0 if stays_whole else max(_CONFIDENCE_PLACES, score.places)
    return moved_confidence(score.value, 100 if is_percent else 1, places, params, seed)
