"""Faults in plain functions."""

import asyncio
import collections
import functools
import inspect
import queue
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass

import aiohttp
import pytest

from faultstream.agent.log import read_log
from tests.agent.tools.conformance import CASES, faults_of, logged, shop_function
from tests.support.services import until, wait_for


def passing_on(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def timed(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        return result  # noqa: RET504

    return wrapper


class Client:
    def __init__(self, function):
        self.function = function

    def __call__(self, **arguments):
        return self.function(**arguments)


FORMS = {
    "lambda": lambda function: lambda **arguments: function(**arguments),
    "partial": lambda function: functools.partial(passing_on(function)),
    "decorated": timed,
    "object": Client,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
async def test_a_function_that_returns_a_coroutine_works_under_every_fault(log, name, form):
    case, results = CASES[name], []
    with faults_of(log, case.rule(name)) as faults:
        tool = faults.tool(FORMS[form](shop_function(case.read, is_async=True)), name=name, read=case.read)
        for _ in range(3):
            (result,) = await asyncio.gather(tool(**case.arguments), return_exceptions=True)
            results.append(str(result) if isinstance(result, Exception) else result)
    assert results[1:] == case.results


@pytest.mark.parametrize("form", FORMS)
async def test_a_first_call_that_hangs_or_is_dropped_can_be_awaited(log, form):
    rules = [{"type": "hang", "at_call": 1}, {"type": "drop", "at_call": 2}]
    with faults_of(log, *rules) as faults:
        tool = faults.tool(FORMS[form](shop_function(read=False, is_async=True)))
        hung = asyncio.create_task(tool(rows=[1]))
        assert await asyncio.create_task(tool(rows=[2])) is None
    with pytest.raises(ConnectionResetError):
        await hung


async def test_a_dropped_first_call_answers_in_the_form_that_its_caller_uses(log):
    inboxes = {"critic": asyncio.Queue()}
    with faults_of(log, {"type": "drop", "rate": 1}) as faults:
        assert await faults.tool(lambda message: inboxes["critic"].put(message))("a") is None
        assert faults.tool(lambda message: inboxes["critic"].put_nowait(message))("a") is None
    assert inboxes["critic"].empty()


async def test_a_function_that_starts_a_task_is_duplicated_though_nothing_awaits_it(log):
    inbox = asyncio.Queue()
    with faults_of(log, {"type": "duplicate", "rate": 1}) as faults:
        task = faults.tool(lambda message: asyncio.create_task(inbox.put(message)))("a")
        await until(task.done, "the task to end")
    assert inbox.qsize() == 2


LAZY_FAULTS = [
    {"type": "duplicate"},
    {"type": "partial_write"},
    {"type": "timeout", "params": {"commit": True, "delay_s": 0}},
    {"type": "silently_wrong_values"},
    {"type": "stale_data"},
]


@pytest.mark.parametrize("rule", LAZY_FAULTS, ids=lambda rule: rule["type"])
async def test_a_fault_that_needs_a_finished_call_does_not_apply_to_a_lazy_result(log, rule):
    def rows():
        yield 1

    async def async_rows():
        yield 1

    read = rule["type"] in ("silently_wrong_values", "stale_data")
    with faults_of(log, rule | {"rate": 1}) as faults:
        generator, mapping, stream = (
            faults.tool(each, read=read) for each in (rows, lambda: map(abs, [1]), async_rows)
        )
        assert [list(generator()), list(mapping()), [row async for row in stream()]] == [[1]] * 3
    assert (inspect.isgeneratorfunction(generator), inspect.isasyncgenfunction(stream)) == (True, True)
    assert logged(log) == [(200, False)] * 3


def test_a_write_that_returns_a_cursor_is_duplicated(log):
    with (
        faults_of(log, {"type": "duplicate", "rate": 1}) as faults,
        closing(sqlite3.connect(":memory:")) as db,
    ):
        db.execute("create table rows (n)")
        faults.tool(db.execute)("insert into rows values (1)")
        assert db.execute("select count(*) from rows").fetchone() == (2,)


async def test_a_request_can_be_awaited_or_entered(log, upstream):
    with faults_of(log, {"type": "duplicate", "rate": 1}) as faults:
        async with aiohttp.ClientSession() as session:
            post = faults.tool(session.post)
            async with post(upstream.url) as entered:
                assert (entered.status, len(upstream.requests)) == (200, 1)
            awaited = await post(upstream.url)
            assert (awaited.status, len(upstream.requests)) == (200, 3)
    assert logged(log) == [(200, False), (200, True)]


def test_a_generator_can_be_refused_or_dropped(log):
    with faults_of(log, {"type": "unreachable", "at_call": 1}, {"type": "drop", "at_call": 2}) as faults:
        rows = faults.tool(lambda: (yield 1))
        with pytest.raises(ConnectionRefusedError):
            list(rows())
        assert [list(rows()), list(rows())] == [[], [1]]


def test_a_call_whose_argument_gets_used_up_is_not_duplicated(log):
    stored = []
    with faults_of(log, {"type": "duplicate", "rate": 1}) as faults:
        faults.tool(stored.extend)(iter([1]))
    assert (stored, logged(log)) == ([1], [(200, False)])


def test_refusing_a_call_again_reads_no_bytecode(log, monkeypatch):
    with faults_of(log, {"type": "unreachable", "rate": 1}) as faults:
        send = faults.tool(lambda row: str(row))
        for _ in range(2):
            with pytest.raises(ConnectionRefusedError):
                send(1)
            monkeypatch.setattr("faultstream.agent.tools.awaiting.dis", None)


def test_a_rate_limit_says_how_long_to_wait(log):
    rule = {"type": "rate_limit", "rate": 1, "params": {"retry_after_s": 2}}
    with faults_of(log, rule) as faults, pytest.raises(RuntimeError) as raised:
        faults.tool(abs)(1)
    assert (raised.type, raised.value.retry_after_s) == (RuntimeError, 2)


@dataclass
class Context:
    """The user's own class, which has the name of MCP's."""

    tenant: str


@pytest.mark.parametrize("name", ["context", "config", "runtime", "ctx", "callbacks", "state"])
def test_an_ordinary_argument_is_part_of_a_call_whatever_its_name(log, name):
    names = {"Context": Context}
    exec(f"def tool({name}: 'Context'): pass", names)
    with faults_of(log) as faults:
        for tenant in "aab":
            faults.tool(names["tool"])(Context(tenant))
    first, again, other = (call.resource for call in read_log(log).calls)
    assert first == again != other


def test_a_context_whose_class_is_imported_only_for_type_checkers_is_no_part_of_a_call(log):
    def tool(settings: "RunnableConfig", state: "Annotated[dict, InjectedState]"):  # noqa: F821
        pass

    with faults_of(log) as faults:
        for step in range(2):
            faults.tool(tool)({"step": step}, {"messages": [step]})
    assert len({call.resource for call in read_log(log).calls}) == 1


def test_arguments_are_passed_on_as_they_were_given(log):
    @functools.wraps(lambda connection, key: None)
    def with_connection(*args, **kwargs):
        return args, kwargs

    with faults_of(log) as faults:
        assert faults.tool(with_connection)(key=1) == ((), {"key": 1})


def test_what_is_no_tool_is_refused(log):
    with faults_of(log) as faults, pytest.raises(TypeError, match="list: is not a tool"):
        faults.tool([abs])


@dataclass
class Bid:
    amount: int


def test_a_message_is_corrupted_however_it_is_passed_and_the_senders_copy_is_not(log):
    received, inbox, bid = [], queue.Queue(), Bid(0)

    def send(first, *rest, **named):
        received.append((first, rest, named))

    with faults_of(log, {"type": "corrupted_message", "rate": 1}) as faults:
        faults.messages(send, sender="a", receiver="b")(0, bid, [0], price=0)
        put = faults.messages(inbox.put, sender="a", receiver="b")
        put('{"amount": 0}')
        put(None, timeout=5)
    assert (received, bid) == ([(1, (Bid(1), [1]), {"price": 1})], Bid(0))
    assert list(inbox.queue) == ['{"amount": 1}', None]
    assert [applied for _, applied in logged(log)] == [True, True, False]


class Offer:
    def __init__(self, amount):
        self.amount = amount


def test_a_bare_number_or_a_plain_object_in_a_queue_is_corrupted(log):
    inbox, offer = queue.Queue(), Offer(0)
    with faults_of(log, {"type": "corrupted_message", "rate": 1}) as faults:
        for message in (0, offer):
            faults.messages(inbox.put, sender="a", receiver="b")(message)
    number, received = inbox.queue
    assert (number, type(received), received.amount, offer.amount) == (1, Offer, 1, 0)


DELAY = {"type": "delay", "at_call": 1, "params": {"delay_s": 0.01}}


@pytest.mark.parametrize("inbox", [[], collections.deque()], ids=["list", "deque"])
def test_a_delayed_message_arrives_as_it_was_sent(log, inbox):
    message = {"turn": 1}
    with faults_of(log, DELAY | {"params": {"delay_s": 60}}) as faults:
        faults.messages(inbox.append, sender="a", receiver="b")(message)
        message["turn"] = 2
        assert not inbox
    wait_for(lambda: inbox, "the message")
    assert list(inbox) == [{"turn": 1}]


@pytest.mark.parametrize("form", FORMS)
async def test_a_delayed_function_that_returns_a_coroutine_is_overtaken(log, form):
    inbox = asyncio.Queue()
    with faults_of(log, DELAY) as faults:
        send = faults.messages(FORMS[form](inbox.put), sender="a", receiver="b")
        await asyncio.gather(send(item="a"), send(item="b"))
        assert [await inbox.get(), await inbox.get()] == ["b", "a"]


async def test_a_delayed_generator_still_does_its_work(log):
    stored = []

    def store(row):
        yield stored.append(row)

    async def store_async(row):
        yield stored.append(row)

    with faults_of(log, {"type": "delay", "rate": 1, "params": {"delay_s": 0.01}}) as faults:
        assert (
            list(faults.tool(store)(1)) + [each async for each in faults.tool(store_async)(2)] == stored == []
        )
        await until(lambda: sorted(stored) == [1, 2], "the rows")


async def test_a_sync_function_that_was_called_on_a_loop_is_delivered_late_on_that_loop(log):
    inbox = asyncio.Queue()
    with faults_of(log, DELAY) as faults:
        send = faults.messages(
            lambda message: inbox.put_nowait((message, threading.get_ident())), sender="a", receiver="b"
        )
        assert [send("a"), send("b")] == [None, None]
        assert [await inbox.get() for _ in "ab"] == [(each, threading.get_ident()) for each in "ba"]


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


@pytest.mark.slow
def test_the_import_is_light_and_the_log_ends_with_the_interpreter(log):
    (log.parent / "faults.json").write_text("{}")
    script = (
        "import sys; from faultstream.agent import Faults; Faults('faults.json').tool(abs)(-1); "
        "assert not {'aiohttp', 'numpy', 'pandas', 'langchain_core', 'pydantic', 'agents'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=log.parent, check=True, timeout=120)
    assert read_log(log).end.calls == 1
