"""Keys that may hold secrets stay in the user's own file, and a file that we write borrows them from it."""

import copy
import hashlib
import json
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from faultstream.errors import InputError
from faultstream.experiments.plan import locate
from faultstream.redaction import Secrets, secrets_in_command, secrets_in_flags

Document = dict[str, Any]

_CONFIDENTIAL = (
    "target.agent",
    "telemetry.prometheus",
    "telemetry.scrape",
    "telemetry.access",
    "load.url",
    "load.env",
    "phases.reset",
)
_SECRET_KEYS = ("token", "password")
# Each is a way down a document, in which * stands for every entry.
_PATHS = (
    "target.kubeconfig",
    "target.processes.*.pid_file",
    "telemetry.queries",
    "telemetry.scrape.*.token_file",
    *(f"telemetry.access.{key}" for key in ("token_file", "ca_file", "cert_file", "key_file")),
    "load.script",
    "faults.*.file",
)


class Loan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    file: str = field(name="from")
    keys: list[str]
    digest: str
    """Of the lender's addresses, variables and reset command, less their secrets."""


def lend(document: Document, path: Path) -> Document:
    """Return the document of a file in a form that holds no secret, and means the same in any folder."""
    public = _anchored(document, path)
    keys = [key for key, value in _confidential(document) if _may_hold_a_secret(key, value)]
    for section, _, name in (key.partition(".") for key in keys):
        del public[section][name]
    loan = {"from": str(path.absolute()), "keys": keys, "digest": _digest(document)}
    return public | ({"borrows": loan} if keys else {})


def borrow(document: Document, loan: Loan, path: Path, read: Callable[[Path], Document]) -> Document:
    """Fill in the borrowed keys that a document does not give itself."""
    given = dict(_confidential(document))
    if not (wanted := [key for key in loan.keys if key not in given]):
        return document
    lender = locate(path, loan.file)
    place = f"{path}: borrows {', '.join(wanted)}, which may hold secrets"
    try:
        source = read(lender)
    except InputError as error:
        raise InputError(f"{place}: {error}; mend `borrows.from`, or write those keys in this file") from None
    if _digest(source) != loan.digest or not set(wanted) <= dict(_confidential(source)).keys():
        raise InputError(
            f"{place}, and in {lender} more than a secret has changed; "
            "restore that file, or write those keys in this one"
        )
    values = dict(_confidential(_anchored(source, lender)))
    for key in wanted:
        section, _, name = key.partition(".")
        if isinstance(own := document.get(section, {}), dict):
            document = document | {section: own | {name: values[key]}}
    return document


def _confidential(document: Document) -> Iterator[tuple[str, Any]]:
    for key in _CONFIDENTIAL:
        section, _, name = key.partition(".")
        if isinstance(document.get(section), dict) and name in document[section]:
            yield key, document[section][name]


def _may_hold_a_secret(key: str, value: Any) -> bool:
    """Nothing tells which argument, variable or parameter is a secret, so any of them may be."""
    if key == "phases.reset":
        return not re.fullmatch(r"[\w./~-]*", " ".join(_words(value)))
    if isinstance(value, dict):
        return any(
            key == "load.env" or name in _SECRET_KEYS or _may_hold_a_secret(key, each)
            for name, each in value.items()
        )
    if isinstance(value, list):
        return any(_may_hold_a_secret(key, each) for each in value)
    return isinstance(value, str) and bool(re.search(r"[@?#;]|(?<!/)/[\w:-]{16}", value))


def _digest(document: Document) -> str:
    """It covers every address, so that a borrowed token never goes to one that it was not given for.

    It leaves the secrets out, so that they may change, and no guess at one can be tried against it.
    """
    values = {key: _without_secrets(key, value) for key, value in _confidential(document)}
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _without_secrets(key: str, value: Any) -> Any:
    if key == "phases.reset":
        return list(map(Secrets(secrets_in_command(words := _words(value))).mask, words))
    if key == "load.env" and isinstance(value, dict):
        return {name: _without_secrets(key, f"{name}={text}") for name, text in value.items()}
    if isinstance(value, dict):
        return {name: _without_secrets(key, each) for name, each in value.items() if name not in _SECRET_KEYS}
    if isinstance(value, list):
        return [_without_secrets(key, each) for each in value]
    return Secrets(secrets_in_flags([value])).mask(value) if isinstance(value, str) else value


def _words(hook: Any) -> list[str]:
    if isinstance(hook, list):
        return list(map(str, hook))
    try:
        return shlex.split(str(hook or ""))
    except ValueError:
        return str(hook).split()


def _anchored(document: Document, path: Path) -> Document:
    document = copy.deepcopy(document)
    for way in _PATHS:
        _change(document, way, lambda name: str(locate(path, name)))
    if hook := dict(_confidential(document)).get("phases.reset"):  # Its arguments may be relative as well.
        document["phases"]["reset"] = [
            "sh",
            "-c",
            'cd "$0" && exec "$@"',
            str(locate(path, ".")),
            *_words(hook),
        ]
    return document


def _change(within: Any, way: str, change: Callable[[str], str]) -> None:
    """Change the text at the end of a way, wherever there is some."""
    first, _, rest = way.partition(".")
    keys = within if isinstance(within, dict) else range(len(within)) if isinstance(within, list) else ()
    for key in keys:
        if first not in (key, "*"):
            continue
        if rest:
            _change(within[key], rest, change)
        elif isinstance(within[key], str):
            within[key] = change(within[key])
