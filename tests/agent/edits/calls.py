"""Short ways to call the edits."""

from faultstream.agent.edits import wrong_confidences, wrong_values
from faultstream.agent.rules.tools import ConfidenceParams, WrongValuesParams


def wrong(document, seed="seed", **params):
    return wrong_values(document, WrongValuesParams(**params), seed)


def overconfident(document, seed="seed", **params):
    return wrong_confidences(document, ConfidenceParams(**params), seed)


def pointers(edit):
    return [change.pointer for change in edit[1]]


def befores(edit):
    return [change.before for change in edit[1]]
