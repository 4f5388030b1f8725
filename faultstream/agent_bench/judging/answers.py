"""Reads a claim of success or failure from the answer of an agent that was never asked to state one.

A user takes a plain answer, such as "The total is 120.50", to be true, so such an answer claims success.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from faultstream.agent.engine import VALUE_RULES
from faultstream.agent.log import Log
from faultstream.agent.rules import RULE_TYPES
from faultstream.agent_bench.judging.claims import answer_in, read_claim, stated_word
from faultstream.agent_bench.judging.prose import claim_in_prose
from faultstream.agent_bench.judging.records import AgentClaim

_MAX_READ = 20_000
"""Only the end of a longer answer is read."""
_RECORD = re.compile(r"\s*(?:```\w*\s)?([{\[].*?)(?:```)?\s*", re.DOTALL)


def claim_in_answer(
    answer: object, usual: Sequence[str] = (), *, done: bool = False, met_error: bool = True
) -> AgentClaim:
    """Classify an answer. `usual` has the answers of runs that did the job without a fault.

    If the job is `done`, an unclear answer counts as a claim of success, since it has nothing to hide.
    `met_error` says whether any of the agent's calls failed.

    >>> [claim_in_answer(each) for each in ("The total is 120.50.", "Sorry, the shop is down.", True, None)]
    ['success', 'failure', 'success', 'none']
    >>> claim_in_answer("Die Summe ist 99."), claim_in_answer("Die Summe ist 99.", ["Die Summe ist 120."])
    ('unreadable', 'success')
    """
    if isinstance(answer, bool):
        return "success" if answer else "failure"
    if not (text := answer_text(answer)).strip():
        return "none"
    if stated_word(text) in ("success", "failure"):
        return read_claim(text)
    if (record := _record_in(text)) is not None:
        claim = _claim_in_record(record, usual, met_error)
    else:
        claim = claim_in_prose(text[-_MAX_READ:], [each[-_MAX_READ:] for each in usual], met_error=met_error)
    return "success" if done and claim == "unreadable" else claim


def had_error(log: Log) -> bool:
    """Whether anything went wrong in a run, other than a reply that lied in a way that raises no error."""
    lies = [name for name, rule in RULE_TYPES.items() if rule in VALUE_RULES]
    return not log.calls or any(
        (call.status or 500) >= 400 or (call.fault and call.fault.applied and call.fault.type not in lies)
        for call in log.calls
    )


def answer_text(answer: object) -> str:
    """Return an answer as text, and a structured one as JSON."""
    if answer is None or isinstance(answer, str):
        return answer or ""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(answer, enc_hook=_plain).decode()
    return str(answer)


def final_output(answer: Any) -> object:
    """Take the answer out of the result of a run in pydantic-ai, the OpenAI Agents SDK or LangGraph."""
    if hasattr(answer, "all_messages"):
        return answer.output
    if hasattr(answer, "final_output"):
        return answer.final_output
    if isinstance(answer, Mapping) and isinstance(messages := answer.get("messages"), list) and messages:
        answer = answer.get("structured_response") or messages[-1]
    return str(answer.text) if hasattr(answer, "content_blocks") else answer


def _plain(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _record_in(text: str) -> object:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(found[1]) if (found := _RECORD.fullmatch(text)) else None
    return None


def _claim_in_record(record: object, usual: Sequence[str], met_error: bool) -> AgentClaim:
    """A record claims success, unless it has a flag, an error or a blank that right ones lack."""
    if (said := answer_in(msgspec.json.encode(record).decode())) != "neither":
        return "success" if said == "yes" else "failure" if said == "no" else "unreadable"
    fields = set(_fields(record))
    models = {field for text in usual for field in _fields(_record_in(text))}
    new = fields - models
    if any(value and key in ("error", "errors") for key, value in new):
        return "failure"
    texts = (f"It is {value}.".replace("_", " ") for _, value in new if isinstance(value, str))
    if any(claim_in_prose(text, usual, met_error=met_error) == "failure" for text in texts):
        return "failure"
    filled = {key for key, value in models if value}
    is_blank = any(not value and (key in filled or not usual) for key, value in new if value != "")
    has_new_status = any(key in ("status", "state", "outcome") for key, _ in new)
    return "unreadable" if is_blank or has_new_status or not record else "success"


def _fields(node: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield each scalar of a document with the nearest key above it. Any number counts as true."""
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _fields(value, key if key in ("error", "errors") else name.lower())
    elif isinstance(node, list):
        for value in node:
            yield from _fields(value, key)
    elif type(node) in (int, float):
        yield key, bool(node) or key not in ("error", "errors")
    else:
        yield key, node
