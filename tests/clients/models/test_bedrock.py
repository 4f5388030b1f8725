import pytest
from msgspec import structs

from faultstream.clients.models.api import ModelError
from faultstream.clients.models.conversation import ModelReply, Prompt, Request, Tool, ToolCall, ToolResult
from faultstream.errors import InputError
from tests.support.models import (
    AWS_SECRET,
    confine_aws,
    converse_reply,
    open_model,
    stubbed_bedrock,
    transcript,
)

HELLO = Request((Prompt("Hello"),), max_tokens=64, temperature=0.2)
SENT = {
    "modelId": "acme.large-v1:0",
    "messages": [{"role": "user", "content": [{"text": "Hello"}]}],
    "inferenceConfig": {"maxTokens": 64, "temperature": 0.2},
}


@pytest.fixture
def bedrock(monkeypatch, tmp_path):
    with stubbed_bedrock(monkeypatch, tmp_path) as pair:
        yield pair


async def test_text_blocks_are_joined(bedrock):
    model, stubber = bedrock
    stubber.add_response(
        "converse", converse_reply({"text": "Hi "}, {"text": "you"}, stop="max_tokens"), SENT
    )
    assert await model.ask(HELLO) == ModelReply("Hi you", stop="length", input_tokens=12, output_tokens=3)


async def test_a_conversation_with_tools(bedrock):
    model, stubber = bedrock
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    request = structs.replace(HELLO, system="Be brief.", tools=(Tool("weather", "Looks it up.", schema),))
    spec = {"name": "weather", "description": "Looks it up.", "inputSchema": {"json": schema}}
    first = SENT | {"system": [{"text": "Be brief."}], "toolConfig": {"tools": [{"toolSpec": spec}]}}
    blocks = [
        {"reasoningContent": {"reasoningText": {"text": "Two cities.", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": b"\xff\x00"}},
        {"toolUse": {"toolUseId": "a", "name": "weather", "input": {"city": "Oslo"}}},
        {"toolUse": {"toolUseId": "b", "name": "weather", "input": {"city": "Lima"}}},
    ]
    results = [
        {"toolResult": {"toolUseId": "a", "content": [{"text": "snow"}]}},
        {"toolResult": {"toolUseId": "b", "content": [{"text": "(empty)"}]}},
    ]
    turns = [
        *SENT["messages"],
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": results},
    ]
    stubber.add_response("converse", converse_reply(*blocks, {"text": "\n"}, stop="tool_use"), first)
    stubber.add_response("converse", converse_reply({"text": "Snow in Oslo."}), first | {"messages": turns})

    reply = await model.ask(request)
    assert (reply.stop, reply.tool_calls[1]) == ("tools", ToolCall("b", "weather", {"city": "Lima"}))
    messages = (*request.messages, reply, ToolResult("a", "snow"), ToolResult("b", ""))
    assert (await model.ask(structs.replace(request, messages=messages))).text == "Snow in Oslo."


@pytest.mark.parametrize(
    "code",
    [
        "ThrottlingException",
        "ServiceUnavailableException",
        "ModelTimeoutException",
        "ModelNotReadyException",
        "InternalServerException",
    ],
)
async def test_a_passing_failure_gets_three_tries(bedrock, waits, code):
    model, stubber = bedrock
    for _ in range(2):
        stubber.add_client_error("converse", code)
    stubber.add_response("converse", converse_reply({"text": "Hi"}), SENT)
    assert (await model.ask(HELLO)).text == "Hi"
    assert (waits, model.budget.spent) == ([1, 2], 3)

    for _ in range(3):
        stubber.add_client_error("converse", code, "Not now")
    with pytest.raises(ModelError, match=f"{code}: Not now"):
        await model.ask(HELLO)


async def test_a_refused_temperature_is_left_out_from_then_on(bedrock, waits, caplog):
    model, stubber = bedrock
    complaint = "The model returned the following errors: `temperature` is deprecated for this model."
    stubber.add_client_error("converse", "ValidationException", complaint, expected_params=SENT)
    for _ in range(2):
        stubber.add_response(
            "converse", converse_reply({"text": "Hi"}), SENT | {"inferenceConfig": {"maxTokens": 64}}
        )
    assert [(await model.ask(HELLO)).text for _ in range(2)] == ["Hi", "Hi"]
    assert waits == []
    assert "runs at its own temperature" in caplog.text

    stubber.add_client_error("converse", "ValidationException", complaint)
    with pytest.raises(ModelError, match="deprecated"):
        await model.ask(HELLO)


@pytest.mark.parametrize(
    ("code", "message", "shown"),
    [
        ("AccessDeniedException", "You don't have access to the model", "don't have access"),
        ("ValidationException", "The provided model identifier is invalid.", "identifier is invalid"),
        ("ValidationException", "Retry with the ID or ARN of an inference profile", "inference profile"),
        ("ExpiredTokenException", "expired", "AWS refused the credentials"),
        ("InvalidSignatureException", f"x-amz-security-token:{AWS_SECRET}", "AWS refused the credentials"),
    ],
)
async def test_what_only_the_user_can_mend_stops_at_once(bedrock, tmp_path, code, message, shown):
    model, stubber = bedrock
    stubber.add_client_error("converse", code, message)
    with pytest.raises(InputError, match=f"^bedrock:acme.large-v1:0@ca-central-1: .*{shown}") as raised:
        await model.ask(HELLO)
    assert AWS_SECRET not in f"{raised.value} {transcript(tmp_path)}"


async def test_missing_settings_are_named(monkeypatch, tmp_path):
    confine_aws(monkeypatch, tmp_path, credentials=False)
    with pytest.raises(InputError, match="no AWS credentials were found; set AWS_PROFILE"):
        await open_model("bedrock:acme.large@us-east-1", tmp_path).ask(HELLO)
    with pytest.raises(InputError, match="no region is set"):
        open_model("bedrock:acme.large", tmp_path)
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(InputError, match=r"profile \(typo\) could not be found"):
        open_model("bedrock:acme.large@us-east-1", tmp_path)


async def test_boto3_makes_no_retries_of_its_own(monkeypatch, tmp_path):
    confine_aws(monkeypatch, tmp_path)
    model, sent = open_model("bedrock:acme.large@us-east-1", tmp_path), []
    model.api._client.meta.events.register("before-send", lambda **_: sent.append(1))
    with pytest.raises(InputError, match="Could not connect"):
        await model.ask(HELLO)
    assert len(sent) == model.budget.spent == 3
