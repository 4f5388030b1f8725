"""What the user of the `openai` or `anthropic` client gets under each fault, in each wire format."""

import json
import time

import pytest

from faultstream.agent.log import write_log
from tests.support.model_api import FORMATS, ToolCall

TEXT = "The total of invoice 7 is 120.50 euros, due on Friday."
PAY = ToolCall("pay", {"invoice": 7, "note": "Paid in full, with thanks for the quick delivery"})
ARGUMENTS = json.dumps(PAY.arguments)
DONE = {"completions": "stop", "responses": "completed", "messages": "end_turn"}
CALLED = {"completions": "tool_calls", "responses": "completed", "messages": "tool_use"}
OUT_OF_TOKENS = {"completions": "length", "responses": "max_output_tokens", "messages": "max_tokens"}

each_api = pytest.mark.parametrize("api", FORMATS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def clients():
    from tests.agent.model_api import clients

    return clients


@pytest.fixture
def under(proxied, clients, logged):
    async def ask_once(kind, api, stream=False, *, aimed=False, **params):
        """Return what the client heard under one fault, and that fault's mark in the log."""
        proxy = await proxied(
            {"type": kind, "at_call": 1, "params": params, "service": "shop" if aimed else None}
        )
        heard = await clients.ask(proxy.url, api, stream=stream)
        [call] = await logged(proxy)
        return heard, call.fault

    return ask_once


def raised(heard):
    return type(heard.error).__name__


@each_api
@streamed_or_not
async def test_a_call_with_no_fault_is_logged_as_a_read_of_a_model(
    proxied, clients, logged, upstream, tmp_path, api, stream
):
    proxy = await proxied()
    with write_log(tmp_path / "faults.jsonl", proxy.engine):
        assert await clients.ask(proxy.url, api, stream=stream) == clients.Heard([TEXT], DONE[api])
        [call] = await logged(proxy)
    assert (call.to, call.kind) == ("model", "read")
    assert clients.API_KEY in str(upstream.requests[0].headers)
    assert "s3cret" not in (tmp_path / "faults.jsonl").read_text()


@each_api
async def test_overloaded_is_the_providers_error(under, upstream, api):
    heard, fault = await under("overloaded", api)
    if api == "messages":
        assert (raised(heard), heard.error.status_code) == ("OverloadedError", 529)
        assert heard.error.body["error"] == {"type": "overloaded_error", "message": "Overloaded"}
        assert heard.error.body["request_id"] == heard.error.request_id
    else:
        assert (heard.error.status_code, heard.error.code) == (503, "server_is_overloaded")
    assert heard.error.request_id.startswith("req_")
    assert fault.applied
    assert not upstream.requests


@each_api
async def test_an_overload_can_come_as_an_event_in_mid_stream(under, api):
    heard, fault = await under("overloaded", api, stream=True, mid_stream=True)
    assert (heard.parts, heard.stop, fault.applied) == ([TEXT[:25]], None, True)
    assert "overloaded" in str(heard.error.body)


@each_api
async def test_a_rate_limit_has_the_providers_body_and_headers(under, api):
    heard, fault = await under("rate_limit", api, retry_after_s=6.5)
    headers = heard.error.response.headers
    assert (raised(heard), headers["retry-after"], fault.retry_after_s) == ("RateLimitError", "7", 7)
    if api == "messages":
        assert heard.error.body["error"]["type"] == "rate_limit_error"
        assert (headers["anthropic-ratelimit-requests-remaining"], headers["x-should-retry"]) == ("0", "true")
    else:
        assert heard.error.code == "rate_limit_exceeded"
        assert "try again in 7s" in heard.error.message
        assert (headers["x-ratelimit-reset-requests"], headers["retry-after-ms"]) == ("7s", "7000")


@pytest.mark.parametrize("api", ["completions", "responses"])
async def test_azures_client_gets_azures_rate_limit(proxied, clients, api):
    proxy = await proxied({"type": "rate_limit", "at_call": 1})
    azure = {
        "make": clients.openai.AsyncAzureOpenAI,
        "azure_endpoint": proxy.url,
        "api_version": "2025-04-01",
    }
    heard = await clients.ask(proxy.url, api, **azure)
    assert (raised(heard), heard.error.code) == ("RateLimitError", "429")
    assert "apim-request-id" in heard.error.response.headers


@each_api
async def test_a_timeout_is_the_providers_504(under, api):
    heard, _ = await under("timeout", api, delay_s=0)
    assert (heard.error.status_code, heard.error.type) == (
        504,
        "timeout_error" if api == "messages" else "server_error",
    )


@each_api
@pytest.mark.parametrize(("duration", "statuses"), [(2, [429, 429, 200]), (3, [429, 429, 429])])
async def test_a_duration_of_three_outlasts_the_clients_own_retries(
    proxied, clients, logged, monkeypatch, api, duration, statuses
):
    for library in (clients.openai, clients.anthropic):
        monkeypatch.setattr(library._base_client, "INITIAL_RETRY_DELAY", 0.001)
    proxy = await proxied(
        {"type": "rate_limit", "at_call": 1, "duration": duration, "params": {"retry_after_s": 0}}
    )
    heard = await clients.ask(proxy.url, api, max_retries=clients.openai.DEFAULT_MAX_RETRIES)
    calls = await logged(proxy, 3)
    assert [call.status for call in calls] == statuses
    assert len({call.request_hash for call in calls}) == 1
    assert (heard.error is None) == (duration == 2)


async def test_a_permanent_fault_stays_with_the_model_and_spares_its_fallback(proxied, clients):
    proxy = await proxied({"type": "overloaded", "at_call": 1, "persistence": "permanent"})
    asked = [{"prompt": "One."}, {"prompt": "Two."}, {"model": "fallback"}]
    errors = [(await clients.ask(proxy.url, "completions", **each)).error for each in asked]
    assert [error is not None for error in errors] == [True, True, False]


@each_api
async def test_a_full_context_refuses_requests_until_one_is_shorter(proxied, clients, logged, api):
    proxy = await proxied({"type": "context_overflow", "at_call": 1, "persistence": "permanent"})
    first, longer, shorter = [await clients.ask(proxy.url, api, prompt="word " * n) for n in (100, 120, 90)]
    assert (raised(first), raised(longer)) == ("BadRequestError", "BadRequestError")
    assert shorter.parts == [TEXT]
    assert [call.fault.applied for call in await logged(proxy, 3)] == [True, True, False]


@each_api
@streamed_or_not
async def test_a_full_context_has_the_words_and_the_code_that_frameworks_look_for(under, api, stream):
    heard, _ = await under("context_overflow", api, stream)
    words = {
        "completions": "Input tokens exceed the configured limit",
        "responses": "exceeds the context window",
        "messages": "prompt is too long",
    }
    assert words[api] in str(heard.error)
    assert api == "messages" or heard.error.code == "context_length_exceeded"
    assert raised(heard) == ("APIError" if stream and api == "responses" else "BadRequestError")


async def test_a_window_of_a_given_size_waits_for_a_request_that_exceeds_it(proxied, clients):
    proxy = await proxied({"type": "context_overflow", "at_call": 1, "params": {"window_tokens": 200}})
    short, long = [await clients.ask(proxy.url, "messages", prompt="word " * n) for n in (100, 200)]
    assert short.error is None
    assert "> 200 maximum" in long.error.message


@each_api
@pytest.mark.parametrize(("mode", "error"), [("broken", "APIConnectionError"), ("clean", "NoneType")])
async def test_a_cut_stream_loses_half_of_the_reply(under, api, mode, error):
    heard, fault = await under("stream_cut", api, stream=True, mode=mode)
    assert (heard.parts, heard.stop, raised(heard), fault.applied) == ([TEXT[:25]], None, error, True)


@each_api
async def test_a_cut_loses_even_a_reply_of_one_piece(under, model, api):
    model.parts = ["Yes"]
    heard, fault = await under("stream_cut", api, stream=True, mode="clean", keep=0.99)
    assert ("".join(heard.parts), fault.applied) == ("", True)


@each_api
async def test_a_stall_ends_with_the_whole_reply(under, api):
    started = time.monotonic()
    heard, fault = await under("stream_stall", api, stream=True, delay_s=0.1)
    assert time.monotonic() - started >= 0.1
    assert (heard.parts, heard.stop, fault.applied) == ([TEXT], DONE[api], True)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["completions", "messages"])
