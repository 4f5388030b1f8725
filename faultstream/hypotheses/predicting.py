"""Asking a model about one candidate at a time. It is never shown an outcome, or another answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from faultstream.campaigns import briefing
from faultstream.campaigns.space import Candidate, Space
from faultstream.clients.models.answers import answer, read_object
from faultstream.clients.models.api import quoted
from faultstream.clients.models.conversation import Prompt, Request
from faultstream.clients.models.model import Model
from faultstream.errors import InputError
from faultstream.offline.study.hypotheses import DEGRADED_SHARE
from faultstream.offline.study.own_predictions import BaselineMeans, Hypothesis, ModelAnswer

TEMPERATURE = 0.7

_TASK = "A system of services is under a steady load. One fault is about to be injected. Predict its effect."
_FORM = f"""\
Reply with one JSON object and nothing else. It has three keys:
- "reasoning": a sentence or two.
- "throughput": "falls" if successful responses per second, over the time of the fault, will be more than \
{DEGRADED_SHARE:.0%} below the baseline, or else "holds".
- "weakness": true if any of the signals will fire, or else false."""


@dataclass(frozen=True)
class Question:
    model: Model
    candidate: Candidate
    sample: int


def open_questions(
    space: Space, models: Sequence[Model], samples: int, answered: Iterable[Hypothesis]
) -> list[Question]:
    """In rounds, so that a budget which runs out has been spread over all candidates and models."""
    done = {(each.arm, each.candidate, each.sample) for each in answered}
    return [
        Question(model, candidate, sample)
        for sample in range(1, samples + 1)
        for candidate in space.candidates
        for model in models
        if (model.name.arm, candidate.id, sample) not in done
    ]


class Predictor:
    def __init__(self, space: Space, baseline: BaselineMeans, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        figures = {"the clients' load": baseline.load} | baseline.services
        self._preamble = (
            _TASK,
            briefing.call_graph(space),
            briefing.section("Baseline", (f"{who}: {_listed(own)}" for who, own in figures.items())),
            briefing.signals(space),
        )

    def prompt(self, candidate: Candidate) -> str:
        settings = ", ".join(f"{key} {value}" for key, value in candidate.fault.items())
        return "\n\n".join((*self._preamble, f"The fault: {candidate.description} [{settings}]", _FORM))

    async def predict(self, question: Question) -> Hypothesis:
        model, candidate = question.model, question.candidate
        about = f"{candidate.id}, sample {question.sample}"
        request = Request((Prompt(self.prompt(candidate)),), self._max_tokens, TEMPERATURE)
        said = await answer(model, request, partial(read_object, schema=ModelAnswer), about)
        if not said.replied:  # An outage is not the model's mistake, so it must not be stored as one.
            raise InputError(
                f"{model.name}: gave no reply for {about}: {said.failures[-1]}; "
                "what is finished is kept, so give the same --out again to go on"
            )
        return Hypothesis(
            arm=model.name.arm,
            candidate=candidate.id,
            sample=question.sample,
            guess=said.value and structs.replace(said.value, reasoning=quoted(said.value.reasoning)),
            failures=said.failures,
        )


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
