"""Reads an experiment into a `Plan`, and checks all that can be checked without contacting the system."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Union, get_args

import msgspec

from faultstream.detectors import registry
from faultstream.documents import convert, json_schema, parse_yaml, read_text, respelled
from faultstream.errors import InputError
from faultstream.events import Check, Direction, Expectations, SeriesRole
from faultstream.experiments.borrowing import Loan, borrow, without_plug_in_secrets
from faultstream.experiments.plan import FaultStep, Plan, locate
from faultstream.experiments.spec import (
    Abort,
    AnyFault,
    CheckEntry,
    Document,
    Expect,
    Experiment,
    ExperimentFile,
    InjectorChoice,
)
from faultstream.experiments.spelling import respelled_fault, with_respelled_entries
from faultstream.experiments.validation import default_injector, validate
from faultstream.injectors import INJECTORS, BaseFault
from faultstream.producers.prometheus.queries import Query, load_queries, queries_of
from faultstream.streams.roles import roles_of
from faultstream.versioned import check_version

_MAX_EXTENDS = 8
_BOUND = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([x%]?)")


def load_plan(experiment: Path | Mapping[str, Any]) -> Plan:
    """Load a file, or a mapping with the same keys. Paths in a mapping are relative to the current folder."""
    if isinstance(experiment, Path):
        return plan_of(read_document(experiment), experiment)
    path = Path("experiment")
    written = msgspec.to_builtins(dict(experiment), enc_hook=str)
    return plan_of(_expanded(written, path, ExperimentFile, _MAX_EXTENDS), path)


def plan_of(document: Document, path: Path) -> Plan:
    """Make a plan from `read_document`'s result. `path` resolves relative paths, and is named in errors."""
    if isinstance(version := document.get("version"), int):
        check_version(path, version, newest=1)
    roles = roles_of(document.get("roles", {}), f"{path}: roles")
    experiment = convert(document | {"faults": []}, ExperimentFile, str(path))
    kinds = fault_kinds(experiment.injector, path)
    listed = convert(document.get("faults", []), list[Any], str(path), at="faults")
    written = [respelled_fault(each, kinds, path, f"faults[{n}]") for n, each in enumerate(listed)]
    document = document | {"faults": written} if written else document
    faults = convert(written, list[kinds], str(path), at="faults", whole=ExperimentFile)  # type: ignore[valid-type]
    experiment = msgspec.structs.replace(experiment, faults=faults)
    telemetry = experiment.telemetry
    queries: tuple[Query, ...] = ()
    if isinstance(telemetry.queries, str):
        queries = load_queries(locate(path, telemetry.queries))
    elif telemetry.queries:
        queries = queries_of(telemetry.queries, f"{path}: telemetry.queries")
    try:
        detectors = tuple(dict.fromkeys(map(registry.canonical, experiment.detectors or ["default"])))
    except InputError as error:
        raise InputError(f"{path}: detectors: {error}") from error
    checks = (_checks(entry, f"{path}: checks[{n}]") for n, entry in enumerate(experiment.checks))
    plan = Plan(
        path=path,
        experiment=experiment,
        name=experiment.name or path.stem,
        step_s=float(telemetry.step or (1 if experiment.target == "sandbox" else 5)),
        injectors=_injectors(experiment.injector, path) or {default_injector(experiment): {}},
        queries=queries,
        faults=tuple(tuple(_steps(each, n, experiment, kinds, path)) for n, each in enumerate(written)),
        checks=tuple(itertools.chain.from_iterable(checks)),
        roles=(*roles, *map(_role_of, experiment.abort)),
        expect=_expectations(experiment.expect) if experiment.expect else None,
        detectors=detectors,
        digest=digest_of(document | {"repetitions": 1}, queries),
    )
    if mistake := next(validate(plan), None):
        raise InputError(f"{path}: {mistake}")
    return plan


def fault_kinds(injectors: InjectorChoice, path: Path) -> Any:
    """Return the union type of built-in and injector-defined faults. The latter win on a shared name."""
    own = [kind for name in _injectors(injectors, path) for kind in INJECTORS.load(name).FAULTS]
    return Union[*{kind.__struct_config__.tag: kind for kind in (*get_args(AnyFault), *own)}.values()]


def _injectors(written: InjectorChoice, path: Path) -> dict[str, Document]:
    if not isinstance(written, dict):
        written = dict.fromkeys(_as_tuple(written))
    try:
        return {INJECTORS.canonical(name): parameters or {} for name, parameters in written.items()}
    except InputError as error:
        raise InputError(f"{path}: injector: {error}") from error


def digest_of(document: Document, queries: Iterable[Query]) -> str:
    """Hash a valid document. The hash does not depend on the release, passwords or the order of keys."""
    asked = {query.name: query.promql + query.said for query in queries}
    telemetry = document.get("telemetry", {}) | {"queries": asked, "access": None}
    public = without_plug_in_secrets(document) | {"telemetry": telemetry}
    return hashlib.sha256(json.dumps(public, sort_keys=True, default=str).encode()).hexdigest()


