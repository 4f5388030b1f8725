"""What an experiment does to its system, in words, so that two runs can be told to be of the same one."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from faultstream.experiments.plan import Plan
from faultstream.experiments.spec import DEFAULT_RATE, LoadSpec
from faultstream.injectors.faults import Manifest
from faultstream.redaction import names_a_secret, without_keys
from faultstream.series import parse_series

_MAX_TEXT = 300


def setup_of(plan: Plan) -> dict[str, str]:
    return {
        what: text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}... {_digest(text.encode())}"
        for what, text in _parts(plan)
    }


def _parts(plan: Plan) -> Iterator[tuple[str, str]]:
    experiment = plan.experiment
    for step in (step for steps in plan.faults for step in steps):
        keys = msgspec.to_builtins(step.fault, enc_hook=float)
        if isinstance(step.fault, Manifest):
            keys["file"] = _digest(Path(step.fault.file).read_bytes())
        yield from _keys(f"fault {step.id}", keys)
    load = experiment.load or (LoadSpec() if experiment.target == "sandbox" else None)
    yield "the load", load.generator if load else "none"
    if load:
        yield from _keys("the load", _terms(plan, load))
    for number, abort in enumerate(experiment.abort, 1):
        yield from _keys(f"abort condition {number}", msgspec.to_builtins(abort, enc_hook=float))
    selectors = [check.series for check in plan.checks] + [abort.series for abort in experiment.abort]
    judged = {parse_series(selector.strip())[0] for selector in selectors}
    is_detected = bool(plan.expect or not plan.checks)  # Then every series has a say.
    if is_detected:
        yield "the scraped services", ", ".join(sorted(experiment.telemetry.scrape))
    for query in plan.queries:
        if query.name in judged or is_detected:
            yield f"the query {query.name}", " ".join(query.promql.split()) + " (optional)" * query.optional


def _terms(plan: Plan, load: LoadSpec) -> dict[str, object]:
    """The host is left out, since a fix is often tried on another."""
    urls = [load.url] if isinstance(load.url, str) else load.url or []
    is_builtin = load.generator == "builtin"
    return {
        "rate": load.rate or (DEFAULT_RATE if is_builtin else None),
        "timeout": float(load.timeout),
        "connections": None if is_builtin else load.connections,
        "script": load.script and _digest(plan.locate(load.script).read_bytes()),
        "program": None if is_builtin else Path(load.program).name,
        "env": " ".join(_setting(*pair) for pair in sorted(load.env.items())),
        "paths": " ".join(map(_path, urls)),
    }


def _path(url: str) -> str:
    """
    >>> _path("ada:hunter2@shop/hooks/0123456789abcdefghijklmn/run?key=s3cret&size=9")
    '/hooks/***/run?key&size=9'
    """
    parts = urlsplit(url if "//" in url else f"//{url}")
    path = without_keys(parts.path.partition(";")[0])
    names = "&".join(_setting(*pair.split("=", 1)) for pair in parts.query.split("&") if "=" in pair)
    return (path or "/") + f"?{names}" * bool(names)


def _setting(name: str, value: str) -> str:
    """Any value may be a secret, but a small number under a plain name is a size or a count."""
    return f"{name}={value}" if re.fullmatch(r"\d{1,5}", value) and not names_a_secret(name) else name


def _keys(owner: str, keys: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for key, value in keys.items():
        if value not in (None, "", {}, [], ()):
            yield f"`{key}` of {owner}", f"{value:.12g}" if isinstance(value, float) else str(value)


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:12]}"
