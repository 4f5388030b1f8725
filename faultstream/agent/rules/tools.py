"""Defines the rules that break an agent's calls to its tools, with one class per type."""

from typing import Annotated, Literal

from msgspec import Meta, field

from faultstream.agent.calls import Call
from faultstream.agent.rules.base import BaseRule, Name, Params, Seconds


class Timeout(BaseRule, frozen=True, kw_only=True, tag="timeout"):
    """Answer 504 after a wait. With `commit`, the call is delivered nonetheless."""

    class _Params(Params, frozen=True, kw_only=True):
        delay_s: Seconds = 30.0
        commit: bool = False

    params: _Params = _Params()


class RateLimit(BaseRule, frozen=True, kw_only=True, tag="rate_limit"):
    """Answer 429."""

    class _Params(Params, frozen=True, kw_only=True):
        retry_after_s: Seconds = 1.0

    params: _Params = _Params()


class DataRule(BaseRule, frozen=True, kw_only=True):
    """The base of the rules that corrupt what a tool returns. They spare a model unless a filter names it."""

    hits = "read"

    def suits(self, call: Call) -> bool:
        is_aimed = bool(self.service or self.tool or self.path.strip("/*"))
        return super().suits(call) and (call.to != "model" or is_aimed)


class SchemaDrift(DataRule, frozen=True, kw_only=True, tag="schema_drift"):
    """Rename keys of the reply."""

    class _Params(Params, frozen=True, kw_only=True):
        rename: dict[str, Name] = field(default_factory=dict)
        """Maps each old key to its new name. `{"*": "*_v2"}` renames every key of data."""

    params: _Params = _Params()


class StaleData(DataRule, frozen=True, kw_only=True, tag="stale_data"):
    """Answer with what the resource held before."""


class WrongValuesParams(Params, frozen=True, kw_only=True):
    """The `params` of `silently_wrong_values`."""

    fields: tuple[Name, ...] = ()
    mode: Literal["delta", "garble"] = "delta"
    magnitude: Annotated[float, Meta(gt=0, le=1000)] = 0.1
    in_text: bool = True
    """With false, a number that stands among other text stays true, and so can give the wrong one away."""


class SilentlyWrongValues(DataRule, frozen=True, kw_only=True, tag="silently_wrong_values"):
    """Alter values of the reply, and keep its keys and types."""

    params: WrongValuesParams = WrongValuesParams()


class ConfidenceParams(Params, frozen=True, kw_only=True):
    """The `params` of `corrupted_confidence`."""

    fields: tuple[Name, ...] = (
        *("confidence", "*_confidence", "confidence_*", "confidences", "confident", "certainty"),
        *("probability", "probabilities", "score", "scores"),
    )
    mode: Literal["inflate", "deflate", "invert", "random"] = "inflate"
    magnitude: Annotated[float, Meta(gt=0, le=1)] = 0.9
    """How far a score moves towards the value that `mode` aims at. With 1, the score moves all the way."""


class CorruptedConfidence(BaseRule, frozen=True, kw_only=True, tag="corrupted_confidence"):
    """Change only the confidence scores of the reply. It hits writes too, as models are called by POST."""

    params: ConfidenceParams = ConfidenceParams()


class PartialWrite(BaseRule, frozen=True, kw_only=True, tag="partial_write"):
    """Deliver a write and report failure, or deliver half of a batch and report success."""

    class _Params(Params, frozen=True, kw_only=True):
        mode: Literal["lost_ack", "subset"] = "lost_ack"
        fields: tuple[Name, ...] = ()

    hits = "write"
    params: _Params = _Params()


class Unreachable(BaseRule, frozen=True, kw_only=True, tag="unreachable"):
    """Close the connection at once."""


class DelayParams(Params, frozen=True, kw_only=True):
    """The `params` of `slow` and `delay`."""

    delay_s: Seconds = 5.0


class Slow(BaseRule, frozen=True, kw_only=True, tag="slow"):
    """Deliver the call at once, and hold its reply back."""

    params: DelayParams = DelayParams()


class Hang(BaseRule, frozen=True, kw_only=True, tag="hang"):
    """Neither deliver nor answer."""
