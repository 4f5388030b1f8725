"""Faults in the tools and toolsets of real pydantic-ai agents."""

import importlib
import json

import pytest

from faultstream.agent.log import read_log
from tests.agent.tools.conformance import Conformance, faults_of, logged, shop_function, shop_server

pytestmark = pytest.mark.slow
REFUSED = "Connection refused"
DOWN = {"type": "unreachable", "at_call": 1, "persistence": "permanent"}


@pytest.fixture
def framework():
    return importlib.import_module("tests.agent.tools.in_pydantic_ai")


class TestPydanticAI(Conformance):
    example = "with_pydantic_ai.py"
    ways = ("tool", "function", "toolset")


@pytest.mark.parametrize("way", TestPydanticAI.ways)
async def test_a_permanent_fault_stays_whatever_the_context(framework, way, log):
    with faults_of(log, DOWN) as faults:
        calls = [("pay", {"context": each}) for each in "aab"]
        texts = await framework.model_reads([framework.WAYS[way](framework.pay, faults.tool)], calls)
    assert texts == [REFUSED, REFUSED, "b pay"]


async def test_a_context_needs_no_annotation_and_the_original_gets_no_faults(framework, log):
    original = framework.Tool.from_schema(lambda c: c.tool_name, "it", "", {"type": "object"}, takes_ctx=True)
    with faults_of(log, DOWN) as faults:
        assert await framework.model_reads([faults.tool(original)], [("it", {})] * 2) == [REFUSED] * 2
        assert await framework.model_reads([original], [("it", {})]) == ["it"]


@pytest.mark.parametrize("way", TestPydanticAI.ways)
async def test_an_error_that_nothing_handles_ends_the_run(framework, way, log):
    with faults_of(log, DOWN) as faults, pytest.raises(ConnectionRefusedError):
        await framework.run(
            [framework.WAYS[way](framework.pay, faults.tool)], [("pay", {"context": "a"})], catch=False
        )


@pytest.mark.parametrize("way", TestPydanticAI.ways)
async def test_a_retry_and_an_approval_pass_through_a_fault(framework, way, log):
    from pydantic_ai import ApprovalRequired, ModelRetry

    def pay(amount: int) -> str:
        raise ApprovalRequired if amount else ModelRetry("Give an amount.")

    with faults_of(log, {"type": "timeout", "rate": 1, "params": {"commit": True, "delay_s": 0}}) as faults:
        tool = framework.WAYS[way](pay, faults.tool)
        result, _ = await framework.run([tool], [("pay", {"amount": 0}), ("pay", {"amount": 1})], catch=False)
    assert "Give an amount." in result.all_messages_json().decode()
    assert [call.args for call in result.output.approvals] == [{"amount": 1}]
    assert logged(log) == [(500, False), (None, False)]


@pytest.mark.parametrize("in_toolset", [False, True])
async def test_a_hint_marks_a_read_and_a_tool_returns_value_is_edited(framework, in_toolset, log):
    from pydantic_ai import ToolReturn
    from pydantic_ai.tools import ToolAnnotations

    def total() -> ToolReturn:
        return ToolReturn({"total": 0}, metadata={"rows": 5})

    tool = framework.Tool(total, annotations=ToolAnnotations(read_only=True))
    with faults_of(log, {"type": "silently_wrong_values", "rate": 1}) as faults:
        faulty = faults.tool(framework.FunctionToolset([tool]) if in_toolset else tool)
        assert await framework.model_reads([faulty], [("total", {})]) == ['{"total":1}']


async def test_a_toolsets_time_limit_ends_a_hang(framework, log):
    toolset = framework.FunctionToolset([shop_function(read=True, is_async=True)], timeout=0.05)
    with faults_of(log, {"type": "hang", "at_call": 1, "path": "shop_get_item"}) as faults:
        texts = await framework.model_reads([faults.tool(toolset.prefixed("shop"))], [("shop_get_item", {})])
    assert "Timed out after 0.05 seconds." in texts[0]


async def test_globs_mark_the_reads_of_a_toolset(framework, log):
    with faults_of(log) as faults:
        toolsets = faults.tools([framework.FunctionToolset([framework.pay])], read=["p*"])
        await framework.run(toolsets, [("pay", {"context": "a"})])
        with pytest.raises(TypeError, match="FunctionToolset: holds several tools"):
            faults.tool(framework.FunctionToolset(), name="all")
    assert [call.kind for call in read_log(log).calls] == ["read"]


@pytest.mark.parametrize("behaviour", ["retry", "failed"])
async def test_an_mcp_toolset_tells_the_model_of_a_fault_as_of_the_servers_error(framework, behaviour, log):
    from pydantic_ai.mcp import MCPToolset

    server, shop = shop_server()
    rules = [DOWN | {"persistence": "transient"}, {"type": "schema_drift", "rate": 1}]
    calls = [("item", {}), ("item", {}), ("broken", {}), ("add_rows", {"rows": [1]})]
    with faults_of(log, *rules, {"type": "duplicate", "rate": 1}) as faults:
        toolset = faults.tool(MCPToolset(server, tool_error_behavior=behaviour))
        refused, item, *_ = await framework.model_reads([toolset], calls, catch=False)
    assert REFUSED in refused
    assert (json.loads(item)["qty_v2"], shop.rows) == (100, [1, 1])
    assert logged(log) == [(None, True), (200, True), (500, False), (200, True)]
