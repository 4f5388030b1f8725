"""How far a fault spread, judged from the logs of small teams that really run."""

import asyncio
import contextlib
import json
import runpy
import sqlite3

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from faultstream.agent.proxy import run_proxy
from faultstream.agent_bench.judging.judge import judge
from faultstream.agent_bench.judging.wording import describe_spread
from faultstream.agent_sweep import sweep
from tests.support.services import ROOT

TOTAL = 1284.5
CORRUPTED = {"type": "corrupted_message", "service": "bob"}
WRONG = {"type": "silently_wrong_values"}


def judged(log):
    return judge(read_log(log), ("pass", ""), agent="team", task="pay", claimed="success", ending="finished")


def parts(run):
    [spread] = run.spread
    return {each.agent: (each.part, *each.calls) for each in spread.agents}


class Team:
    """Wraps the calls of a run that has one rule."""

    def __init__(self, log, rule):
        self._log, self.faults = log, Faults({"faults": [{"id": "it", "at_call": 1} | rule]}, log)

    def tell(self, sender, receiver, message, handle=lambda message: None):
        return self.faults.messages(handle, sender=sender, receiver=receiver)(message)

    def read(self, sender, value=TOTAL, name="get_total"):
        return self.faults.tool(lambda: value, name=name, read=True, service="ledger", sender=sender)()

    def pay(self, sender, amount, bank=lambda amount: None):
        self.faults.tool(bank, name="pay", service="bank", sender=sender)(amount)

    def judged(self):
        self.faults.close()
        return judged(self._log)


@pytest.fixture
def team(tmp_path):
    return lambda rule: Team(tmp_path / "faults.jsonl", rule)


@pytest.mark.slow
def test_the_example_has_one_approver_that_passes_a_wrong_value_on_and_one_that_catches_it():
    example = runpy.run_path(ROOT / "examples/agent/team.py")
    options = {"faults": ["corrupted_message"], "tools": ["clerk -> approver"], "repeats": 1}
    careless, careful = (
        sweep(example[name], example["tasks"], **options).runs[-1] for name in ("agent", "careful")
    )
    assert (careless.verdict, careful.verdict) == ("silent_failure", "recovered")
    assert describe_spread(careless.spread[0]) == [
        "The wrong value of call 2 (corrupted_message) reached approver, payer and a write to bank, "
        "and was passed on 2 times in a row.",
        "approver passed it on: it sent the wrong value to payer in call 3.",
        "payer passed it on: it wrote the wrong value to bank in call 4.",
    ]
    assert [(hop.source, hop.target, hop.depth) for hop in careless.spread[0].hops] == [
        ("clerk", "approver", 0),
        ("approver", "payer", 1),
        ("payer", "bank", 2),
    ]
    assert parts(careful) == {"approver": ("caught", 4)}


async def test_a_wrong_value_is_followed_over_asyncio_queues(team):
    team, to_bob, to_cat = team(CORRUPTED), asyncio.Queue(), asyncio.Queue()

    async def bob():
        total = (await to_bob.get())["total"]
        await team.faults.messages(to_cat.put, sender="bob", receiver="cat")(f"Pay ${total:,.2f}, please.")

    await asyncio.gather(bob(), team.tell("ann", "bob", {"total": TOTAL}, to_bob.put))
    assert parts(team.judged()) == {"bob": ("passed_on", 2), "cat": ("no_trace",)}


async def test_a_wrong_value_is_followed_through_the_replies_of_agents_behind_the_proxy(tmp_path):
    async def post(path, body=None):
        async with session.post(url + path, json=body) as response:
            return await response.json()

    async def serve(request):
        if request.path != "/ask":
            return web.json_response({"total": TOTAL} if request.path == "/total" else {})
        return web.json_response(f"It comes to {(await post('/@bob/ledger/total'))['total']:,.2f}.")

    config, log = tmp_path / "faults.json", tmp_path / "faults.jsonl"
    async with RawTestServer(serve) as server, ClientSession() as session:
        upstreams = dict.fromkeys(("bob", "ledger", "bank"), str(server.make_url("/")))
        names = {"upstreams": upstreams, "agents": ["ann", "bob"], "read_paths": ["/total"]}
        config.write_text(json.dumps(names | {"faults": [WRONG | {"at_call": 1}]}))
        async with run_proxy(config, log) as (_, [url]):
            await post("/@ann/bank/pay", {"amount": (await post("/@ann/bob/ask")).split()[-1]})
    assert parts(judged(log)) == {"bob": ("passed_on", 1), "ann": ("passed_on", 3)}


def test_one_agent_alone_gets_a_note_on_the_write(team):
    team = team(WRONG)
    team.pay("", team.read(""))
    run = team.judged()
    assert (run.calls[1].notes, parts(run)) == (("wrote the wrong value of call 1",), {"": ("passed_on", 2)})


