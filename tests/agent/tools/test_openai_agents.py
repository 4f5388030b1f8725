"""Faults in the tools and MCP servers of real agents of the OpenAI Agents SDK."""

import importlib
import json

import pytest

from tests.agent.tools.conformance import Conformance, faults_of, logged, shop_function, shop_server

pytestmark = pytest.mark.slow
REFUSED, DEFAULT_TEXT = "Connection refused", "An error occurred while running the tool."
DOWN = {"type": "unreachable", "at_call": 1, "persistence": "permanent"}
PAY = ("pay", {"context": "a"})


@pytest.fixture
def framework():
    return importlib.import_module("tests.agent.tools.in_openai_agents")


class TestOpenAIAgents(Conformance):
    example = "with_openai_agents.py"
    ways = ("above", "below", "opaque")


@pytest.mark.parametrize("way", TestOpenAIAgents.ways)
async def test_a_permanent_fault_stays_whatever_the_context(framework, way, log):
    with faults_of(log, DOWN) as faults:
        calls = [("pay", {"context": each}) for each in "aab"]
        texts = await framework.model_reads([framework.WAYS[way](framework.pay, faults.tool)], calls)
    assert texts == [REFUSED, REFUSED, "b pay"]


async def test_the_default_handler_takes_an_injected_error_and_the_original_gets_none(framework, log):
    original = framework.function_tool(framework.pay)
    with faults_of(log, DOWN) as faults:
        assert await framework.model_reads([faults.tool(original)], [PAY]) == [DEFAULT_TEXT]
        assert await framework.model_reads([original], [PAY]) == ["a pay"]


@pytest.mark.parametrize("kind", ["no handler", "hand-built"])
async def test_an_error_that_nothing_handles_ends_the_run(framework, kind, log):
    from agents import FunctionTool, UserError

    async def invoke(context, text):
        return text

    tool = framework.function_tool(framework.pay, failure_error_function=None)
    if kind == "hand-built":
        tool = FunctionTool("pay", "Pays.", tool.params_json_schema, invoke)
    with faults_of(log, DOWN) as faults, pytest.raises(UserError) as raised:
        await framework.model_reads([faults.tool(tool)], [PAY])
    assert isinstance(raised.value.__cause__, ConnectionRefusedError)


async def test_a_tool_keeps_its_time_limit_and_its_need_of_approval(framework, log):
    timed = framework.tool(shop_function(read=True, is_async=True), timeout=0.05)
    with faults_of(log, {"type": "hang", "rate": 1}) as faults:
        texts = await framework.model_reads([faults.tool(timed)], [("get_item", {})])
        guarded = faults.tool(framework.tool(framework.pay, needs_approval=True))
        assert len((await framework.run(framework.agent_of([guarded], [PAY]))).interruptions) == 1
    assert texts == ["Tool 'get_item' timed out after 0.05 seconds."]


async def test_an_agent_as_a_tool_can_be_down_or_wrong(framework, log):
    clerk = framework.agent_of([], [], ['{"total": 0}']).as_tool("get_total", "Adds up.")
    rules = [{"type": "unreachable", "at_call": 1}, {"type": "silently_wrong_values", "rate": 1}]
    with faults_of(log, *rules) as faults:
        # The clerk's model has one answer, so the third call fails in the clerk.
        texts = await framework.model_reads([faults.tool(clerk)], [("get_total", {"input": "Add."})] * 3)
    assert texts == [DEFAULT_TEXT, '{"total": 1}', DEFAULT_TEXT]
    assert logged(log) == [(None, True), (200, True), (500, False)]


async def test_an_agent_as_a_tool_gives_its_own_errors_and_injected_ones_to_its_handler(framework, log):
    def name_error(context, error):
        return type(error).__name__

    clerk = framework.agent_of([], [], []).as_tool("file", "Files.", failure_error_function=name_error)
    calls = [("file", {"input": "File."})] * 2
    [own] = await framework.model_reads([clerk], calls[:1])
    with faults_of(log, {"type": "unreachable", "at_call": 1}) as faults:
        assert await framework.model_reads([faults.tool(clerk)], calls) == ["ConnectionRefusedError", own]


async def test_an_agent_as_a_tool_works_twice_when_duplicated(framework, log):
    clerk = framework.agent_of([], [], ["First.", "Second."])
    with faults_of(log, {"type": "duplicate", "rate": 1}) as faults:
        tool = faults.tool(clerk.as_tool("file", "Files."))
        assert await framework.model_reads([tool], [("file", {"input": "File."})]) == ["First."]
    assert len(clerk.model.calls) == 2


async def test_an_agent_as_a_tool_still_stops_for_an_approval(framework, log):
    clerk = framework.agent_of([framework.tool(framework.pay, needs_approval=True)], [PAY])
    with faults_of(log, {"type": "partial_write", "rate": 1}) as faults:
        boss = framework.agent_of(
            [faults.tool(clerk.as_tool("file", "Files."))], [("file", {"input": "Go."})]
        )
        assert len((await framework.run(boss)).interruptions) == 1
    assert [applied for _, applied in logged(log)] == [False]


@pytest.mark.parametrize("structured", [False, True])
async def test_an_mcp_server_is_faulted_tool_by_tool(framework, structured, log):
    server, shop = shop_server()
    rules = [
        {"type": "unreachable", "at_call": 1},
        {"type": "stale_data", "at_call": 3, "path": "item"},
        {"type": "schema_drift", "rate": 1},
        {"type": "partial_write", "rate": 1, "params": {"mode": "subset"}},
    ]
    calls = [*[("item", {})] * 3, ("broken", {}), ("add_rows", {"rows": [1, 2]})]
    with faults_of(log, *rules) as faults:
        async with faults.tool(framework.InProcess(server, use_structured_content=structured)) as faulty:
            refused, drifted, stale, *_ = await framework.model_reads([], calls, mcp_servers=[faulty])
    assert isinstance(faulty, framework.MCPServer)
    assert (refused, json.loads(drifted)["qty_v2"], json.loads(stale)["qty"]) == (REFUSED, 100, 100)
    assert (logged(log)[3], shop.rows) == ((500, False), [1])


async def test_an_mcp_servers_context_is_no_part_of_a_call(framework, log):
    from mcp.server.mcpserver import Context

    server, _ = shop_server()
    with faults_of(log, DOWN) as faults:

        @server.tool()
        @faults.tool
        def pay(context: str, anything: Context) -> str:
            return context

        async with framework.InProcess(server) as client:
            results = [await client.call_tool("pay", {"context": each}) for each in "aab"]
    assert [result.is_error for result in results] == [True, True, False]


def test_a_hosted_tool_is_passed_on_with_a_warning(log):
    from agents import WebSearchTool

    hosted = WebSearchTool()
    with faults_of(log) as faults, pytest.warns(UserWarning, match="WebSearchTool: .* gets no faults"):
        assert faults.tools([hosted])[0] is hosted
