"""Reads and edits OpenAI's Chat Completions. Of several choices, faults change only the first."""

from faultstream.agent.model_api.openai_errors import OpenAiFormat
from faultstream.agent.model_api.wire import ApiError, Json, Part, Slot, is_conversation, objects

_TEXT = Part((0, 0), "/choices/0/message/content")


class ChatCompletions(OpenAiFormat):
    """A reply has a `message`, and each event has a `delta` of the same shape."""

    @staticmethod
    def serves(path: str) -> bool:
        return path.endswith("/chat/completions")

    def is_model_request(self) -> bool:
        return is_conversation(self.request.get("messages"))  # Azure names the model in the path.

    def slots(self, document: Json) -> list[Slot]:
        choice = _first_choice(document)
        message, is_piece = _message(choice), "delta" in choice
        slots = [Slot(_TEXT, message, "content", is_piece)] if isinstance(message.get("content"), str) else []
        for part, call in _tool_calls(message):
            match call:
                case {"function": {"arguments": str() | dict()} as function}:
                    slots.append(Slot(part, function, "arguments", is_piece))
        return slots

    def finishes(self, document: Json) -> bool:
        return _first_choice(document).get("finish_reason") not in (None, "", "error")

    def truncate(self, documents: list[Json], last: Part) -> list[Json]:
        for document in documents:
            choice = _first_choice(document)
            message = _message(choice)
            if calls := [call for part, call in _tool_calls(message) if part <= last]:
                message["tool_calls"] = calls
            else:
                message.pop("tool_calls", None)
            if self.finishes(document):
                choice["finish_reason"] = "length"
        first, *rest = documents
        return [first, *(each for each in rest if self.finishes(each) or not _first_choice(each))]

    def overloaded_events(self, sent: list[Json]) -> list[Json]:
        return [self.overloaded().body]

    def context_full(self, tokens: int, window_tokens: int) -> ApiError:
        message = (
            f"Input tokens exceed the configured limit of {window_tokens} tokens. Your messages resulted "
            f"in {tokens} tokens. Please reduce the length of the messages."
        )
        return self._too_long(message, "messages")


def _first_choice(document: Json) -> Json:
    return next((choice for _, choice in objects(document.get("choices")) if not choice.get("index")), {})


def _message(choice: Json) -> Json:
    message = choice.get("delta", choice.get("message"))
    return message if isinstance(message, dict) else {}


def _tool_calls(message: Json) -> list[tuple[Part, Json]]:
    calls = []
    for place, call in objects(message.get("tool_calls")):
        index = call["index"] if isinstance(call.get("index"), int) else place
        pointer = f"/choices/0/message/tool_calls/{index}/function/arguments"
        calls.append((Part((1, index), pointer, is_arguments=True), call))
    return calls
