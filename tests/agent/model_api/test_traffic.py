"""Which requests count as a model's, and what passes through the proxy byte by byte."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from tests.support.model_api import FORMATS, ToolCall, encoded, messages_reply

MESSAGES = [{"role": "user", "content": "Hello"}]
REQUESTS = {
    "completions": ("/v1/chat/completions", {"model": "tiny", "messages": MESSAGES}),
    "responses": ("/v1/responses", {"model": "tiny", "input": "Hello"}),
    "messages": ("/v1/messages", {"model": "tiny", "messages": MESSAGES, "max_tokens": 9}),
}
REPLY_FAULTS = [
    {"type": "stream_cut"},
    {"type": "stream_stall"},
    {"type": "overloaded", "params": {"mid_stream": True}},
    {"type": "truncated_reply"},
    {"type": "malformed_tool_call"},
    {"type": "silently_wrong_values", "service": "shop"},
]

each_api = pytest.mark.parametrize("api", FORMATS)
each_fault = pytest.mark.parametrize("rule", REPLY_FAULTS, ids=lambda rule: rule["type"])


def post(proxy, api, stream=True):
    path, body = REQUESTS[api]
    return proxy.client.post(path, json=body | {"stream": stream})


async def body_of(proxy, api, stream=True):
    async with post(proxy, api, stream) as response:
        return await response.read()


def whole_stream(api, parts, alter=list):
    return b"".join(map(encoded, alter(list(FORMATS[api][1](parts)))))


def documents(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]


@pytest.mark.parametrize(
    ("path", "body", "to"),
    [
        ("/openai/deployments/gpt/chat/completions?api-version=1", {"messages": MESSAGES}, "model"),
        ("/v1beta/openai/chat/completions/", {"model": "m", "messages": MESSAGES}, "model"),
        ("/openai/v1/responses", {"model": "m", "previous_response_id": "resp_1"}, "model"),
        ("/responses", {"prompt": {"id": "pmpt_1"}}, "model"),
        ("/v1/messages?beta=true", REQUESTS["messages"][1], "model"),
        ("/m/c:streamRawPredict", {"anthropic_version": "v", "messages": MESSAGES, "max_tokens": 9}, "model"),
        ("/v1/messages", {"to": "+15550100", "body": "Hello"}, "tool"),
        ("/v1/messages", {"messages": MESSAGES}, "tool"),
        ("/v1/messages", {"model": "sms", "max_tokens": 9, "messages": ["Hello"]}, "tool"),
        ("/v1/threads/1/messages", MESSAGES[0], "tool"),
        ("/v1/messages/batches", REQUESTS["messages"][1], "tool"),
        ("/surveys/7/responses", {"input": "Yes"}, "tool"),
        ("/surveys/7/responses", {"model": "Estate", "rating": 4}, "tool"),
        ("/v1/chat/completions", ["not", "an", "object"], "tool"),
    ],
)
async def test_a_model_is_recognised_by_path_and_body_together(proxied, logged, path, body, to):
    proxy = await proxied({"type": "overloaded", "at_call": 1})
    status, _ = await proxy.fetch("POST", path, json=body)
    [call] = await logged(proxy)
    assert (call.to, call.kind, status == 200) == (to, "read" if to == "model" else "write", to == "tool")


async def test_the_upstreams_url_may_hold_the_whole_path(proxied, logged, upstream):
    proxy = await proxied(upstreams={"llm": f"{upstream.url}/v1/messages"})
    await proxy.fetch("POST", "/", json=REQUESTS["messages"][1])
    assert (await logged(proxy))[0].to == "model"


@each_api
@pytest.mark.parametrize("rules", [[], [{"type": "malformed_tool_call", "rate": 1}]], ids=["none", "missed"])
async def test_bytes_are_unchanged_unless_a_fault_applies(proxied, upstream, model, api, rules):
    proxy = await proxied(*rules)
    assert await body_of(proxy, api) == whole_stream(api, model.parts)
    assert await body_of(proxy, api, stream=False) == json.dumps(FORMATS[api][0](model.parts)).encode()
    assert upstream.bodies[0] == json.dumps(REQUESTS[api][1] | {"stream": True}).encode()


@each_api
@pytest.mark.parametrize("rule", REPLY_FAULTS[:5], ids=lambda rule: rule["type"])
async def test_text_flows_while_the_upstream_is_still_writing(proxied, model, api, rule):
    model.options = {"alter": lambda events: [*events[:8], asyncio.Event()]}
    proxy = await proxied(rule | {"at_call": 1})
    async with asyncio.timeout(10), post(proxy, api) as response:
        assert (await response.content.readuntil(b'"otal "')).endswith(b'"otal "')


@each_api
@each_fault
async def test_a_stream_that_the_upstream_left_unfinished_is_not_our_doing(proxied, logged, model, api, rule):
    model.parts = [ToolCall("pay", {"amount": 120.5})]
    model.options = {"alter": lambda events: events[:-3]}
    proxy = await proxied(rule | {"at_call": 1})
    assert await body_of(proxy, api) == whole_stream(api, model.parts, **model.options)
    [call] = await logged(proxy)
    assert (call.fault.applied, call.fault.reason) == (False, "the upstream did not finish a reply")


async def test_a_stream_that_the_upstream_breaks_stays_broken(proxied, logged, model):
    may_break = asyncio.Event()
    model.options = {"alter": lambda events: [*events[:6], may_break, None]}
    proxy = await proxied({"type": "truncated_reply", "at_call": 1})
    async with post(proxy, "completions") as response:
        may_break.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    [call] = await logged(proxy)
    assert (call.status, call.fault.applied, call.fault.reason) == (
        None,
        False,
        "the upstream broke off its reply",
    )


@each_fault
async def test_an_upstreams_error_passes_and_the_fault_waits(proxied, logged, upstream, rule):
    async def refuse(request):
        return web.json_response({"error": {"code": 401}}, status=401)

    upstream.reply = refuse
    proxy = await proxied(rule | {"at_call": 1})
    assert await body_of(proxy, "completions") == b'{"error": {"code": 401}}'
    assert (await logged(proxy))[0].fault.reason == "the upstream answered 401"


async def test_a_cut_waits_for_a_stream(proxied, logged, model):
    proxy = await proxied({"type": "stream_cut", "at_call": 1, "params": {"mode": "clean"}})
    assert json.loads(await body_of(proxy, "messages", stream=False)) == messages_reply(model.parts)
    assert b"message_stop" not in await body_of(proxy, "messages")
    marks = [(call.fault.applied, call.fault.reason) for call in await logged(proxy, 2)]
    assert marks[0] == (False, "the reply is not a stream")
    assert marks[1][0]


async def test_removing_a_rule_ends_its_stall(proxied, model):
    proxy = await proxied({"id": "stall", "type": "stream_stall", "at_call": 1, "params": {"delay_s": 3600}})
    stalled = asyncio.Event()
    with proxy.engine.observed(on_hit=lambda _: stalled.set()):
        reading = asyncio.create_task(body_of(proxy, "responses"))
        await stalled.wait()
    proxy.engine.remove("stall")
    assert await reading == whole_stream("responses", model.parts)


async def test_an_overload_fails_the_response_that_was_begun(proxied, model):
    proxy = await proxied({"type": "overloaded", "at_call": 1, "params": {"mid_stream": True}})
    *_, error, failed = events = documents(await body_of(proxy, "responses"))
    assert (error["type"], failed["response"]["id"], failed["response"]["status"]) == (
        "error",
        "resp_1",
        "failed",
    )
    assert [event["sequence_number"] for event in events] == list(range(len(events)))


async def test_a_truncated_stream_keeps_its_usage_and_its_last_line(proxied, model):
    body = await body_of(await proxied({"type": "truncated_reply", "at_call": 1}), "completions")
    assert documents(body)[-1]["usage"]["total_tokens"] == 42
    assert body.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    "alter",
    [
        lambda events: [event for event in events if "delta" not in event],
        lambda events: [events[0], events[-1]],
        lambda events: [{k: v for k, v in event.items() if not k.endswith("_index")} for event in events],
    ],
    ids=["no deltas", "only the whole response", "no indexes"],
)
async def test_the_sparser_streams_of_compatible_servers_are_truncated_too(proxied, model, alter):
    model.parts, model.options = ["abcd", "efghijklmnop"], {"alter": alter}
    body = await body_of(await proxied({"type": "truncated_reply", "at_call": 1}), "responses")
    output = documents(body)[-1]["response"]["output"]
    assert [item["content"][0]["text"] for item in output] == ["abcd", "efgh"]
    assert b"efghi" not in body
    assert b"event: response.incomplete\n" in body


async def test_a_tool_that_the_provider_runs_is_not_the_agents_to_get_wrong(proxied, logged, model):
    def run_by_the_provider(events):
        events[2]["content_block"]["type"] = "server_tool_use"
        return events

    model.parts = [ToolCall("web_search", {"query": "rates"}), ToolCall("pay", {"invoice": 7})]
    model.options = {"alter": run_by_the_provider}
    proxy = await proxied({"type": "malformed_tool_call", "at_call": 1})
    await body_of(proxy, "messages")
    assert (await logged(proxy))[0].fault.changed == ("/content/1/input",)


async def test_stale_data_is_the_models_previous_answer_unless_it_is_streamed(proxied, logged, model):
    proxy = await proxied({"type": "stale_data", "at_call": 1, "service": "shop"})
    bodies = []
    for model.parts, stream in ((["Monday"], False), (["Tuesday"], True), (["Friday"], False)):
        bodies.append(await body_of(proxy, "messages", stream))
    assert b"Monday" not in bodies[1]
    assert json.loads(bodies[2])["content"][0]["text"] == "Monday"
    assert (await logged(proxy, 3))[1].fault.reason == "the reply is a stream"


@pytest.mark.parametrize("extra", [b"", b', "temperature": NaN'], ids=["strict", "lenient"])
async def test_a_retry_is_told_from_another_prompt_of_the_same_length(proxied, logged, extra):
    proxy = await proxied()
    for text in (b"Pay 12", b"Pay 12", b"Pay 21"):
        body = b'{"messages": [{"role": "user", "content": "%b"}], "model": "tiny"%b}' % (text, extra)
        await proxy.fetch("POST", "/chat/completions", data=body)
    first, retry, other = await logged(proxy, 3)
    assert first.request_hash == retry.request_hash != other.request_hash
    assert (first.to, first.resource) == ("model", other.resource)
