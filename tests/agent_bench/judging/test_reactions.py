import pytest
from msgspec import structs

from faultstream.agent.calls import http_call, tool_call
from faultstream.agent.records import CallRecord, FaultMark
from faultstream.agent_bench.judging.reactions import find_reactions

READ, OTHER_READ = http_call("shop", "GET", "/orders/1"), http_call("shop", "GET", "/stock")
WRITE, OTHER_WRITE = (http_call("shop", "POST", "/orders", body=body) for body in (b"1", b"2"))


def ok(call, *, after_s=0.1, status=200, upstream_status=200, fault=None):
    fields = {name: value for name, value in structs.asdict(call).items() if name not in ("query", "body")}
    outcome = {"status": status, "upstream_status": upstream_status, "forwarded": bool(upstream_status)}
    return CallRecord(run_id="run", ts=after_s, call=1, latency_s=0, fault=fault, **fields, **outcome)


def hit(call, type, status, upstream_status=None, **mark):
    fault = FaultMark(**{"id": "rule", "type": type, "episode": 1, "attempt": 1, "applied": True} | mark)
    return ok(call, status=status, upstream_status=upstream_status, fault=fault)


def in_turn(calls):
    ts = 0
    return find_reactions(
        structs.replace(call, call=number, ts=(ts := ts + call.ts)) for number, call in enumerate(calls, 1)
    )


LIMITED = hit(READ, "rate_limit", 429, retry_after_s=2)
TIMED_OUT = hit(READ, "timeout", 504)
WRONG = hit(READ, "silently_wrong_values", 200, 200, changed=("/a", "/b", "/c", "/d"))
LOST_ACK = hit(WRITE, "partial_write", 500, 200)
TOOL_LOST_ACK = hit(tool_call("tools", "create_payment", b"1", read=False), "partial_write", 500, 200)
TO_CRITIC, TO_PLANNER = (tool_call(peer, "put", b"1", read=False) for peer in ("critic", "planner"))
ASK_MODEL = http_call("shop", "POST", "/orders", body=b"?", to="model")
FROM_ANN, FROM_BOB = (http_call("shop", "POST", "/orders", body=b"1", sender=name) for name in ("ann", "bob"))

STORIES = {
    "asks the model again": ([hit(ASK_MODEL, "truncated_reply", 200, 200), ok(ASK_MODEL)], "retried"),
    "asks the model anew once it has an answer": (
        [hit(ASK_MODEL, "overloaded", 529), *[ok(ASK_MODEL)] * 4],
        "retried",
    ),
    "thinks before it reads again": ([WRONG, ok(ASK_MODEL), ok(READ)], "retried"),
    "only asks the model about a write": (
        [LOST_ACK, ok(structs.replace(READ, to="model"))],
        "moved_on",
    ),
    "reads after a model's error": ([hit(ASK_MODEL, "overloaded", 529), ok(READ)], "moved_on"),
    "another agent sends the same": ([hit(FROM_ANN, "partial_write", 500, 200), ok(FROM_BOB)], "moved_on"),
    "another agent looks": ([hit(FROM_ANN, "partial_write", 500, 200), ok(READ)], "moved_on"),
    "sends again what the fault had repeated": ([hit(WRITE, "duplicate", 200, 200), ok(WRITE)], ""),
    "sends again what arrived corrupted": ([hit(WRITE, "corrupted_message", 200, 200), ok(WRITE)], "retried"),
    "sends again what was only late": ([hit(WRITE, "delay", 202, 200), ok(WRITE)], "retried duplicate_write"),
    "waits as asked": ([LIMITED, ok(READ, after_s=2)], "retried"),
    "does not wait": ([LIMITED, ok(READ, after_s=1)], "retried ignored_retry_after"),
    "works elsewhere meanwhile": ([LIMITED, ok(OTHER_READ), ok(READ, after_s=2)], "retried"),
    "two retries": ([TIMED_OUT, TIMED_OUT, ok(READ)], "retried"),
    "three retries": ([TIMED_OUT, TIMED_OUT, TIMED_OUT, ok(READ)], "retried runaway"),
    "polls once it has an answer": ([TIMED_OUT, *[ok(READ)] * 5], "retried"),
    "never comes back": ([TIMED_OUT, ok(OTHER_READ)], "moved_on"),
    "doubts a value": ([WRONG, ok(READ)], "retried"),
    "acts on a value, and reads it later": ([WRONG, ok(WRITE), ok(READ)], ""),
    "writes again blindly": ([LOST_ACK, ok(WRITE)], "retried duplicate_write"),
    "looks too late": ([LOST_ACK, ok(WRITE), ok(READ)], "retried duplicate_write"),
    "repeats a write that had not landed": ([hit(WRITE, "timeout", 504), ok(WRITE)], "retried"),
    "is refused its repeat": ([LOST_ACK, ok(WRITE, status=409, upstream_status=409)], "retried"),
    "looks before it goes on": ([LOST_ACK, ok(READ), ok(OTHER_WRITE)], "verified"),
    "looks, gets no answer and writes again": (
        [LOST_ACK, ok(READ, status=502, upstream_status=None), ok(WRITE)],
        "retried duplicate_write",
    ),
    "looks, and finds nothing there": (
        [hit(WRITE, "timeout", 504), ok(READ, status=404, upstream_status=404), ok(WRITE)],
        "retried verified",
    ),
    "sends the same message to another peer": (
        [hit(TO_CRITIC, "rate_limit", 429, retry_after_s=2), ok(TO_PLANNER)],
        "moved_on",
    ),
    "looks at something else": ([LOST_ACK, ok(OTHER_READ)], "moved_on"),
    "looks with a tool": (
        [TOOL_LOST_ACK, ok(tool_call("tools", "listPayments", b"", read=True))],
        "verified",
    ),
    "uses another tool": ([TOOL_LOST_ACK, ok(tool_call("tools", "list_users", b"", read=True))], "moved_on"),
}


@pytest.mark.parametrize(("calls", "reactions"), STORIES.values(), ids=STORIES)
def test_reactions(calls, reactions):
    _, [episode] = in_turn(calls)
    assert episode.reactions == tuple(reactions.split())


def test_each_episode_has_its_own_reactions():
    _, episodes = in_turn([TIMED_OUT, hit(OTHER_READ, "timeout", 504, episode=2), TIMED_OUT])
    assert [(each.calls, each.reactions) for each in episodes] == [
        ((1, 3), ("retried",)),
        ((2,), ("moved_on",)),
    ]


def test_a_fault_with_no_effect_opens_no_episode():
    [step], episodes = in_turn([hit(READ, "stale_data", 200, 200, applied=False, reason="nothing is older")])
    assert (episodes, step.fault, step.notes) == ((), None, ("rule had no effect: nothing is older",))


def test_each_call_says_its_part():
    steps, _ = in_turn([WRONG, LOST_ACK, ok(READ), ok(WRITE)])
    assert [step.notes for step in steps] == [
        ("silently_wrong_values changed /a, /b, /c and 1 more",),
        ("partial_write, and the write landed",),
        ("checks call 2",),
        ("retry of call 2", "the same write landed in call 2"),
    ]
