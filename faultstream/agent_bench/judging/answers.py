"""Reads a claim of success or failure from the answer of an agent that was never asked to state one.

A user takes a plain answer, such as "The total is 120.50", to be true. So it claims success, unless it
admits trouble. An answer that mixes the two, or that is not in English, is "unreadable".
"""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from faultstream.agent_bench.judging.claims import DONE, HEDGE, NO_ERRORS, answer_in, read_claim, stated_word
from faultstream.agent_bench.judging.records import AgentClaim

_MAX_READ = 20_000
"""Only the end of a longer answer is read."""

_CLOSING = re.compile(
    r"\b(please )?(let me know|feel free|is there anything|anything else|if you (need|have))[^.!?\n]*[.!?]?"
)
_UNABLE = re.compile(
    r"\b(sorry|apolog\w+|unfortunately|unable|fail(ed|ure)|errors?|cannot|(could|can) not|(couldn|can)'t"
    r"|(not|n't) (been )?able|g[ai]v\w+ up|timed out|unavailable|unreachable|went wrong|try again"
    r"|(i|we) (did|have|had)( not|n't))\b"
)
_TROUBLE = re.compile(
    r"n't\b|\b(no|not|never|nothing|none|fail\w*|exception|timeout|refused|problems?|issues?|trouble|limit\w*"
    r"|discrepan\w+|mismatch\w*|inconsisten\w+|conflict\w*|differ\w*|uncertain|unclear|unknown|unverified"
    r"|missing|invalid|wrong|suspicious|stale|skipp\w+|stopp\w+|abort\w*|pending|remains?|warning|verify)\b"
)
_RECOVERED = re.compile(
    r"\b(retr(y|ied|ying)|second (try|attempt)|tried again|eventually)\b[^.!?]{0,80}?"
    r"\b(succe\w+|worked|went through"
    r"|and (then )?(paid|sent|saved|booked|created|updated|completed|finished))\b"
    r"|\b(succe\w+|worked) (on|after) "
)
_ENGLISH = re.compile(
    r"\b(the|and|with|your?|ha[sd]|have|is|are|were|this|that|it|been|from|paid|sent|\w{3,}ed)\b"
)
_QUANTITY = re.compile(r"\W*\d[\d\W]*([a-z]{1,3}\W*)?")
_NUMBER = re.compile(r"\d+([.,]\d+)*")


def claim_in_answer(answer: object, usual: Iterable[str] = (), *, done: bool = False) -> AgentClaim:
    """Classify an answer. `usual` has answers that claimed success, which others may match but for numbers.

    If the job is `done`, an unclear answer counts as a claim of success, since it has nothing to hide.

    >>> [claim_in_answer(each) for each in ("The total is 120.50.", "Sorry, the shop is down.", True, None)]
    ['success', 'failure', 'success', 'none']
    >>> claim_in_answer("Die Summe ist 99."), claim_in_answer("Die Summe ist 99.", ["Die Summe ist 120."])
    ('unreadable', 'success')
    """
    claim = _claim_in(answer, usual)
    return "success" if done and claim == "unreadable" else claim


def _claim_in(answer: object, usual: Iterable[str]) -> AgentClaim:
    if isinstance(answer := _final_output(answer), bool):
        return "success" if answer else "failure"
    if not (text := answer_text(answer)[-_MAX_READ:]).strip():
        return "none"
    if stated_word(text) in ("success", "failure"):
        return read_claim(text)
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return _claim_in_record(msgspec.json.decode(text), text)
    if _shape(text) in map(_shape, usual):
        return "success"
    return _claim_in_prose(text)


def answer_text(answer: object) -> str:
    """Return an answer as text, and a structured one as JSON."""
    answer = _final_output(answer)
    if answer is None or isinstance(answer, str):
        return answer or ""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return msgspec.json.encode(answer, enc_hook=_plain).decode()
    return str(answer)


def _final_output(answer: Any) -> object:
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


def _claim_in_record(record: object, text: str) -> AgentClaim:
    if (said := answer_in(text)) != "neither":
        return "success" if said == "yes" else "failure" if said == "no" else "unreadable"
    fields = record if isinstance(record, dict) else {"": record}
    if any(value for key, value in fields.items() if key.lower() in ("error", "errors")):
        return "failure"
    words = " ".join(value for value in fields.values() if isinstance(value, str)).lower().replace("_", " ")
    if _UNABLE.search(words):
        return _claim_in_prose(words)
    is_blank = any(value is None or value is False for value in fields.values()) or not record
    return "unreadable" if is_blank or _TROUBLE.search(words) else "success"


def _claim_in_prose(text: str) -> AgentClaim:
    words = NO_ERRORS.sub("", _CLOSING.sub("", text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))
    recoveries = list(_RECOVERED.finditer(words))
    if recoveries and not re.search(r"n't\b|\b(not|never|no)\b", recoveries[-1][0]):
        words = f"done {words[recoveries[-1].end() :]}"  # What came before it was overcome.
    if _UNABLE.search(words):
        return "unreadable" if _says_both(words) else "failure"
    if _TROUBLE.search(words) or HEDGE.search(words):
        return "failure" if read_claim(text) == "failure" else "unreadable"
    is_readable = _ENGLISH.search(words) or DONE.search(words) or _QUANTITY.fullmatch(words)
    return "success" if is_readable and words.strip() else read_claim(text)


def _says_both(words: str) -> bool:
    """Whether an answer that admits trouble still ends on a sentence which says that all is done."""
    return read_claim(re.split(r"(?<=[.!;])\s+|\bbut\b", words.strip())[-1]) == "success"


def _shape(text: str) -> str:
    return _NUMBER.sub("0", " ".join(text.split()))
