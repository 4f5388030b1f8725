"""`faultstream.agent`, on real LangChain tools and plain functions."""

import asyncio
import importlib
import json
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from tests.agent.cases import CASES, Shop
from tests.support.services import until, wait_for


@pytest.fixture
def log(tmp_path):
    return tmp_path / "faults.jsonl"


@pytest.fixture
def langchain():
    return importlib.import_module("tests.agent.langchain_tools")


def faults_of(log, *rules):
    return Faults({"faults": list(rules), "read_tools": ["get_*"]}, log)


def shop_function(read, is_async):
    shop = Shop()

    async def get_item() -> dict[str, float]:
        return shop.get_item()

    async def add_rows(rows: list[int]) -> dict[str, int]:
        return shop.add_rows(rows)

    return [[shop.add_rows, shop.get_item], [add_rows, get_item]][is_async][read]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("order", ["over", "under"])
@pytest.mark.parametrize("way", ["sync", "async", "sync awaited"])
async def test_a_langchain_tool_works_under_every_fault(langchain, log, way, order, name):
    case, results = CASES[name], []
    function, as_tool = shop_function(case.read, way == "async"), langchain.tool(name, description="Shops.")
    with faults_of(log, case.rule(name)) as faults:
        if order == "over":
            faulty = faults.tool(as_tool(function), read=case.read)
        else:
            faulty = as_tool(faults.tool(function, name=name, read=case.read))
        for _ in range(3):
            try:
                results.append(
                    faulty.invoke(case.arguments) if way == "sync" else await faulty.ainvoke(case.arguments)
                )
            except (OSError, RuntimeError) as error:
                results.append(str(error))
    assert results[1:] == case.results
    assert langchain.convert_to_openai_tool(faulty) == langchain.convert_to_openai_tool(as_tool(function))
    assert (read_log(log).end.calls, read_log(log).never_applied) == (3, [])


def test_a_hung_sync_tool_blocks_no_other_call_and_is_let_go_at_the_end(langchain, log):
    with ThreadPoolExecutor() as pool, faults_of(log, {"type": "hang", "at_call": 1}) as faults:
        get_item = faults.tool(langchain.tool(description="Shops.")(Shop().get_item))
        hung = pool.submit(get_item.invoke, {})
        wait_for(lambda: read_log(log).calls, "the call to hang")
        assert (get_item.invoke({})["qty"], hung.done()) == (100, False)
    assert isinstance(hung.exception(), ConnectionResetError)
    assert [call.status for call in read_log(log).calls] == [None, 200]


async def test_a_hung_async_tool_blocks_no_other_call_and_can_be_cancelled(langchain, log):
    with faults_of(log, {"type": "hang", "at_call": 1}) as faults:
        get_item = faults.tool(langchain.tool(description="Shops.")(shop_function(read=True, is_async=True)))
        hung = asyncio.create_task(get_item.ainvoke({}))
        await until(lambda: read_log(log).calls, "the call to hang")
        assert (await get_item.ainvoke({}))["qty"] == 100
        assert hung.cancel()
        with pytest.raises(asyncio.CancelledError):
            await hung
    assert [call.status for call in read_log(log).calls] == [None, 200]


async def test_a_tool_class_keeps_its_plumbing_and_a_retry_is_the_same_call(langchain, log):
    original, request = (
        langchain.Price(),
        {"type": "tool_call", "id": "1", "name": "get_price", "args": {"item": "tea"}},
    )
    with faults_of(log, {"type": "schema_drift", "at_call": 1, "duration": 2}) as faults:
        faulty = faults.tool(original)
        messages = [
            original.invoke(request, {"metadata": {"agent": "a"}}),
            faulty.invoke(request, {"metadata": {"agent": "b"}}),
            await faulty.ainvoke(request, {"metadata": {"agent": "c"}}),
        ]
    assert [json.loads(message.content) for message in messages] == [
        {"price": 4.5, "asked_by": "a"},
        {"price_v2": 4.5, "asked_by": "b"},
        {"price_v2": 4.5, "asked_by": "c"},
    ]
    assert [call.fault.attempt for call in read_log(log).calls] == [1, 2]


