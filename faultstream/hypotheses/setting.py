"""What the predictions for one fault space start from. It is fixed when their folder is begun."""

from dataclasses import asdict
from pathlib import Path

from faultstream.campaigns.space import Space
from faultstream.errors import InputError
from faultstream.injectors.faults import Latency
from faultstream.offline.study.figures import MB
from faultstream.offline.study.figures_corrected import served
from faultstream.offline.study.measuring import measure_one
from faultstream.offline.study.own_predictions import BaselineMeans, HypothesesFolder, HypothesesManifest
from faultstream.offline.study.own_runs import study_run
from faultstream.offline.study.records import CPU, MEMORY, Measured
from faultstream.runs.recording import Recording, is_recording

MILD_DELAY_S = 0.05

_SHOWN = {CPU: ("cpu_cores", 1), MEMORY: ("memory_mb", MB), "requests:rate": ("requests_per_s", 1)}


async def begin_or_resume(
    folder: HypothesesFolder, space: Space, baseline_run: Path | None
) -> HypothesesManifest:
    if heading := folder.heading():
        if heading.digest != space.digest:
            raise InputError(
                f"{folder.path}: holds predictions for another file, or another version of it; "
                "choose another --out"
            )
        return heading
    if baseline_run is None:
        raise InputError(
            "models need a baseline; give --baseline-run, the folder of any run on this system, or --against"
        )
    heading = HypothesesManifest(
        digest=space.digest, baseline=await read_baseline(baseline_run), mild=mild_in(space)
    )
    folder.begin(heading)
    return heading


def mild_in(space: Space) -> tuple[str, ...]:
    """To the practitioner's heuristic every fault does harm, except for a short delay."""
    faults = (step.fault for (step,) in space.plan(space.candidates).faults)
    return tuple(
        candidate.id
        for candidate, fault in zip(space.candidates, faults, strict=True)
        if isinstance(fault, Latency) and fault.delay <= MILD_DELAY_S
    )


async def read_baseline(run: Path) -> BaselineMeans:
    """Nothing from after the baseline phase is kept, so the run may have had faults."""
    measured = await _measure(run)
    load = {name: value for name, value in asdict(served(measured, "baseline")).items() if value is not None}
    if not load:
        raise InputError(f"{run}: its baseline has no load, so there is no throughput to predict")
    services: dict[str, dict[str, float]] = {}
    for metric, (name, unit) in _SHOWN.items():
        if pooled := measured.summary.pooled["baseline"].get(metric):
            for service, mean in pooled.service_means.items():
                services.setdefault(service, {})[name] = mean / unit
    return BaselineMeans(load=load, services=services)


async def _measure(run: Path) -> Measured:
    if not is_recording(run / "recording"):
        raise InputError(f"{run}: holds no recording; give the folder of one run, with its verdict.json")
    try:
        recorded = study_run(Recording(run / "recording"))
    except ValueError as error:
        raise InputError(f"{run}: {error}") from error
    return await measure_one(recorded)
