"""The user's own check of the end state, over HTTP."""

from http import HTTPStatus

import aiohttp

from faultstream.agent.routing import CHECK_HEADER
from faultstream.agent_bench.judging.answers import Answer, answer_in
from faultstream.agent_bench.judging.records import Check
from faultstream.clients.http import Endpoint, Unavailable
from faultstream.documents import decode_text

TIMEOUT_S = 30
_MAX_BYTES = 2**20
_FAILING = (409, 417, 422)
# The body is never quoted: a sign-in page may repeat the key that was sent.
_RESULTS: dict[Answer, tuple[Check, str]] = {
    "yes": ("pass", "says yes"),
    "no": ("fail", "says no"),
    "both": ("unknown", "says both yes and no"),
    "neither": ("unknown", 'says neither yes nor no; have it answer {"ok": true} or {"ok": false}'),
}


async def check_http(endpoint: Endpoint) -> tuple[Check, str]:
    """Return the result, and how it was reached. A check that is itself broken neither passes nor fails."""
    try:
        async with aiohttp.ClientSession(headers={CHECK_HEADER: "end state"}) as session:
            reply = await endpoint.request(
                session, accept="application/json, */*", timeout_s=TIMEOUT_S, max_bytes=_MAX_BYTES
            )
    except Unavailable as error:
        return "unknown", f"{endpoint}: {error}"
    if reply.from_elsewhere:
        return "unknown", f"{endpoint} redirects to another page, as to sign in; give the URL that answers"
    answered = f"{endpoint} answered {reply.status}"
    if reply.status == HTTPStatus.MISDIRECTED_REQUEST:
        return "unknown", f"{answered}, as the fault proxy does; give the service's own address"
    if not 200 <= reply.status < 300:
        return "fail" if reply.status in _FAILING else "unknown", answered
    if not (body := decode_text(reply.body).strip()):
        return "pass", answered
    result, says = _RESULTS[answer_in(body)]
    return result, f"{answered} with a body that {says}"
