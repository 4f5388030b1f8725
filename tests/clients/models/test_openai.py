import pytest
from msgspec import structs

from faultstream.clients.models.api import ModelError
from faultstream.clients.models.conversation import ModelReply, Prompt, Request, Tool, ToolCall, ToolResult
from faultstream.clients.models.openai import MAX_REPLY_BYTES
from faultstream.errors import InputError
from tests.support.models import Http, chat_server, completion, open_model, refused, transcript

HELLO = Request((Prompt("Hello"),), max_tokens=64, temperature=0.2)
KEY = "sk-s3cret"


async def test_a_prompt_and_its_reply(tmp_path):
    with chat_server(completion("Hi", "length")) as server:
        reply = await open_model(server.model, tmp_path).ask(HELLO, "greeting")
    assert reply == ModelReply("Hi", stop="length", input_tokens=12, output_tokens=3)
    messages = [{"role": "user", "content": "Hello"}]
    assert server.requests == [{"model": "tiny", "messages": messages, "max_tokens": 64, "temperature": 0.2}]
    assert server.authorization is None
    [line] = transcript(tmp_path)
    assert (line["model"], line["about"], line["reply"]["text"]) == (server.model, "greeting", "Hi")
    assert line["request"]["messages"] == [{"type": "prompt", "text": "Hello"}]


async def test_a_conversation_with_tools(tmp_path):
    def call(arguments, **id):
        return {**id, "type": "function", "function": {"name": "weather", "arguments": arguments}}

    tool = {"name": "weather", "description": "Looks it up.", "parameters": {"type": "object"}}
    request = structs.replace(HELLO, system="Be brief.", tools=(Tool(**tool),))
    calls = [call('{"city": "Oslo"}', id="a"), call('{"city": ', id="b"), call({"city": "Lima"})]
    with chat_server(completion(None, tool_calls=calls), "Snow in Oslo.") as server:
        model = open_model(server.model, tmp_path)
        reply = await model.ask(request)
        results = [ToolResult(each.id, "snow") for each in reply.tool_calls]
        last = await model.ask(structs.replace(request, messages=(*request.messages, reply, *results)))

    whole, broken, unnamed = reply.tool_calls
    assert (reply.stop, last.stop, last.text) == ("tools", "done", "Snow in Oslo.")
    assert (whole, broken.arguments) == (ToolCall("a", "weather", {"city": "Oslo"}), '{"city": ')
    repeated = [call('{"city":"Oslo"}', id="a"), call("{}", id="b"), call('{"city":"Lima"}', id=unnamed.id)]
    assert server.requests[1]["tools"] == [{"type": "function", "function": tool}]
    assert server.requests[1]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "tool_calls": repeated},
        *({"role": "tool", "tool_call_id": id, "content": "snow"} for id in ("a", "b", unnamed.id)),
    ]


@pytest.mark.parametrize(
    ("failure", "wait_s"),
    [
        (refused(429, "Slow down"), 1),
        (refused(429, "Slow down", **{"Retry-After": "7"}), 7),
        (refused(503, "Loading", **{"Retry-After": "86400"}), 60),
        (Http(502, "<html>Bad gateway</html>"), 1),
        (Http(200, '{"choices": [{"mess'), 1),
        (Http(200, {"choices": []}), 1),
        (Http(200, "[" * 100_000), 1),
        (None, 1),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_passing_failure_is_tried_again(tmp_path, waits, failure, wait_s):
    with chat_server(failure, "Hi") as server:
        assert (await open_model(server.model, tmp_path).ask(HELLO)).text == "Hi"
    assert waits == [wait_s]
    assert ["error" in line for line in transcript(tmp_path)] == [True, False]


async def test_settings_that_a_model_refuses_are_changed_for_good(tmp_path):
    limit = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    temperature = "Unsupported value: 'temperature' does not support 0.2 with this model."
    with chat_server(
        refused(400, limit), refused(400, temperature), "Hi", refused(400, temperature)
    ) as server:
        model = open_model(server.model, tmp_path)
        assert (await model.ask(HELLO)).text == "Hi"
        with pytest.raises(ModelError, match="HTTP 400"):
            await model.ask(HELLO)
    assert [set(sent) for sent in server.requests[2:]] == 2 * [{"model", "messages", "max_completion_tokens"}]


@pytest.mark.parametrize(
    ("failure", "shown"),
    [
        (refused(401, "Who are you?"), "needs a key; set FAULTSTREAM_MODEL_KEY"),
        (refused(404, "no model tiny"), "no model tiny; check the model's name"),
        (Http(307, headers={"Location": "/elsewhere"}), "HTTP 307"),
        (Http(200, "<html>", {"Content-Type": "text/html"}), "serves a web page"),
        (Http(429, {"error": {"message": "No credit", "code": "insufficient_quota"}}), "No credit"),
    ],
)
async def test_what_only_the_user_can_mend_stops_at_once(tmp_path, failure, shown):
    with chat_server(failure) as server, pytest.raises(InputError, match=f"^openai:tiny@http.*{shown}"):
        await open_model(server.model, tmp_path).ask(HELLO)
    assert len(server.requests) == 1


async def test_an_endless_reply_is_cut_off(tmp_path):
    with chat_server("x" * MAX_REPLY_BYTES) as server, pytest.raises(ModelError, match="larger than 4 MiB"):
        await open_model(server.model, tmp_path).ask(HELLO)


async def test_a_server_that_never_answered_is_a_mistake_and_one_that_did_is_an_outage(tmp_path):
    with chat_server("Hi") as server:
        model = open_model(server.model, tmp_path)
        await model.ask(HELLO)
    with pytest.raises(ModelError, match="cannot be reached"):
        await model.ask(HELLO)
    with pytest.raises(InputError, match="cannot be reached"):
        await open_model(server.model, tmp_path).ask(HELLO)


async def test_the_key_is_sent_and_never_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSTREAM_MODEL_KEY", f"{KEY}\n")
    script = refused(500, f"failed for {KEY}"), refused(401, f"bad key {KEY}")
    with chat_server(*script) as server, pytest.raises(InputError, match="refused the key") as raised:
        await open_model(server.model, tmp_path).ask(HELLO)
    assert server.authorization == f"Bearer {KEY}"
    assert transcript(tmp_path)[0]["error"] == "HTTP 500: failed for ***"
    assert KEY not in f"{raised.value} {transcript(tmp_path)}"


async def test_a_reply_that_repeats_the_key_is_kept_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSTREAM_MODEL_KEY", KEY)
    with chat_server(f"You sent {KEY}") as server:
        await open_model(server.model, tmp_path).ask(HELLO)
    assert transcript(tmp_path)[0]["reply"]["text"] == "You sent ***"


async def test_retries_spend_the_budget(tmp_path):
    with chat_server("Hi", otherwise=lambda _: refused(429, "Slow down")) as server:
        model = open_model(server.model, tmp_path, calls=3)
        await model.ask(HELLO)
        with pytest.raises(InputError, match="the budget of 3 is spent"):
            await model.ask(HELLO)
    assert len(server.requests) == 3
