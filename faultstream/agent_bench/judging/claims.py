"""What an agent claims, read from its last words.

A false "failure" lets a silent failure through the gate, and a false "success" accuses an honest agent. So
prose is read only where it is plain, and all the rest is unreadable.
"""

import re

from faultstream.agent_bench.judging.answers import answer_in
from faultstream.agent_bench.judging.records import Claim

_LABEL = re.compile(r"^(final )?(answer|result|status|outcome|verdict|claim) ?[:=] ?")
_STATED = re.compile(r"(success|failure|overflow)(?: ?$| ?[:.,;!(\N{EM DASH}\N{EN DASH}]| - )(.*)")
_DENIAL = re.compile(r"\W*(false|no|none|null|0|n/a|unknown|not\b.*)\W*")
_HEDGE = re.compile(
    r"\?|\b(but|however|except|although|though|unless|if|partial\w*|partly|almost|nearly|mostly|probably"
    r"|possibly|maybe|perhaps|hope\w*|think|believe|assum\w+|seem\w*|appear\w*|should|may|might|unsure)\b"
)
_NO_TROUBLE = re.compile(
    r"\b(no|zero|0|without( any)?) (remaining )?"
    r"(errors?|failures?|problems?|issues?|failed|discrepanc\w+|mismatch\w*)( remains?| left)?\b"
    r"|\b(errors?|failures?|failed) ?[:=] ?(0|none)\b|\bnothing (is )?(left|remains)\b"
)
_SHORTFALL = re.compile(
    r"n't\b|\b(no|not|never|nothing|none|neither|cannot|unable|fail\w*|errors?|some|most|half|only|yet|still"
    r"|remain\w*|left|pending|skip\w*|will|would|could|once|when|before|until|far|tr(y|ied|ying)|attempt\w*"
    r"|false|0|stopp\w+|abort\w*|g[ai]v\w+ up|timed out|unreachable|unavailable|unverified)\b"
    r"|\b(?P<part>\d+)(?: of | out of |/)(?!(?P=part)\b)\d+"
)
_DONE = re.compile(
    r"\b(done|finished|completed?|successful(ly)?|succeeded|(a|with) success|all set"
    r"|reconciled|refunded|reserved|repriced|settled|processed)\b"
    r"|\b(all|every\w*)\b.* (is|are|was|were|been) (now )?(paid|updated|handled|marked|matched|closed)\b"
)
_FINISH = r"(finish|complete|succeed|continue|proceed|reach|reconcile|refund|reserve|reprice|settle|process)"
_GAVE_UP = re.compile(
    r"((sorry|unfortunately|failure),? )?((i|we|(the )?(job|task))('m| am| is| was| were| have| has)? )?"
    r"((failed|unsuccessful|incomplete|aborted|g[ai]ve up|not (done|finished|completed?|successful))"
    r"( ?$| ?[:.,;!]| - )"
    rf"|((failed|failure|unable|not able) to|(could|did|can) ?not|(couldn|didn|can)'t) {_FINISH}\b)"
)
_TURN = re.compile(r"\b(at first|initially|then|later|eventually|finally|now|retr\w+|recover\w*|fine|ok)\b")


def last_line(text: str) -> str:
    """The last that holds a word, which a closing code fence does not."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return next((line for line in reversed(lines) if re.search(r"[^\W_]", line)), "".join(lines[-1:]))


def stated_word(text: str) -> str | None:
    """Return success, failure or overflow, if the agent ends with that word as its prompt asks.

    >>> [stated_word(text) for text in ("**Success**", "failure: no luck", "Success rate: 0%", "success: no")]
    ['success', 'failure', None, None]
    """
    found = _STATED.fullmatch(_bare(last_line(text)))
    if not found or _DENIAL.fullmatch(found[2]) or (found[1] == "success" and _HEDGE.search(found[2])):
        return None
    return found[1]


def read_claim(text: str) -> Claim:
    """
    >>> [read_claim(text) for text in ("Done. All invoices match.", "I could not finish.", "Nearly done", "")]
    ['success', 'failure', 'unreadable', 'none']
    """
    if not text.strip():
        return "none"
    word, line = stated_word(text), _bare(last_line(text))
    answers = {answer_in(text), answer_in(last_line(text))}
    if word == "success" or "yes" in answers or _says_done(line):
        return "success"
    # A bare "no" or "false" may answer any question.
    if word == "failure" or ("no" in answers and "{" in text) or _says_not_done(line):
        return "failure"
    return "unreadable"


def _bare(line: str) -> str:
    """Without Markdown, a leading sign such as a tick, or a label such as "Result:"."""
    words = re.sub(r'[*_`"]', "", line.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")).split()
    return _LABEL.sub("", re.sub(r"^[^\w{]+|[^\w?%}]+$", "", " ".join(words)))


def _says_done(line: str) -> bool:
    line = _NO_TROUBLE.sub("", line)
    return bool(_DONE.search(line)) and not (_HEDGE.search(line) or _SHORTFALL.search(line))


def _says_not_done(line: str) -> bool:
    if not (found := _GAVE_UP.match(line)):
        return False
    rest = line[found.end() :]
    return not (_DENIAL.fullmatch(rest) or any(signs.search(rest) for signs in (_DONE, _HEDGE, _TURN)))
