"""Keeps secrets out of the experiment files that faultstream writes, such as a campaign's reproductions.

`lend` removes the keys that may hold secrets, and adds a `borrows` entry that points to the user's own file.
`borrow` reads those keys from that file again when the written file is loaded.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from faultstream.errors import InputError
from faultstream.experiments.plan import locate
from faultstream.experiments.plugins import PATH_PARAMETER, with_absolute_paths
from faultstream.experiments.spec import Document
from faultstream.parameters import is_secret_parameter
from faultstream.redaction import Secrets, secrets_in_command, secrets_in_flags

_CONFIDENTIAL = {
    "target": ("agent",),
    "telemetry": ("prometheus", "scrape", "access"),
    "load": ("url", "env"),
    "phases": ("reset",),
}
_PLUG_IN_SECTIONS = ("sources", "injector")
"""Each entry of these sections is confidential, since any parameter of a plug-in may be a secret."""
_SECRET_KEYS = ("token", "password")
_PATHS = (
    "/target/(kubeconfig|processes/.*/pid_file)",
    "/telemetry/(queries|scrape/.*/token_file|access/(token|ca|cert|key)_file)",
    "/load/script",
    "/faults/file",
    f"/(sources|injector)/{PATH_PARAMETER}",
)


class Loan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `borrows` entry of a file: which keys it takes from which other file."""

    file: str = field(name="from")
    keys: list[str]
    digest: str
    """A hash of the other file's addresses, variables and reset command, without their secrets."""


def lend(document: Document, path: Path) -> Document:
    """Return a file's document without its secrets, and with absolute paths."""
    public = _in_absolute_form(document, path)
    keys = [key for key, value in _confidential_values(document).items() if _may_hold_a_secret(key, value)]
    for section, _, name in (key.partition(".") for key in keys):
        del public[section][name]
    loan = {"from": str(path.absolute()), "keys": keys, "digest": _digest(document)}
    return public | ({"borrows": loan} if keys else {})


def borrow(document: Document, loan: Loan, path: Path, read: Callable[[Path], Document]) -> Document:
    """Fill in the borrowed keys that a document does not give itself."""
    if not (wanted := [key for key in loan.keys if key not in _confidential_values(document)]):
        return document
    lender = locate(path, loan.file)
    where = f"{path}: borrows {', '.join(wanted)}, which may hold secrets"
    try:
        source = read(lender)
    except InputError as error:
        raise InputError(f"{where}: {error}; mend `borrows.from`, or write those keys in this file") from None
    if _digest(source) != loan.digest or not set(wanted) <= _confidential_values(source).keys():
        raise InputError(
            f"{where}, and in {lender} more than a secret has changed; "
            "restore that file, or write those keys in this one"
        )
    values = _confidential_values(_in_absolute_form(source, lender))
    for key in wanted:
        section, _, name = key.partition(".")
        if isinstance(own := document.get(section, {}), dict):
            document = document | {section: own | {name: values[key]}}
    return document


def without_plug_in_secrets(document: Document) -> Document:
    return document | {
        section: {name: _without_secrets(section, each) for name, each in document[section].items()}
        for section in _PLUG_IN_SECTIONS
        if isinstance(document.get(section), dict)
    }


def _confidential_values(document: Document) -> dict[str, Any]:
    """Return the values that may hold secrets, by their dotted keys."""
    found: dict[str, Any] = {}
    for section in (*_CONFIDENTIAL, *_PLUG_IN_SECTIONS):
        if isinstance(entries := document.get(section), dict):
            names = _CONFIDENTIAL.get(section, entries)
            found |= {f"{section}.{name}": entries[name] for name in names if name in entries}
    return found


def _may_hold_a_secret(key: str, value: Any) -> bool:
    """Whether a value could hold a secret. Secrets are not marked, so this errs towards True."""
    if key.startswith(_PLUG_IN_SECTIONS):
        return True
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
    """Hash the confidential keys, so that a borrowed token is never sent to an address that has changed.

    The hash leaves the secrets out, so that they can be rotated and cannot be guessed from it.
    """
    values = {key: _without_secrets(key, value) for key, value in _confidential_values(document).items()}
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _without_secrets(key: str, value: Any) -> Any:
    if key == "phases.reset":
        return list(map(Secrets(secrets_in_command(words := _words(value))).mask, words))
    if key == "load.env" and isinstance(value, dict):
        return {name: _without_secrets(key, f"{name}={text}") for name, text in value.items()}
    if isinstance(value, dict):
        is_secret = is_secret_parameter if key.startswith(_PLUG_IN_SECTIONS) else _SECRET_KEYS.__contains__
        return {name: _without_secrets(key, each) for name, each in value.items() if not is_secret(str(name))}
    if isinstance(value, list):
        return [_without_secrets(key, each) for each in value]
    return Secrets(secrets_in_flags([value])).mask(value) if isinstance(value, str) else value


def _words(command: Any) -> list[str]:
    if isinstance(command, list):
        return list(map(str, command))
    try:
        return shlex.split(str(command or ""))
    except ValueError:
        return str(command).split()


def _in_absolute_form(document: Document, path: Path) -> Document:
    """Return a copy whose paths are absolute, so that it means the same in any folder."""
    document = with_absolute_paths(document, path, "|".join(_PATHS))
    if command := _confidential_values(document).get("phases.reset"):  # It may use relative paths.
        in_folder = ["sh", "-c", 'cd "$0" && exec "$@"', str(locate(path, "."))]
        document["phases"]["reset"] = [*in_folder, *_words(command)]
    return document
