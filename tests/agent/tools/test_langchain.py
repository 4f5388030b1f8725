"""Faults in real LangChain tools, which a LangGraph agent calls."""

import asyncio
import importlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultstream.agent.log import read_log
from tests.agent.tools.conformance import Conformance, faults_of, logged, shop_function, shop_server
from tests.support.services import until, wait_for

pytestmark = pytest.mark.slow
WRONG = {"type": "silently_wrong_values", "rate": 1}


@pytest.fixture
def framework():
    return importlib.import_module("tests.agent.tools.in_langchain")


class TestLangChain(Conformance):
    example = "with_langgraph.py"
    ways = ("above", "below", "class")


def request(name, **arguments):
    return {"type": "tool_call", "id": "1", "name": name, "args": arguments}


@pytest.mark.parametrize("way", ["above", "below"])
async def test_a_permanent_fault_stays_whatever_the_context(framework, way, log):
    with faults_of(log, {"type": "unreachable", "at_call": 1, "persistence": "permanent"}) as faults:
        calls = [("pay", {"context": each}) for each in "aab"]
        texts = await framework.model_reads([framework.WAYS[way](framework.pay, faults.tool)], calls)
    assert texts == ["Connection refused", "Connection refused", "b True True InMemoryStore True"]


@pytest.mark.parametrize("form", ["message", "command"])
@pytest.mark.parametrize("way", TestLangChain.ways)
async def test_a_stale_message_answers_the_present_call(framework, way, form, log):
    rules = [{"type": "stale_data", "at_call": 2}, {"type": "schema_drift", "at_call": 3}]
    with faults_of(log, *rules) as faults:
        tool = framework.WAYS[way](framework.counter(form), faults.tool)
        texts = await framework.model_reads([tool], [("get_count", {})] * 3)
    assert [*map(json.loads, texts)] == [{"count": 100}, {"count": 100}, {"count_v2": 300}]


@pytest.mark.parametrize(
    "rule", [{"type": "duplicate"}, {"type": "timeout", "params": {"commit": True, "delay_s": 0}}]
)
@pytest.mark.parametrize("way", ["above", "class"])
async def test_an_interrupt_passes_through_a_fault(framework, way, rule, log):
    with faults_of(log, rule | {"at_call": 1}) as faults:
        tool = framework.WAYS[way](framework.ask, faults.tool)
        text = await framework.resumed_after_interrupt([tool], [("ask", {})])
    assert text == {"duplicate": "yes", "timeout": "The request timed out"}[rule["type"]]
    assert [applied for _, applied in logged(log)] == [False, True]


@pytest.mark.parametrize("way", ["above", "below"])
def test_a_fault_reaches_a_tools_content_and_not_its_artifact(framework, way, log):
    def total() -> tuple[str, dict]:
        """Add up."""
        return '{"total": 0}', {"rows": 5}

    as_tool = framework.tool(response_format="content_and_artifact")
    with faults_of(log, WRONG, {"type": "drop", "rate": 1}) as faults:
        tools = [
            faults.tool(as_tool(total), read=read)
            if way == "above"
            else as_tool(faults.tool(total, read=read))
            for read in (True, False)
        ]
        wrong, dropped = (tool.invoke(request("total")) for tool in tools)
    assert (wrong.content, wrong.artifact) == ('{"total": 1}', {"rows": 5})
    assert (dropped.status, dropped.artifact) == ("success", None)


def test_a_reply_whose_artifact_alone_has_changed_is_not_stale(framework, log):
    rows = iter(range(9))
    get = framework.tool("get_it", description="Gets.", response_format="content_and_artifact")
    with faults_of(log, {"type": "stale_data", "at_call": 2}) as faults:
        faulty = faults.tool(get(lambda: ("same", next(rows))))
        assert [faulty.invoke(request("get_it")).artifact for _ in range(2)] == [0, 1]
    assert logged(log) == [(200, None), (200, False)]


