"""Reads and edits Anthropic's Messages, and words its errors."""

import secrets
import string
from datetime import UTC, datetime, timedelta

from faultstream.agent.model_api.wire import ApiError, Json, Part, Slot, WireFormat, is_conversation, objects

_REQUESTS_PER_MINUTE = 1000


class Messages(WireFormat):
    """A reply has a list of blocks in `content`. A tool's `input` is an object, but is streamed as text."""

    _server_tool: int | None = None
    """The index of the latest block for a tool that the provider runs, whose input the agent does not use."""

    @staticmethod
    def serves(path: str) -> bool:
        on_vertex = path.endswith((":rawPredict", ":streamRawPredict"))
        return on_vertex or path.endswith("/messages")

    def is_model_request(self) -> bool:
        match self.request:
            case {"model": str(), "max_tokens": int()} | {"anthropic_version": str(), "max_tokens": int()}:
                return is_conversation(self.request.get("messages"))
        return False

    def slots(self, document: Json) -> list[Slot]:
        match document:
            case {"index": int(index), "content_block": dict(block)}:
                self._server_tool = None if block.get("type") == "tool_use" else index
                return _block_slots(index, block)
            case {"index": int(index), "delta": {"text": str()} as delta}:
                return [Slot(_text(index), delta, "text", is_piece=True)]
            case {"index": int(index), "delta": {"partial_json": str()} as delta} if (
                index != self._server_tool
            ):
                return [Slot(_input(index), delta, "partial_json", is_piece=True)]
        blocks = objects(document.get("content"))
        return [slot for index, block in blocks for slot in _block_slots(index, block)]

    def finishes(self, document: Json) -> bool:
        return document.get("type") == "message_delta" or "stop_reason" in document

    def truncate(self, documents: list[Json], last: Part) -> list[Json]:
        index = last.position[0]
        for document in filter(self.finishes, documents):
            ending = document.get("delta", document)
            ending.update(stop_reason="max_tokens", stop_sequence=None)
            if "content" in document:
                del document["content"][index + 1 :]
        first, *rest = documents
        # The API closes a text that it cuts, but leaves a tool's block open.
        closing = [] if last.is_arguments else [{"type": "content_block_stop", "index": index}]
        return [first, *(each for each in rest if "index" not in each or each in closing)]

    def overloaded(self) -> ApiError:
        return _error(529, "overloaded_error", "Overloaded")

    def overloaded_events(self, sent: list[Json]) -> list[Json]:
        return [self.overloaded().body]

    def rate_limited(self, retry_after_s: int) -> ApiError:
        message = "This request would exceed your account's rate limit. Please try again later."
        reset = datetime.now(UTC) + timedelta(seconds=retry_after_s + 1)  # The header has no fractions.
        headers = {
            "retry-after": str(retry_after_s),
            "anthropic-ratelimit-requests-limit": str(_REQUESTS_PER_MINUTE),
            "anthropic-ratelimit-requests-remaining": "0",
            "anthropic-ratelimit-requests-reset": f"{reset:%Y-%m-%dT%H:%M:%SZ}",
        }
        error = _error(429, "rate_limit_error", message)
        error.headers.update(headers)
        return error

    def timed_out(self) -> ApiError:
        return _error(504, "timeout_error", "Request timed out")

    def context_full(self, tokens: int, window_tokens: int) -> ApiError:
        message = f"prompt is too long: {tokens} tokens > {window_tokens} maximum"
        return _error(400, "invalid_request_error", message)


def _text(index: int) -> Part:
    return Part((index, 0), f"/content/{index}/text")


def _input(index: int) -> Part:
    return Part((index, 0), f"/content/{index}/input", is_arguments=True)


def _block_slots(index: int, block: Json) -> list[Slot]:
    match block:
        case {"type": "text", "text": str()}:
            return [Slot(_text(index), block, "text")]
        case {"type": "tool_use", "input": dict(arguments)} if arguments:
            return [Slot(_input(index), block, "input")]
    return []


def _error(status: int, kind: str, message: str) -> ApiError:
    request_id = "req_011" + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(21))
    body = {"type": "error", "error": {"type": kind, "message": message}, "request_id": request_id}
    headers = {"request-id": request_id, "x-should-retry": "false" if status == 400 else "true"}
    return ApiError(status, body, headers)