@pytest.mark.parametrize("tool_class", ["Price", "AsyncPrice"])
async def test_langchain_still_sends_each_call_to_a_tool_class_through_one_of_run_and_arun(
    langchain, log, tool_class
):
    with faults_of(log) as faults:
        faulty = faults.tool(getattr(langchain, tool_class)())
        faulty.invoke("tea", {"metadata": {"agent": "a"}})
        await faulty.ainvoke("tea", {"metadata": {"agent": "a"}})
    assert read_log(log).end.calls == 2


def test_a_resource_is_the_arguments_however_they_are_spelt(log):
    with faults_of(log) as faults:
        add = faults.tool(lambda a, b=2: a + b, name="add")
        assert [add(1), add(1, 2), add(b=2, a=1), add(2)] == [3, 3, 3, 4]
    *same, other = [call.resource for call in read_log(log).calls]
    assert len(set(same)) == 1
    assert other not in same


def test_a_tools_own_result_and_error_pass_untouched(log):
    result = object()
    with faults_of(log, {"type": "silently_wrong_values", "rate": 1}) as faults:
        get = faults.tool(lambda key: {"a": result}[key], name="get_it")
        assert get("a") is result
        with pytest.raises(KeyError):
            get("b")
    assert [(call.status, call.fault.applied) for call in read_log(log).calls] == [(200, False), (500, False)]


def test_a_search_that_finds_nothing_raises_as_it_would_bare(log):
    with faults_of(log) as faults, pytest.raises(StopIteration):
        faults.tool(lambda: next(iter(())), name="find")()


def test_a_fault_reaches_a_tools_content_which_the_model_sees_and_not_its_artifact(langchain, log):
    @langchain.tool(response_format="content_and_artifact")
    def total() -> tuple[str, dict]:
        """Add up."""
        return '{"total": 0}', {"rows": 5}

    asked = {"type": "tool_call", "id": "1", "name": "total", "args": {}}
    with faults_of(log, {"type": "silently_wrong_values", "rate": 1}, {"type": "drop", "rate": 1}) as faults:
        wrong, dropped = (faults.tool(total, read=read).invoke(asked) for read in (True, False))
    assert (wrong.content, wrong.artifact) == ('{"total": 1}', {"rows": 5})
    assert (dropped.status, dropped.artifact) == ("success", None)


def test_messages_between_agents_are_dropped_repeated_and_refused(log):
    inboxes = {"critic": queue.Queue(), "planner": queue.Queue()}
    rules = [
        {"type": "drop", "service": "critic", "at_call": 1},
        {"type": "duplicate", "service": "critic", "at_call": 2},
        {"type": "dead_peer", "service": "planner", "at_call": 2},
    ]
    with faults_of(log, *rules) as faults:
        to_critic, to_planner = (faults.tool(inbox.put, service=peer) for peer, inbox in inboxes.items())
        to_planner("a")
        for message in "bc":
            with pytest.raises(ConnectionRefusedError):
                to_planner(message)
        for message in "abc":
            to_critic(message)
    assert [list(inbox.queue) for inbox in inboxes.values()] == [["b", "b", "c"], ["a"]]


async def test_a_later_message_overtakes_a_delayed_one(log):
    inbox = asyncio.Queue()
    with faults_of(log, {"type": "delay", "at_call": 1, "params": {"delay_s": 0.01}}) as faults:
        send = faults.tool(inbox.put, service="critic")
        await asyncio.gather(send("a"), send("b"))
    assert [inbox.get_nowait(), inbox.get_nowait()] == ["b", "a"]


@pytest.mark.slow
def test_the_import_is_light_and_the_log_ends_with_the_interpreter(log):
    (log.parent / "faults.json").write_text("{}")
    script = (
        "import sys; from faultstream.agent import Faults; Faults('faults.json').tool(abs)(-1); "
        "assert not {'aiohttp', 'numpy', 'pandas', 'langchain_core'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=log.parent, check=True, timeout=120)
    assert read_log(log).end.calls == 1
