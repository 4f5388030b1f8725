"""Reads a campaign file, which is an experiment with fault templates in place of faults.

Each template applied to each target is a candidate fault. A signal is a named check that a fault may break.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from msgspec import Meta, Struct, field, structs

from faultstream.campaigns.folder import Candidate, Outcome
from faultstream.documents import convert
from faultstream.errors import InputError
from faultstream.experiments.borrowing import lend
from faultstream.experiments.loading import digest_of, fault_kinds, plan_of, read_document
from faultstream.experiments.plan import Plan
from faultstream.experiments.spec import Count, ExperimentFile
from faultstream.experiments.spelling import respelled_fault
from faultstream.injectors.faults import BaseFault
from faultstream.runs.figures import ERRORS, P99, THROUGHPUT
from faultstream.sandbox.layout import CALLS, SERVICES
from faultstream.versioned import check_version

DEFAULT_BUDGET = 10
MAX_CANDIDATES = 10_000

RECOVERY = "recovery"
"""The signal that the system did not recover in time."""
ABORT = "abort"
"""The signal that the fault had to be removed early."""

_STANDARD_CHECKS = (
    {"name": "errors", "series": ERRORS.series, "below": "5%", "during": "fault"},
    # If no request is answered, the error ratio may be missing, so throughput is checked as well.
    {"name": "errors", "series": THROUGHPUT.series, "above": "0.05x", "during": "fault"},
    # The limit is relative to the run's own baseline, so that earlier injections do not affect it.
    {"name": "latency", "series": P99.series, "below": "3x", "during": "fault"},
)

Name = Annotated[str, Meta(min_length=1)]

_CATEGORIES = {
    **dict.fromkeys(("kill", "container-kill", "pause"), "pod"),
    **dict.fromkeys(("latency", "loss", "partition"), "network"),
    **dict.fromkeys(("cpu", "memory"), "resource"),
    "http-error": "application",
}


class _Template(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    fault: dict[str, Any]
    targets: list[Name] = []
    name: Name | None = None
    category: Name | None = None
    description: str | None = None


class _CampaignFile(ExperimentFile, frozen=True, kw_only=True):
    templates: list[_Template]
    targets: list[Name] = field(default_factory=list)
    budget: Count | None = None


_CAMPAIGN_ONLY_KEYS = set(_CampaignFile.__struct_fields__) - set(ExperimentFile.__struct_fields__)


@dataclass(frozen=True, kw_only=True)
class Space:
    """A validated campaign file: its candidate faults, and the experiment in which each is injected."""

    path: Path
    experiment: dict[str, Any]
    """The settings that every injection shares, as an experiment file would have them."""
    candidates: tuple[Candidate, ...]
    calls: tuple[tuple[str, str], ...]
    """The call graph, as (caller, callee)."""
    signals: tuple[str, ...]
    """The names of the checks that a fault can break."""
    budget: int
    name: str
    digest: str
    """A hash of everything that could change an outcome."""

    def untried(self, history: Sequence[Outcome]) -> list[Candidate]:
        tried = {outcome.candidate.id for outcome in history}
        return [candidate for candidate in self.candidates if candidate.id not in tried]

    def plan(self, candidates: Sequence[Candidate], labels: Mapping[str, str] | None = None) -> Plan:
        """Return the plan of an experiment that injects these candidates. With none, it is a control run."""
        document: dict[str, Any] = self.experiment | {"faults": [each.fault for each in candidates]}
        document["labels"] = {**document.get("labels", {}), **(labels or {})}
        if not candidates:
            document.pop("expect", None)
        plan = plan_of(document, self.path)
        faults = tuple(
            (replace(step, place=f"{candidate.id} ({candidate.template} on {candidate.target})"),)
            for candidate, (step,) in zip(candidates, plan.faults, strict=True)
        )
        return replace(plan, faults=faults)

    def experiment_text(self, candidate: Candidate) -> str:
        """Return an experiment file that reproduces one candidate from any folder.

        Users share results, so a value that may hold a secret becomes a reference to the campaign file.
        """
        overrides = {"version": 1, "name": f"{self.name}-{candidate.id}", "faults": [candidate.fault]}
        document = lend(overrides | self.experiment | overrides, self.path)
        return yaml.safe_dump(
            document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
        )

    def check_budget(self, budget: int | None) -> None:
        if budget and budget > len(self.candidates):
            raise InputError(f"--budget: is {budget}, and {self.path} has {len(self.candidates)} candidates")


def load_space(path: Path) -> Space:
    document = read_document(path, _CampaignFile)
    if isinstance(version := document.get("version"), int):
        check_version(path, version, newest=1)
    file = _with_respelled_faults(convert(document, _CampaignFile, str(path)), path)
    if error := next(_file_errors(file), None):
        raise InputError(f"{path}: {error}")
    candidates = tuple(_candidates(file, path))
    if file.budget and file.budget > len(candidates):
        raise InputError(f"{path}: budget: is {file.budget}, and there are {len(candidates)} candidates")
    experiment = {key: value for key, value in document.items() if key not in _CAMPAIGN_ONLY_KEYS}
    if file.load or file.target == "sandbox":
        # A user's check replaces the standard ones of its name, and keeps its index for error messages.
        custom = experiment.get("checks", [])
        names = {check.get("name") for check in custom}
        experiment["checks"] = custom + [check for check in _STANDARD_CHECKS if check["name"] not in names]
    if allowed_s := float(file.phases.recovery + file.phases.cooldown):
        experiment["expect"] = {"recovered_within": allowed_s} | experiment.get("expect", {})
    plan = plan_of(experiment | {"faults": [candidate.fault for candidate in candidates]}, path)
    choices = [(candidate.template, candidate.category, candidate.fault) for candidate in candidates]
    return Space(
        path=path,
        experiment=experiment,
        candidates=candidates,
        calls=(*file.telemetry.call_pairs, *(CALLS if file.target == "sandbox" else ())),
        signals=tuple(dict.fromkeys(check.name for check in plan.checks if check.during != ("baseline",))),
        budget=file.budget or min(DEFAULT_BUDGET, len(candidates)),
        name=plan.name,
        digest=digest_of(experiment | {"faults": choices}, plan.queries),
    )


def _with_respelled_faults(file: _CampaignFile, path: Path) -> _CampaignFile:
    kinds = fault_kinds(file.injector, path)
    templates = [
        structs.replace(each, fault=respelled_fault(each.fault, kinds, path, f"templates[{number}].fault"))
        for number, each in enumerate(file.templates)
    ]
    return structs.replace(file, templates=templates)


def _file_errors(file: _CampaignFile) -> Iterator[str]:
    if file.faults:
        yield "faults: a campaign chooses its own, from `templates`; write `faults: []` if they are inherited"
    if file.repetitions > 1:
        yield "repetitions: a campaign injects each candidate once; run it again with another --seed"
    if not isinstance(file.injector, str) and len(set(file.injector)) > 1:
        yield "injector: a campaign takes one"
    if file.target != "sandbox" and len(set(file.target.namespaces)) > 1:
        yield "target.namespaces: a campaign takes one"
    if not file.phases.fault and any(not template.fault.get("duration") for template in file.templates):
        yield "phases.fault: must be more than 0"
    if not file.templates:
        yield "templates: needs at least one"
    if sum(len(template.targets or file.targets) for template in file.templates) > MAX_CANDIDATES:
        yield f"templates: make more than the limit of {MAX_CANDIDATES:,} candidates"
    for number, template in enumerate(file.templates):
        place = f"templates[{number}].targets" if template.targets else "targets"
        targets = template.targets or file.targets
        if not targets:
            yield f"templates[{number}]: needs `targets`, unless the file lists them for all"
        if len(set(targets)) < len(targets):
            yield f'{place}: "{max(targets, key=targets.count)}" is given twice'
        known = SERVICES if file.target == "sandbox" else tuple(file.target.processes)
        for target in targets:
            if known and target not in known:
                yield f'{place}: "{target}" is unknown; choose from {", ".join(known)}'
        if "target" in template.fault:
            yield f"templates[{number}].fault.target: list the services under the template's `targets`"
        if "ramp" in template.fault:
            yield f"templates[{number}].fault.ramp: write a template for each step"


def _candidates(file: _CampaignFile, path: Path) -> Iterator[Candidate]:
    seen: set[str] = set()
    kinds = fault_kinds(file.injector, path)
    for number, template in enumerate(file.templates):
        place = f"{path}: templates[{number}]"
        settings = ", ".join(f"{key} {value}" for key, value in template.fault.items() if key != "kind")
        for target in template.targets or file.targets:
            written = {"kind": template.fault.get("kind"), "target": target} | template.fault
            fault: BaseFault = convert(
                template.fault | {"target": target},
                kinds,
                str(path),
                f"templates[{number}].fault",
                whole=_CampaignFile,
            )
            if fault.duration is not None and not fault.duration:
                raise InputError(f"{place}.fault.duration: must be more than 0")
            fault = structs.replace(fault, duration=fault.duration or file.phases.fault)
            if (identity := f"{fault.kind}{structs.astuple(fault)}") in seen:
                raise InputError(f'{place}: an earlier template gives "{target}" the same fault')
            seen.add(identity)
            in_words = fault.kind + (settings and f" ({settings})")
            yield Candidate(
                id=f"C{len(seen):02d}",
                template=template.name or in_words,
                category=template.category or _CATEGORIES.get(fault.kind, "other"),
                target=target,
                description=f"{template.description or in_words} on {target}",
                fault=written,
            )