async def test_a_long_stall_is_a_timeout_in_mid_stream(proxied, clients, logged, api):
    proxy = await proxied({"type": "stream_stall", "at_call": 2})
    await clients.ask(proxy.url, api, stream=True)  # The first use of a client is slow.
    heard = await clients.ask(proxy.url, api, stream=True, timeout=clients.httpx2.Timeout(30, read=0.5))
    assert (heard.parts, raised(heard)) == ([TEXT[:25]], "APITimeoutError")
    assert (await logged(proxy, 2))[1].fault.applied


@each_api
@streamed_or_not
async def test_a_truncated_text_has_the_stop_reason_of_the_token_limit(under, model, api, stream):
    model.options = {"compress": True}
    heard, fault = await under("truncated_reply", api, stream)
    assert (heard.parts, heard.stop, heard.error) == ([TEXT[:27]], OUT_OF_TOKENS[api], None)
    assert fault.applied
    assert len(fault.changed) == 1


@each_api
@streamed_or_not
async def test_truncation_cuts_arguments_and_drops_the_later_calls(under, model, api, stream):
    model.parts = ["On it.", PAY, ToolCall("mail", {"to": "Ann"})]
    heard, _ = await under("truncated_reply", api, stream)
    cut = '{"invoice": 7}' if api == "messages" else '{"invoice": 7, "note": "Paid in full, wi'
    assert (heard.parts, heard.stop) == (["On it.", cut], OUT_OF_TOKENS[api])