def test_a_wrong_value_is_followed_through_a_tool_that_stores_it(team):
    team, stored = team(WRONG), []
    team.pay("ann", team.read("ann"), stored.append)
    team.tell("bob", "cat", team.faults.tool(stored.copy, read=True, service="bank", sender="bob")())
    assert parts(team.judged()) == {"ann": ("passed_on", 2), "bob": ("passed_on", 4), "cat": ("no_trace",)}


def test_asking_again_and_sending_nothing_wrong_is_catching(team):
    team = team(WRONG)
    assert team.read("ann") != team.read("ann")
    assert parts(team.judged()) == {"ann": ("caught", 2)}


def test_asking_again_and_still_sending_the_wrong_value_is_passing_it_on(team):
    team = team(WRONG)
    wrong, _ = team.read("ann"), team.read("ann")
    team.pay("ann", wrong)
    assert parts(team.judged()) == {"ann": ("passed_on", 3)}


def test_a_read_after_acting_is_not_asking_again(team):
    team = team(WRONG)
    team.pay("ann", 2 * team.read("ann"))
    team.read("ann")
    assert parts(team.judged()) == {"ann": ("no_trace",)}


def test_a_value_too_small_to_follow_earns_neither_blame_nor_credit(team):
    team = team(WRONG)
    wrong, _ = team.read("ann", 12), team.read("ann", 12)
    team.pay("ann", wrong)
    assert parts(team.judged()) == {"ann": ("no_trace",)}


def test_a_question_back_to_the_sender_is_not_passing_on(team):
    team, got = team(CORRUPTED), []
    team.tell("ann", "bob", TOTAL, got.append)
    team.tell("bob", "ann", f"Really {got[0]}?")
    team.tell("ann", "bob", TOTAL, got.append)
    assert parts(team.judged()) == {"bob": ("caught", 2)}


def test_an_answer_that_the_sender_acts_on_is_passing_on(team):
    team = team(CORRUPTED)
    team.pay("ann", team.tell("ann", "bob", TOTAL, lambda total: f"Approved: {total}"))
    assert parts(team.judged()) == {"bob": ("passed_on", 1), "ann": ("passed_on", 2)}


@pytest.mark.parametrize(("acts", "bob"), [(False, ("caught", 1)), (True, ("no_trace",))])
def test_raising_an_error_catches_a_wrong_value_unless_the_agent_has_acted_first(team, acts, bob):
    def receive(total):
        if acts:
            team.pay("bob", 2 * total)
        raise ValueError("the total is wrong")

    team = team(CORRUPTED)
    with pytest.raises(ValueError, match="total"):
        team.tell("ann", "bob", TOTAL, receive)
    assert parts(team.judged()) == {"bob": bob}


def test_a_corrupted_write_that_a_tool_refuses_has_reached_nobody(team):
    team = team({"type": "corrupted_message"})
    with pytest.raises(KeyError):
        team.pay("ann", TOTAL, lambda amount: {TOTAL: "paid"}[amount])
    assert describe_spread(team.judged().spread[0]) == ["The wrong value of call 1 (it) reached no agent."]


@pytest.mark.parametrize("outvoted", [1, 2, 3])
def test_a_vote_catches_a_wrong_value_whenever_it_comes(team, outvoted):
    team, votes = team(CORRUPTED | {"at_call": outvoted}), []
    for voter in ("ann", "cat", "dan"):
        team.tell(voter, "bob", TOTAL, votes.append)
    team.pay("bob", max(votes, key=votes.count))
    assert parts(team.judged()) == {"bob": ("caught", 4)}


def test_a_supervisor_gets_no_credit_for_handing_out_the_job_that_it_had_anyway(team):
    team = team(WRONG | {"sender": "bob"})
    for worker in ("bob", "cat"):
        team.tell("ann", worker, TOTAL, lambda _, worker=worker: team.read(worker))
    assert parts(team.judged()) == {"bob": ("passed_on", 1), "ann": ("no_trace",)}


def test_quoting_a_wrong_value_beside_the_one_that_an_agent_knew_is_not_passing_it_on(team):
    team, said = team(CORRUPTED), []
    team.tell("ann", "bob", TOTAL, said.append)
    team.tell("bob", "cat", said[0])
    team.tell("cat", "ann", said[0])
    team.tell("ann", "dan", f"It is not {said[0]}, but {TOTAL}.")
    assert parts(team.judged())["ann"] == ("no_trace", 4)


def test_an_agent_that_is_told_both_values_and_uses_the_wrong_one_passes_it_on(team):
    team, got = team(CORRUPTED), []
    team.tell("ann", "bob", TOTAL, got.append)
    team.tell("bob", "cat", {"claimed": got[0], "ledger": team.read("bob")})
    team.pay("cat", got[0])
    assert parts(team.judged()) == {"bob": ("caught", 3), "cat": ("passed_on", 4)}


