"""Reads and validates faults.json, which lists the faults to inject into an LLM agent's calls."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs
from yarl import URL

from faultstream.agent.calls import kind_of
from faultstream.agent.rules import RULE_TYPES, Rule
from faultstream.agent.rules.base import Count, Name
from faultstream.agent.rules.tools import PartialWrite
from faultstream.documents import convert, parse_json, read_text, respelled
from faultstream.errors import InputError, quoted
from faultstream.redaction import Secrets, secrets_in, without_keys


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A validated faults.json. `upstreams` maps the name of each real service to its base URL."""

    seed: int = 0
    expected_calls: Count | None = None
    read_tools: tuple[Name, ...] = ()
    read_paths: tuple[Name, ...] = ()
    upstreams: dict[str, str] = {}
    agents: tuple[Name, ...] = ()
    """The names of the agents that call each other, if there are several."""
    log_changes: bool = False
    """Whether the log has the true and the wrong value of each change, and not only its place."""
    faults: tuple[Rule, ...] = ()

    def without_credentials(self) -> "Config":
        public = {name: _public_url(url) for name, url in self.upstreams.items()}
        rules = (structs.replace(r, path=Secrets(secrets_in(r.path)).mask(r.path)) for r in self.faults)
        return structs.replace(self, upstreams=public, faults=tuple(rules))


class _File(Config, frozen=True, kw_only=True):
    upstream: str | None = None
    upstreams: dict[str, Any] = {}
    faults: list[dict[str, Any]] = []  # type: ignore[assignment]


def load_config(path: Path, log: Path | None = None) -> Config:
    if log and log.exists() and log.samefile(path):
        raise InputError(f"{log}: is the --config file, which the log would replace; choose another --log")
    return parse_config(parse_json(read_text(path), str(path)), str(path))


def parse_config(document: object, origin: str) -> Config:
    """Validate a parsed faults.json, and fill in each rule's `id`.

    >>> parse_config({"faults": [{"type": "hang", "at_call": 2}]}, "faults.json").faults[0].id
    'hang-0'
    >>> parse_config({"faults": [{"type": "hang", "rate": 25}]}, "faults.json")
    Traceback (most recent call last):
    faultstream.errors.InputError: faults.json: faults[0].rate: Expected `float` <= 1.0
    """
    file = convert(document, _File, origin, whole=Config)
    settings = {key: getattr(file, key) for key in Config.__struct_fields__}
    settings.update(upstreams=_upstreams(file, origin), faults=())
    config = Config(**settings)
    rules: dict[str, Rule] = {}
    for index, entry in enumerate(file.faults):
        rule = parse_rule(entry, config, origin, f"faults[{index}]")
        rule = structs.replace(rule, id=rule.id or f"{rule.type}-{index}")
        if rule.id in rules:
            raise InputError(f"{origin}: faults[{index}].id: an earlier rule is named {quoted(rule.id)} too")
        rules[rule.id] = rule
    return structs.replace(config, faults=tuple(rules.values()))


def parse_rule(entry: dict[str, Any], config: Config, origin: str, place: str) -> Rule:
    """Validate one rule against the rest of `config`. Errors name the file `origin` and the key `place`."""
    entry = respelled(entry, Rule, origin, place)
    name = entry.get("type")
    if not isinstance(name, str) or name not in RULE_TYPES:
        cause = "is missing" if name is None else f"{quoted(str(name))} is unknown"
        raise InputError(f"{origin}: {place}.type: {cause}; choose from {', '.join(RULE_TYPES)}")
    if isinstance(duration := entry.get("duration"), str) and not duration.isdigit():
        raise InputError(f"{origin}: {place}.duration: counts calls, not time; write a whole number")
    rule = convert(entry, RULE_TYPES[name], origin, at=place, whole=Config)
    for error in _rule_errors(rule, config):
        raise InputError(f"{origin}: {place}{error}")
    return rule


def _rule_errors(rule: Rule, config: Config) -> Iterator[str]:
    triggers = [key for key in ("rate", "at_call", "position") if getattr(rule, key) is not None]
    if len(triggers) != 1:
        found = " and ".join(triggers) or "none"
        yield f": needs exactly one trigger of rate, at_call and position, and has {found}"
    if rule.position and not (rule.expected_calls or config.expected_calls):
        yield ".position: needs `expected_calls`, on the rule or at the top of the file"
    if rule.duration and rule.persistence == "permanent":
        yield '.duration: a permanent fault has none; remove it, or write "persistence": "transient"'
    if config.upstreams and rule.service and rule.service not in config.upstreams:
        upstreams = ", ".join(config.upstreams)
        yield f".service: {quoted(rule.service)} is not an upstream; choose from {upstreams}"
    for index, method in enumerate(rule.methods or ()):
        if not re.fullmatch(r"[A-Za-z-]+", method):
            advice = 'write them like ["GET", "POST"]'
            yield f".methods[{index}]: {quoted(method)} is not an HTTP method; {advice}"
    if rule.hits and rule.methods and rule.hits not in map(kind_of, rule.methods):
        if rule.hits == "write":
            yield f".methods: {rule.type} hits only writes, and these are reads"
        elif not config.read_paths:
            yield f".methods: {rule.type} hits only reads, and these are writes; see `read_paths`"
    if isinstance(rule, PartialWrite) and rule.params.fields and rule.params.mode != "subset":
        yield '.params.fields: names a batch, so it needs "mode": "subset"'


def _upstreams(file: _File, origin: str) -> dict[str, str]:
    if file.upstream is not None:
        if file.upstreams:
            raise InputError(f"{origin}: upstream: cannot stand beside `upstreams`; keep one of them")
        return {"upstream": base_url(file.upstream, f"{origin}: upstream")}
    for name in file.upstreams:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(
                f'{origin}: upstreams: a name holds letters, digits, "_", "-" and ".": {quoted(name)}'
            )
    return {name: base_url(url, f"{origin}: upstreams.{name}") for name, url in file.upstreams.items()}


def _public_url(url: str) -> str:
    return str(URL(url).origin()) + without_keys(URL(url).raw_path.rstrip("/"))


def base_url(text: object, place: str) -> str:
    # No message repeats the URL, which may hold a password.
    try:
        url = URL(text.strip()) if isinstance(text, str) else URL()
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"{place}: needs a URL like http://127.0.0.1:8001")
    if url.query_string or url.fragment:
        raise InputError(f"{place}: a base URL takes no ?query or #fragment")
    return str(url).rstrip("/")