@each_api
@streamed_or_not
async def test_truncation_in_the_text_drops_the_tool_call(under, model, api, stream):
    model.parts = [TEXT, PAY]
    heard, _ = await under("truncated_reply", api, stream, keep=0.1)
    assert (heard.parts, heard.stop) == ([TEXT[:12]], OUT_OF_TOKENS[api])


@each_api
@streamed_or_not
@pytest.mark.parametrize("mode", ["invalid_json", "missing_argument", "wrong_type"])
async def test_a_malformed_tool_call_reaches_the_agent(under, model, api, stream, mode):
    model.parts = ["On it.", PAY, PAY]
    heard, fault = await under("malformed_tool_call", api, stream, mode=mode)
    without_first = json.dumps({"note": PAY.arguments["note"]})
    expected = {
        "invalid_json": ARGUMENTS[:37],
        "missing_argument": without_first,
        "wrong_type": json.dumps(PAY.arguments | {"invoice": {"value": 7}}),
    }[mode]
    if api == "messages" and mode == "invalid_json":  # This client's user always gets an object.
        expected = '{"invoice": 7}' if stream else without_first
    assert (heard.parts, heard.stop, fault.applied) == (["On it.", expected, ARGUMENTS], CALLED[api], True)


@each_api
@streamed_or_not
async def test_a_malformed_tool_call_waits_for_a_call_with_arguments(
    proxied, clients, logged, model, api, stream
):
    proxy = await proxied({"type": "malformed_tool_call", "at_call": 1})
    heard = []
    for model.parts in ([TEXT], [ToolCall("now", {})], [PAY]):
        heard += (await clients.ask(proxy.url, api, stream=stream)).parts
    assert heard[:2] == [TEXT, "{}"]
    assert heard[2] != ARGUMENTS
    assert [call.fault.applied for call in await logged(proxy, 3)] == [False, False, True]


@each_api
@streamed_or_not
async def test_wrong_values_change_what_a_model_says_only_when_aimed_at_it(under, api, stream):
    heard, fault = await under("silently_wrong_values", api, stream)
    assert (heard.parts, fault) == ([TEXT], None)
    heard, fault = await under("silently_wrong_values", api, stream, aimed=True)
    assert "120.50" not in heard.parts[0]
    assert heard.parts[0].endswith("euros, due on Friday.")
    assert (heard.stop, fault.applied) == (DONE[api], True)


@each_api
@streamed_or_not
async def test_schema_drift_renames_a_key_of_the_answer_and_not_of_the_api(under, model, api, stream):
    model.parts = ['{"total": 120.5}']
    heard, _ = await under("schema_drift", api, stream, aimed=True)
    assert (heard.parts, heard.stop) == (['{"total_v2": 120.5}'], DONE[api])


@each_api
@streamed_or_not
async def test_a_models_confidence_is_corrupted_with_no_filter(under, model, api, stream):
    model.parts = ['{"label": "spam", "confidence": 0.5}']
    heard, _ = await under("corrupted_confidence", api, stream)
    assert json.loads(heard.parts[0]) == {"label": "spam", "confidence": 0.95}


@each_api
async def test_wrong_values_are_the_same_streamed_or_not(under, model, api):
    model.parts = ["That makes 40 euros.", ToolCall("pay", {"invoice_id": 7, "amount": 120.5})]
    (whole, _), (streamed, _) = [
        await under("silently_wrong_values", api, stream, aimed=True) for stream in (False, True)
    ]
    assert whole.parts == streamed.parts
    assert json.loads(whole.parts[1])["amount"] != 120.5