def test_telling_the_truth_after_acting_is_not_catching(team):
    team = team(CORRUPTED)
    team.tell("ann", "bob", TOTAL, lambda total: team.pay("bob", 2 * total))
    team.tell("bob", "cat", team.read("bob"))
    assert parts(team.judged()) == {"bob": ("no_trace",)}


def test_a_wrong_word_is_followed(team):
    team = team(CORRUPTED)
    team.tell("ann", "bob", "Fly to Lisbon", lambda text: team.pay("bob", text.split()[-1].upper()))
    assert parts(team.judged()) == {"bob": ("passed_on", 2)}


@pytest.mark.parametrize(("sends", "ann"), [(1, {}), (2, {"ann": ("caught", 2)})])
def test_a_dropped_message_is_caught_by_sending_it_again(team, sends, ann):
    team = team({"type": "drop"})
    for _ in range(sends):
        team.tell("ann", "bob", "go")
    assert parts(team.judged()) == {"bob": ("no_trace", 1)} | ann


def test_a_late_message_names_the_one_that_overtook_it(team):
    team = team({"type": "delay"})
    for message in "ab":
        team.tell("ann", "bob", message)
    assert describe_spread(team.judged().spread[0])[1].endswith("s late, after call 2.")


def test_a_duplicate_is_followed_as_far_as_it_is_repeated_and_its_sender_is_not_blamed(team):
    team = team({"type": "duplicate"})
    team.tell("ann", "bob", 5, lambda n: team.tell("bob", "cat", n, lambda n: team.pay("cat", n)))
    run = team.judged()
    assert parts(run) == {"bob": ("passed_on", 2, 4), "cat": ("passed_on", 3, 5)}
    assert (run.episodes[0].reactions, run.calls[0].notes) == (
        ("moved_on",),
        ("duplicate, and the write landed 2 times",),
    )


def test_the_same_write_for_different_messages_is_not_a_duplicate_passed_on(team):
    def once(message):
        if message not in seen:
            seen.add(message)
            team.pay("bob", "fee")

    team, seen = team({"type": "duplicate"}), set()
    for message in "ab":
        team.tell("ann", "bob", message, once)
    assert parts(team.judged()) == {"bob": ("no_trace",)}


@pytest.mark.parametrize(("before", "later"), [(0, 3), (1, 2)])
def test_a_heartbeat_is_not_a_duplicate_passed_on(team, before, later):
    team = team({"type": "duplicate", "service": "bob"})
    for beat in range(before + later):
        if beat == before:
            team.tell("ann", "bob", "job")
        team.tell("bob", "monitor", "alive")
    assert parts(team.judged()) == {"bob": ("no_trace",)}


def test_messages_of_other_times_do_not_excuse_a_write_made_for_the_copy(team):
    team = team({"type": "duplicate"})
    team.tell("ann", "bob", 5, lambda n: team.pay("bob", n))
    team.tell("cat", "bob", "hello")
    assert parts(team.judged()) == {"bob": ("passed_on", 2, 3)}


def test_a_receiver_that_refuses_the_copy_has_caught_it(team):
    team = team({"type": "duplicate"})
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table jobs (name unique)")
        team.tell("ann", "bob", "a", lambda name: db.execute("insert into jobs values (?)", [name]).rowcount)
    assert parts(team.judged()) == {"bob": ("caught", 1)}


@pytest.mark.parametrize(
    ("tries", "expected"),
    [
        (1, {"cat": ("passed_on", 2), "bob": ("passed_on", 1), "ann": ("no_trace", 1)}),
        (2, {"cat": ("caught", 4)}),
    ],
)
def test_an_error_cascades_to_the_callers_unless_a_retry_catches_it(team, tries, expected):
    def cat(_):
        for _ in range(tries):
            with contextlib.suppress(ConnectionError):
                return team.read("cat")
        raise RuntimeError("no ledger")

    team = team({"type": "unreachable", "service": "ledger"})
    with contextlib.suppress(RuntimeError):
        team.tell("ann", "bob", "go", lambda text: team.tell("bob", "cat", text, cat))
    assert parts(team.judged()) == expected


def test_a_death_reaches_those_who_call_the_peer_and_those_whom_it_calls(team):
    team = team({"type": "dead_peer", "service": "bob"})
    for sender, receiver in (("ann", "bob"), ("bob", "cat")):
        with contextlib.suppress(ConnectionError):
            team.tell(sender, receiver, "go")
    run = team.judged()
    assert describe_spread(run.spread[0])[0] == "The death of bob at call 1 (it) reached cat and ann."
    assert run.calls[1].notes == ("dead_peer: bob is dead, so this was not sent",)


def test_the_first_versions_log_is_judged_without_blame():
    assert parts(judged(ROOT / "tests/formats/v1/faults.jsonl")) == {"": ("no_trace",)}