async def test_a_tool_class_keeps_its_plumbing_and_a_retry_is_the_same_call(framework, log):
    original, asked = framework.Price(return_direct=True), request("get_price", item="tea")
    with faults_of(log, {"type": "schema_drift", "at_call": 1, "duration": 2}) as faults:
        faulty = faults.tool(original)
        messages = [
            original.invoke(asked, {"metadata": {"agent": "a"}}),
            faulty.invoke(asked, {"metadata": {"agent": "b"}}),
            await faulty.ainvoke(asked, {"metadata": {"agent": "c"}}),
        ]
    assert [json.loads(message.content) for message in messages] == [
        {"price": 4.5, "asked_by": "a"},
        {"price_v2": 4.5, "asked_by": "b"},
        {"price_v2": 4.5, "asked_by": "c"},
    ]
    assert [call.fault.attempt for call in read_log(log).calls] == [1, 2]
    assert (type(original), original.calls, faulty.calls) == (framework.Price, 1, 2)
    assert isinstance(faulty, framework.Price)
    assert faulty.return_direct


@pytest.mark.parametrize("handler", [True, "Try aisle 42.", lambda error: f"Sorry: {error}"])
@pytest.mark.parametrize("asked", ["milk", request("get_price", item="milk")])
def test_an_error_that_a_tool_class_handles_is_not_data(framework, handler, asked, log):
    original = framework.Price(handle_tool_error=handler)
    with faults_of(log, WRONG) as faults:
        faulty = faults.tool(original)
        assert faulty.invoke(asked) == original.invoke(asked)
    assert faulty.handle_tool_error == handler
    assert logged(log) == [(500, False)]


def test_callbacks_hear_of_each_call_to_a_tool_class_once(framework, log):
    events = framework.Events()
    with faults_of(log, {"type": "unreachable", "at_call": 2}) as faults:
        faulty = faults.tool(framework.Price(handle_tool_error=True))
        faulty.invoke("tea", {"callbacks": [events]})
        with pytest.raises(ConnectionRefusedError):  # The handler takes only a `ToolException`.
            faulty.invoke("tea", {"callbacks": [events]})
    assert events.seen == ["get_price", "end", "get_price", ConnectionRefusedError]


def test_a_tool_of_one_text_keeps_its_schema(framework, log):
    from langchain_core.tools import Tool

    original = Tool("get_length", len, "Measures.")
    with faults_of(log, WRONG) as faults:
        faulty = faults.tool(original)
        assert (faulty.invoke(""), original.invoke("")) == (1, 0)
    assert framework.convert_to_openai_tool(faulty) == framework.convert_to_openai_tool(original)


@pytest.mark.filterwarnings("ignore:.*is in beta")
async def test_an_mcp_servers_hint_marks_a_read(framework, log):
    from fastmcp import Client
    from langchain.mcp.tools import as_langchain_tool

    async with Client(shop_server()[0]) as client:
        tools = [await as_langchain_tool(each, client) for each in await client.list_tools()]
        with faults_of(log, {"type": "schema_drift", "rate": 1}) as faults:
            item, _ = await framework.model_reads(faults.tools(tools), [("item", {}), ("broken", {})])
    assert json.loads(item)["qty_v2"] == 100
    assert logged(log) == [(200, True), (500, False)]


def test_a_hung_sync_tool_blocks_no_other_call_and_is_let_go_at_the_end(framework, log):
    with ThreadPoolExecutor() as pool, faults_of(log, {"type": "hang", "at_call": 1}) as faults:
        get_item = faults.tool(framework.tool(shop_function(read=True, is_async=False)))
        hung = pool.submit(get_item.invoke, {})
        wait_for(lambda: read_log(log).calls, "the call to hang")
        assert (get_item.invoke({})["qty"], hung.done()) == (100, False)
    assert isinstance(hung.exception(), ConnectionResetError)
    assert [call.status for call in read_log(log).calls] == [None, 200]


async def test_a_hung_async_tool_blocks_no_other_call_and_can_be_cancelled(framework, log):
    with faults_of(log, {"type": "hang", "at_call": 1}) as faults:
        get_item = faults.tool(framework.tool(shop_function(read=True, is_async=True)))
        hung = asyncio.create_task(get_item.ainvoke({}))
        await until(lambda: read_log(log).calls, "the call to hang")
        assert (await get_item.ainvoke({}))["qty"] == 100
        assert hung.cancel()
        with pytest.raises(asyncio.CancelledError):
            await hung
    assert [call.status for call in read_log(log).calls] == [None, 200]
