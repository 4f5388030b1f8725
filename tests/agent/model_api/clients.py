"""Asks a model through the official clients, and says what their user gets. Import it only within a test."""

import json
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai

API_KEY = "sk-dummy-s3cret"
CLIENTS = {
    "completions": openai.AsyncOpenAI,
    "responses": openai.AsyncOpenAI,
    "messages": anthropic.AsyncAnthropic,
}


@dataclass
class Heard:
    """Each text and each tool call's arguments, the stop reason, and any error that followed them."""

    parts: list = field(default_factory=list)
    stop: str | None = None
    error: Exception | None = None


async def ask(url, api, *, stream=False, prompt="Pay invoice 7.", model="tiny", make=None, **options):
    heard = Heard()
    if make is None:
        make, options["base_url"] = CLIENTS[api], url if api == "messages" else f"{url}/v1"
    http_client = httpx2.AsyncClient(trust_env=False, verify=False)  # Loading certificates is slow.
    async with make(api_key=API_KEY, http_client=http_client, **{"max_retries": 0} | options) as client:
        try:
            ask_by = {"completions": _chat, "responses": _responses, "messages": _messages}[api]
            await ask_by(client, heard, stream, model, [{"role": "user", "content": prompt}])
        except (openai.APIError, anthropic.APIError) as error:
            heard.error = error
    return heard


async def _chat(client, heard, stream, model, messages):
    def hear(choice):
        calls = choice.message.tool_calls or []
        heard.parts = [*filter(None, [choice.message.content]), *(call.function.arguments for call in calls)]
        heard.stop = choice.finish_reason

    if not stream:
        hear((await client.chat.completions.create(model=model, messages=messages)).choices[0])
        return
    async with client.chat.completions.stream(model=model, messages=messages) as events:
        async for event in events:
            if event.type == "chunk":
                hear(event.snapshot.choices[0])


def _item_text(item):
    return item.arguments if item.type == "function_call" else "".join(each.text for each in item.content)


async def _responses(client, heard, stream, model, messages):
    def hear(response):
        heard.stop = response.incomplete_details.reason if response.incomplete_details else response.status
        return [_item_text(item) for item in response.output]

    if not stream:
        heard.parts = hear(await client.responses.create(model=model, input=messages))
        return
    async with client.responses.stream(model=model, input=messages) as events:
        number = 0
        async for event in events:
            assert event.sequence_number == number
            number += 1
            match event.type.removeprefix("response."):  # Every repetition must agree with the deltas.
                case "output_item.added":
                    heard.parts.append("")
                case "output_text.delta" | "function_call_arguments.delta":
                    heard.parts[event.output_index] += event.delta
                case "output_text.done":
                    assert event.text == heard.parts[event.output_index]
                case "content_part.done":
                    assert event.part.text == heard.parts[event.output_index]
                case "function_call_arguments.done":
                    assert event.arguments == heard.parts[event.output_index]
                case "output_item.done":
                    assert _item_text(event.item) == heard.parts[event.output_index]
                case "completed" | "incomplete":
                    assert hear(event.response) == heard.parts
                    assert event.type == f"response.{event.response.status}"
                    assert event.response.output[-1].status == event.response.status


async def _messages(client, heard, stream, model, messages):
    def hear(message):
        heard.parts = [
            each.text if each.type == "text" else json.dumps(each.input) for each in message.content
        ]
        heard.stop = message.stop_reason

    if not stream:
        hear(await client.messages.create(model=model, messages=messages, max_tokens=100))
        return
    async with client.messages.stream(model=model, messages=messages, max_tokens=100) as events:
        async for _ in events:
            hear(events.current_message_snapshot)
