"""What must hold in every framework, judged by the text that reaches a scripted model.

A subclass gives the fixture `framework`: a module with `WAYS`, `schema_of` and `model_reads`.
"""

import ast
import functools
import sys

import pytest

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from tests.agent import cases
from tests.support.services import ROOT

CASES = {name: case for name, case in cases.CASES.items() if name != "delay"}
"""A delayed write races with the next call, so it has tests of its own."""
A_FEW_FAULTS = {"faults": ["silently_wrong_values", "partial_write"], "timings": ["early"]}
EVERY_FAULT = {"persistences": ["transient", "permanent"]}


def faults_of(log, *rules):
    return Faults({"faults": list(rules), "read_tools": ["get_*"]}, log)


def logged(log):
    """Return each call's status, and whether its fault applied."""
    return [(call.status, call.fault and call.fault.applied) for call in read_log(log).calls]


def shop_function(read, is_async):
    shop = cases.Shop()

    def get_item() -> dict[str, float]:
        """Shops."""
        return shop.get_item()

    def add_rows(rows: list[int]) -> dict[str, int]:
        """Shops."""
        return shop.add_rows(rows)

    return made_async(get_item if read else add_rows) if is_async else get_item if read else add_rows


def made_async(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def in_turns(calls, at_once):
    return [calls[start : start + at_once] for start in range(0, len(calls), at_once)]


def parsed(text):
    """Read a result as `CASES` gives it."""
    return ast.literal_eval(text) if text.startswith("{") else None if text in ("None", "null", "") else text


def shop_server():
    """Return an MCP server of the official SDK, and the shop behind it."""
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server, shop = MCPServer("shop", log_level="CRITICAL"), cases.Shop()
    server.tool("item", annotations=ToolAnnotations(read_only_hint=True))(shop.get_item)
    server.tool()(shop.add_rows)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def broken() -> int:
        raise ValueError("42 disks failed")

    return server, shop


class Conformance:
    example: str
    ways: tuple[str, ...]

    def pytest_generate_tests(self, metafunc):
        if "way" in metafunc.fixturenames:
            metafunc.parametrize("way", self.ways)

    async def test_the_model_reads_every_fault(self, framework, way, log):
        tools, calls = [], [(name, case.arguments) for name, case in CASES.items()]
        with faults_of(log, *(case.rule(name) for name, case in CASES.items())) as faults:
            for index, (name, case) in enumerate(CASES.items()):
                function = shop_function(case.read, is_async=index % 2)
                function.__name__ = name
                tools.append(framework.WAYS[way](function, faults.tool(read=case.read, service=name)))
            texts = await framework.model_reads(tools, calls * 3, at_once=len(calls))
        read = {name: [*map(parsed, texts[index :: len(calls)][1:])] for index, name in enumerate(CASES)}
        assert read == {name: case.results for name, case in CASES.items()}
        assert (read_log(log).end.calls, read_log(log).never_applied) == (len(texts), [])

    async def test_the_model_is_shown_the_same_tool(self, framework, way, log):
        def pay(amount: float, note: str = "") -> str:
            """Pay a bill."""

        with faults_of(log) as faults:
            faulty, bare = (framework.WAYS[way](pay, wrap) for wrap in (faults.tool, lambda tool: tool))
            assert await framework.schema_of(faulty) == await framework.schema_of(bare)

    async def test_a_tools_own_error_is_logged_as_one_and_not_edited(self, framework, way, log):
        def get_total() -> int:
            """Add up."""
            raise ValueError("42 disks failed")

        with faults_of(log, {"type": "silently_wrong_values", "rate": 1}) as faults:
            tool = framework.WAYS[way](get_total, faults.tool)
            assert await framework.model_reads([tool], [("get_total", {})]) == ["42 disks failed"]
        assert logged(log) == [(500, False)]

    @pytest.mark.parametrize("chosen", [A_FEW_FAULTS, pytest.param(EVERY_FAULT, marks=pytest.mark.soak)])
    def test_the_careless_example_fails_silently_and_the_careful_one_passes(
        self, chosen, tmp_path, monkeypatch
    ):
        from faultstream.agent_sweep import sweep
        from faultstream.agent_sweep.files import load_subject

        monkeypatch.setattr(sys, "path", list(sys.path))
        results = {}
        for name in ("careless", "careful"):
            subject = load_subject(f"{ROOT}/examples/agent/sweep/{self.example}:{name}")
            options = {"repeats": 1, "delay": 0, "out": tmp_path / name} | chosen
            tasks = subject.tasks[:1] if chosen is A_FEW_FAULTS else subject.tasks
            results[name] = sweep(subject.agent, tasks, **options)
        silent = {(run.cell.fault, run.cell.tool) for run in results["careless"].silent_failures}
        assert results["careless"].outcome == "fail"
        assert {("silently_wrong_values", "get_order"), ("partial_write", "refund")} <= silent
        assert results["careful"].outcome == "pass"
        transient = [
            run for run in results["careful"].runs if run.cell and run.cell.persistence == "transient"
        ]
        assert {run.verdict for run in transient} - {"not_exercised"} == {"recovered"}