def experiment_schema() -> Document:
    schema = msgspec.json.decode(msgspec.json.encode(json_schema(Experiment)))  # Some defaults are tuples.
    root = schema["$defs"].pop("Experiment")
    root["properties"]["extends"] = {"type": "string"}
    root["properties"]["borrows"] = {"type": "object"}
    root["required"] = []  # A file that this one extends may supply any required key.
    schema["$defs"]["PhasesSpec"]["required"] = []
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": schema["$defs"]}


def read_document(
    path: Path, schema: type[ExperimentFile] = ExperimentFile, depth: int = _MAX_EXTENDS
) -> Document:
    """Read an experiment file, with the keys of the files that it `extends` or `borrows` from.

    All keys but those of faults come back as `schema` spells them.
    """
    return _expanded(parse_yaml(read_text(path), str(path)), path, schema, depth)


def _expanded(written: object, path: Path, schema: type[ExperimentFile], depth: int) -> Document:
    document: Document = respelled(convert(written, Document, str(path)), schema, str(path))
    # A key without a value, as when its entries are commented out, is treated as absent.
    document = {key: value for key, value in document.items() if value is not None}
    if not depth and (key := next((key for key in ("extends", "borrows") if key in document), None)):
        raise InputError(f"{path}: {key}: the files extend each other in a circle")
    if "borrows" in document:
        loan = convert(document.pop("borrows"), Loan, f"{path}: borrows")
        document = borrow(document, loan, path, lambda lender: read_document(lender, schema, depth - 1))
    base: Document = {}
    if "extends" in document:
        name = convert(document.pop("extends"), str, f"{path}: extends")
        base = read_document(locate(path, name), schema, depth - 1)
    return _merge(*with_respelled_entries([base, document], path))


def _merge(base: Document, over: Document) -> Document:
    both = [key for key in over if isinstance(base.get(key), dict) and isinstance(over[key], dict)]
    return base | over | {key: _merge(base[key], over[key]) for key in both}


def _steps(
    written: Document, index: int, experiment: Experiment, kinds: Any, path: Path
) -> Iterator[FaultStep]:
    where, ramp = f"faults[{index}]", experiment.faults[index].ramp
    if len(set(map(len, ramp.values()))) > 1 or not all(ramp.values()):
        raise InputError(f"{path}: {where}.ramp: each key needs the same number of values, and at least one")
    for number, values in enumerate(zip(*ramp.values(), strict=True) if ramp else [()], 1):
        changes = dict(zip(ramp, values, strict=True))
        fields: Document = {**written, **changes, "ramp": {}}
        if fields.get("duration") is None:
            fields["duration"] = float(experiment.phases.fault)
        fault: BaseFault = convert(fields, kinds, f"{path}: {where}.ramp")
        if not fault.duration:
            raise InputError(f"{path}: {where}.duration: must be more than 0")
        if isinstance(file := getattr(fault, "file", None), str):
            fault = msgspec.structs.replace(fault, file=str(locate(path, file)))
        label = ", ".join(f"{key} {value}" for key, value in changes.items())
        yield FaultStep(f"{index + 1}.{number}" if ramp else str(index + 1), fault, label, where)


def _checks(entry: CheckEntry, where: str) -> Iterator[Check]:
    if entry.below is None and entry.above is None:
        raise InputError(f"{where}: needs a bound: `below` or `above`")
    for side in ("below", "above"):
        if (written := getattr(entry, side)) is None:
            continue
        if not (match := _BOUND.fullmatch(str(written).strip().lower())):
            raise InputError(f'{where}.{side}: "{written}" is not a bound; write it like 250, 5% or 3x')
        relative = match[2] == "x"
        during = [entry.during] if isinstance(entry.during, str) else list(dict.fromkeys(entry.during))
        if relative and entry.statistic == "mean":  # The baseline cannot differ from itself.
            during = [phase for phase in during if phase != "baseline"]
        if not during:
            raise InputError(f"{where}.during: names no phase in which the check could break")
        yield Check(
            name=entry.name or f"{entry.series} {side} {written}",
            series=entry.series.strip(),
            side=side,
            bound=float(match[1]) / (100 if match[2] == "%" else 1),
            relative=relative,
            statistic=entry.statistic,
            during=tuple(during),
        )


def _role_of(abort: Abort) -> SeriesRole:
    bad: Direction = "up" if abort.below is None else "down" if abort.above is None else "both"
    return SeriesRole(series=abort.series.strip(), role="symptom", bad=bad, from_abort=True)


def _expectations(expect: Expect) -> Expectations:
    noticed, recovered, paged = expect.noticed_within, expect.recovered_within, expect.paged_within
    return Expectations(
        noticed_within_s=None if noticed is None else float(noticed),
        blamed=expect.blamed,
        recovered_within_s=None if recovered is None else float(recovered),
        paged_within_s=None if paged is None else float(paged),
        paged_by=_as_tuple(expect.paged_by),
        paging_severities=_as_tuple(expect.paging_severities),
    )


def _as_tuple(names: str | list[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
