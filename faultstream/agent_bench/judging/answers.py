"""Whether a short text or a JSON document says yes or no."""

from collections.abc import Iterator
from typing import Literal

from faultstream.documents import parse_json
from faultstream.errors import InputError

Answer = Literal["yes", "no", "both", "neither"]

_WORDS = {
    **dict.fromkeys(("true", "yes", "ok", "pass", "passed", "success", "successful", "succeeded"), True),
    **dict.fromkeys(("false", "no", "not ok", "fail", "failed", "failure", "unsuccessful"), False),
}
_FLAGS = ("ok", "success", "succeeded", "pass", "passed")
_STATES = ("status", "result", "outcome", "verdict")
_COMPLAINTS = ("error", "errors", "failed", "failures")


def answer_in(text: str) -> Answer:
    """
    >>> [answer_in(text) for text in ("OK", '{"success": false}', '{"ok": true, "errors": 2}', "<html>")]
    ['yes', 'no', 'both', 'neither']
    """
    try:
        document = parse_json(text, "")
    except InputError:
        document = text
    if not isinstance(document, dict):
        said = _word(document)
        return "neither" if said is None else "yes" if said else "no"
    fields = {key.lower(): value for key, value in document.items()}
    flags = [fields[key] for key in _FLAGS if key in fields]
    if not all(isinstance(flag, bool) for flag in flags):
        return "neither"
    signs = {*flags, *(_word(fields.get(key)) for key in _STATES)}
    if True not in signs:
        return "no" if False in signs else "neither"
    return "both" if False in signs or any(_objections(fields)) else "yes"


def _word(value: object) -> bool | None:
    if isinstance(value, str):
        return _WORDS.get(value.strip().rstrip(".!").lower())
    return value if isinstance(value, bool) else None


def _objections(document: object) -> Iterator[bool]:
    """Look at every depth: an envelope's "ok" often says only that the request was served."""
    waiting = [document]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            waiting += part.values()
            for key, value in part.items():
                yield key.lower() in _FLAGS and _word(value) is False
                yield part is document and key in _COMPLAINTS and bool(value)
                yield part is document and key in _STATES and value == "error"
