"""Asks a model about one candidate fault at a time. The model never sees an outcome or another answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import structs

from faultstream.campaigns import briefing
from faultstream.campaigns.records import Candidate
from faultstream.campaigns.space import Space
from faultstream.clients.models.answers import answer, read_object
from faultstream.clients.models.api import excerpt
from faultstream.clients.models.conversation import Prompt, Request
from faultstream.clients.models.model import Model
from faultstream.errors import InputError
from faultstream.offline.study.components.prediction import DEGRADED_SHARE
from faultstream.offline.study.figures import MB
from faultstream.offline.study.own_predictions import BaselineMeans, Hypothesis, ModelAnswer
from faultstream.offline.study.own_runs import study_run, with_usual_names
from faultstream.offline.study.records import CPU, MEMORY
from faultstream.runs.phase_means import load_means, summarise_recording
from faultstream.runs.recording import Recording, is_recording

TEMPERATURE = 0.7

_SHOWN = {CPU: ("cpu_cores", 1), MEMORY: ("memory_mb", MB), "requests:rate": ("requests_per_s", 1)}
_TASK = "A system of services is under a steady load. One fault is about to be injected. Predict its effect."
_FORM = f"""\
Reply with one JSON object and nothing else. It has three keys:
- "reasoning": a sentence or two.
- "throughput": "falls" if successful responses per second, over the time of the fault, will be more than \
{DEGRADED_SHARE:.0%} below the baseline, or else "holds".
- "weakness": true if any of the signals will fire, or else false."""


@dataclass(frozen=True)
class Question:
    """One request to be made: a model, a candidate, and the number of the sample."""

    model: Model
    candidate: Candidate
    sample: int


def open_questions(
    space: Space, models: Sequence[Model], samples: int, answered: Iterable[Hypothesis]
) -> list[Question]:
    """List the unanswered questions in rounds, so that a budget is spread over all candidates and models."""
    done = {(each.arm, each.candidate, each.sample) for each in answered}
    return [
        Question(model, candidate, sample)
        for sample in range(1, samples + 1)
        for candidate in space.candidates
        for model in models
        if (model.name.arm, candidate.id, sample) not in done
    ]


async def read_baseline(run: Path) -> BaselineMeans:
    """Average a run's baseline phase. Nothing later is kept, so the run may have had faults."""
    if not is_recording(run / "recording"):
        raise InputError(f"{run}: holds no recording; give the folder of one run, with its verdict.json")
    recording = Recording(run / "recording")
    try:
        study_run(recording)  # Refuses a run that has no phases.
    except ValueError as error:
        raise InputError(f"{run}: {error}") from error
    summary = with_usual_names(await summarise_recording(recording))
    means = structs.asdict(load_means(summary, "baseline"))
    load = {name: value for name, value in means.items() if value is not None}
    if not load:
        raise InputError(f"{run}: its baseline has no load, so there is no throughput to predict")
    services: dict[str, dict[str, float]] = {}
    for metric, (name, unit) in _SHOWN.items():
        if pooled := summary.pooled["baseline"].get(metric):
            for service, mean in pooled.service_means.items():
                services.setdefault(service, {})[name] = mean / unit
    return BaselineMeans(load=load, services=services)


class Predictor:
    """Builds the prompt from the fault space and its baseline, and turns a reply into a `Hypothesis`."""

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
        reply = await answer(model, request, partial(read_object, schema=ModelAnswer), about)
        if not reply.replied:  # An outage is not the model's mistake, so it must not be stored as one.
            raise InputError(
                f"{model.name}: gave no reply for {about}: {reply.failures[-1]}; "
                "what is finished is kept, so give the same --out again to go on"
            )
        return Hypothesis(
            arm=model.name.arm,
            candidate=candidate.id,
            sample=question.sample,
            guess=reply.value and structs.replace(reply.value, reasoning=excerpt(reply.value.reasoning)),
            failures=reply.failures,
        )


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
