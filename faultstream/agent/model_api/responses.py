"""Reads and edits OpenAI's Responses, whose streams repeat each text in up to four closing events."""

import secrets
import time
from dataclasses import dataclass, field

from faultstream.agent.model_api.openai_errors import OpenAiFormat
from faultstream.agent.model_api.wire import ApiError, Json, Part, Slot, objects

_TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input and try again."
_INPUTS = ("input", "prompt", "previous_response_id", "conversation")
_FIELDS = {
    "response.output_text": "text",
    "response.function_call_arguments": "arguments",
    "response.custom_tool_call_input": "input",
}
"""The field that each family of `.delta` and `.done` events fills."""


@dataclass
class Responses(OpenAiFormat):
    """A reply has a list of items in `output`, and each event names its item's index."""

    _indexes: dict[str, int] = field(default_factory=dict)
    """The index of each item by its id, for servers whose events have no `output_index`."""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/responses")

    def is_model_request(self) -> bool:
        match self.request:
            case {"model": str()}:
                return any(key in self.request for key in _INPUTS)
            case {"prompt": {"id": str(stored_prompt)}}:
                return stored_prompt.startswith("pmpt_")
        return False

    def slots(self, document: Json) -> list[Slot]:
        if (response := _response(document)) is not None:
            return [slot for index, item in objects(response["output"]) for slot in _item_slots(index, item)]
        index, content_index = self._position(document)
        family, _, stage = str(document.get("type")).rpartition(".")
        match document:
            case {"item": dict(item)}:
                return _item_slots(index, item)
            case {"part": {"type": "output_text", "text": str()} as content}:
                return [Slot(_part("text", index, content_index), content, "text")]
        if name := _FIELDS.get(family):
            key = "delta" if stage == "delta" else name
            if isinstance(document.get(key), str):
                return [Slot(_part(name, index, content_index), document, key, is_piece=stage == "delta")]
        return []

    def finishes(self, document: Json) -> bool:
        if document.get("type") in ("response.completed", "response.incomplete"):
            return isinstance(document.get("response"), dict)
        return "output" in document and document.get("status") in (None, "completed", "incomplete")

    def truncate(self, documents: list[Json], last: Part) -> list[Json]:
        first, *rest = documents
        kept = [first, *(each for each in rest if self.finishes(each) or self._closes(each, last))]
        for offset, document in enumerate(kept):
            if isinstance(first.get("sequence_number"), int):
                document["sequence_number"] = first["sequence_number"] + offset
            if self.finishes(document):
                _mark_incomplete(document, last)
            elif document.get("type") == "response.output_item.done":
                _cut_item(self._position(document)[0], document["item"], last)
        return kept

    def overloaded_events(self, sent: list[Json]) -> list[Json]:
        return _failure(self.overloaded(), sent)

    def context_full(self, tokens: int, window_tokens: int) -> ApiError | list[Json]:
        error = self._too_long(_TOO_LONG, "input")
        if not self.asks_for_stream:
            return error
        response: Json = {
            "id": f"resp_{secrets.token_hex(25)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.request.get("model"),
            "status": "in_progress",
            "output": [],
        }
        created = [{"type": "response.created", "response": response, "sequence_number": 0}]
        return created + _failure(error, created)

    def _position(self, event: Json) -> tuple[int, int]:
        """Return the index of an event's item, and of its content within that item."""
        content_index = event.get("content_index") or 0
        match event:
            case {"output_index": int(index)}:
                return index, content_index
            case {"item_id": str(name)} | {"item": {"id": str(name)} | {"call_id": str(name)}}:
                return self._indexes.setdefault(name, len(self._indexes)), content_index
        return 0, content_index

    def _closes(self, event: Json, last: Part) -> bool:
        return str(event.get("type")).endswith(".done") and self._position(event) <= last.position


def _response(document: Json) -> Json | None:
    response = document.get("response", document)
    return response if isinstance(response, dict) and "output" in response else None


def _failure(cause: ApiError, sent: list[Json]) -> list[Json]:
    """Return the events with which a stream fails, after those that were sent."""
    error, response = cause.body["error"], next(filter(None, map(_response, sent)), {})
    failed = response | {"status": "failed", "error": {"code": error["code"], "message": error["message"]}}
    return [
        {"type": "error", "error": error, "sequence_number": len(sent)},
        {"type": "response.failed", "response": failed, "sequence_number": len(sent) + 1},
    ]


def _part(name: str, index: int, content_index: int = 0) -> Part:
    within = f"content/{content_index}/text" if name == "text" else name
    return Part((index, content_index), f"/output/{index}/{within}", is_arguments=name == "arguments")


def _item_slots(index: int, item: Json) -> list[Slot]:
    match item:
        case {"type": "function_call", "arguments": str()}:
            return [Slot(_part("arguments", index), item, "arguments")]
        case {"type": "custom_tool_call", "input": str()}:
            return [Slot(_part("input", index), item, "input")]
    return [
        Slot(_part("text", index, content_index), content, "text")
        for content_index, content in objects(item.get("content"))
        if content.get("type") == "output_text" and isinstance(content.get("text"), str)
    ]


def _mark_incomplete(document: Json, last: Part) -> None:
    if "response" in document:
        document["type"] = "response.incomplete"
    response = document.get("response", document)
    response.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    if response.get("completed_at"):
        response["completed_at"] = None
    for index, item in objects(response.get("output")):
        _cut_item(index, item, last)
    if response.get("output"):
        del response["output"][last.position[0] + 1 :]


def _cut_item(index: int, item: Json, last: Part) -> None:
    if index == last.position[0]:
        item["status"] = "incomplete"
        if item.get("content"):
            del item["content"][last.position[1] + 1 :]
