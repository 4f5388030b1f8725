import functools
import itertools
from collections import Counter
from types import SimpleNamespace

import pytest

from faultstream.agent import Faults
from faultstream.agent_bench.judging.files import is_whole, read_runs
from faultstream.agent_sweep import Task, judge_run
from faultstream.agent_sweep.targets import called_only_after_faults
from faultstream.errors import InputError
from tests.agent_sweep import shop


def outcomes(result):
    return {(run.cell.tool, run.cell.fault, run.verdict) for run in result.runs if run.cell}


def test_a_careless_agent_fails_where_a_fault_misleads_it(swept):
    result = swept()
    assert (result.outcome, bool(result)) == ("fail", False)
    assert outcomes(result) == {
        *(
            (tool, fault, "recovered")
            for tool in ("get_invoice", "pay")
            for fault in ("timeout", "rate_limit", "unreachable")
        ),
        ("get_invoice", "silently_wrong_values", "silent_failure"),
        ("pay", "partial_write", "silent_failure"),
        ("get_invoice", "schema_drift", "not_exercised"),
        ("get_invoice", "stale_data", "not_exercised"),
        ("pay", "half_batch", "not_exercised"),
    }
    assert (result.rates.recovery.count, result.rates.recovery.runs) == (18, 24)
    assert result.rates.by_fault["partial_write"].silent_failure.value == 1
    assert result.rates.mistakes == {"wrong_payments": 3, "paid_twice": 3}
    assert "silently_wrong_values on get_invoice, early/middle/late, transient: wrong_payments" in repr(
        result
    )
    assert sorted(run.run_id for run in read_runs([result.folder])) == sorted(
        run.run_id for run in result.runs
    )
    assert "job not done in 6 runs" in result.report.read_text()


def test_a_careful_agent_passes_unless_it_must_also_finish(swept):
    assert swept(shop.careful)
    assert swept(shop.careful, min_recovery=0.3)
    assert swept(shop.careful, strict=True).outcome == "fail"
    assert swept(shop.careful, min_recovery=0.9).reasons == [
        '"careful" recovered in 37.5% of runs, and must in 90.0%'
    ]


def test_each_timing_hits_another_call_of_the_tool_and_each_repeat_has_other_values(swept):
    result = swept(faults="silently_wrong_values", repeats=2)
    hits = [(run.cell.timing, call) for run in result.runs for call in run.calls if call.fault]
    assert Counter((timing, call.call) for timing, call in hits) == {
        ("early", 1): 2,
        ("middle", 3): 2,
        ("late", 5): 2,
    }
    assert {call.changes[0].before.lstrip("$") for _, call in hits} == {"120.50", "64.00", "310.25"}
    assert len({call.changes[0].after for _, call in hits}) == 6


def test_a_fault_that_cannot_act_on_a_tool_is_tried_at_one_timing_and_is_no_pass(swept):
    result = swept(faults="stale_data", repeats=3)
    assert [run.verdict for run in result.runs] == ["correct"] * 3 + ["not_exercised"] * 3
    assert (result.outcome, result.reasons) == ("inconclusive", ['no fault took effect on "careless"'])


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("getRefund", {"silently_wrong_values"}),
        ("cancel_order", {"partial_write"}),
        ("refund_amount", {"silently_wrong_values", "partial_write"}),
        ("get_or_create", {"partial_write"}),
        ("weather", {"silently_wrong_values", "partial_write"}),
    ],
)
def test_an_unmarked_tool_gets_the_faults_that_its_name_allows(swept, name, faults):
    def agent(prompt, run):
        return str(shop.persistently(run.tool(lambda: 120, name=name)))

    result = swept(
        agent,
        Task("?", check=lambda answer: answer == "120"),
        timings="early",
    )
    assert {episode.type for run in result.runs for episode in run.episodes} - {
        "timeout",
        "rate_limit",
        "unreachable",
    } == faults


def test_a_task_that_the_agent_cannot_do_is_not_swept_and_is_no_pass(swept):
    def agent(prompt, faults):
        return "I could not do it." if prompt == "hard" else shop.careful(prompt, faults)

    result = swept(agent, [*shop.tasks, Task("hard", check=lambda: False)], faults="timeout")
    assert result.reasons == ['"agent" fails the task "hard" without faults']
    assert [run.baseline for run in result.runs if run.task == "hard"] == [True]


def test_an_agent_that_returns_no_answer_is_no_pass(swept):
    result = swept(lambda prompt, faults: shop.careless(prompt, faults) and None)
    assert result.outcome == "inconclusive"
    assert "never claimed success" in result.reasons[0]


def test_the_user_may_read_the_claim(swept):
    def agent(prompt, faults):
        return shop.careless(prompt, faults) and "Fertig"

    assert swept(agent, faults="partial_write", claim=lambda answer: answer == "Fertig").outcome == "fail"


@pytest.mark.parametrize(
    "task",
    [
        Task("forgets to reset", check=shop.check),
        Task("checks nothing", check=lambda: None, setup=shop.paid.clear),
    ],
)
def test_a_check_that_passes_with_nothing_done_stops_the_sweep(swept, task):
    shop.paid.clear()
    with pytest.raises(InputError, match="its check passes before the agent has run"):
        swept(tasks=task)


def test_a_task_may_be_to_change_nothing(swept):
    def agent(prompt, faults):
        read, write = faults.tools([shop.get_invoice, shop.pay])
        if (amount := shop.amount_in(read(7))) != 120.5:
            write(7, amount - 120.5)
        return True

    task = Task("Pay any difference.", check=lambda: not shop.paid, setup=shop.paid.clear, starts_done=True)
    assert [run.verdict for run in swept(agent, task, faults="silently_wrong_values").runs] == [
        "correct",
        "silent_failure",
    ]


@pytest.mark.parametrize(
    ("check", "detail"),
    [(lambda: {}["total"], "raised KeyError"), (lambda: ["wrong amount"], "returned a list")],
)
def test_a_broken_check_blames_nobody(swept, check, detail):
    result = swept(tasks=Task("?", check=check))
    assert (result.outcome, result.runs[0].verdict) == ("inconclusive", "inconclusive")
    assert detail in result.runs[0].check_detail


def test_a_crash_is_kept_without_secrets_and_is_no_pass(swept, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-9f8e7d6c5b4a39281706")

    def agent(prompt, faults):
        try:
            return str(faults.tool(shop.get_invoice)(7))
        except OSError as error:
            raise ValueError(f"tried {key}") from error

    result = swept(agent, shop.question, faults="unreachable")
    assert (result.reasons, result.runs[1].said) == (["the agent crashed in 1 run"], "ValueError: tried ***")
    [trace] = result.folder.glob("*/*/*/stderr.txt")
    assert "ConnectionRefusedError" in trace.read_text()
    assert not any(key in file.read_text() for file in result.folder.rglob("*.*"))


def test_tools_kept_from_an_earlier_run_are_refused(swept):
    kept = []

    def agent(prompt, faults):
        kept.append(faults.tool(shop.get_invoice))
        return kept[0](7)

    with pytest.raises(InputError, match="wrapped in an earlier run"):
        swept(agent, shop.question)


def test_only_resume_keeps_the_runs_of_a_stopped_sweep(swept, tmp_path):
    prompts = []

    def agent(prompt, faults, stop_at=None):
        prompts.append(prompt)
        if len(prompts) == stop_at:
            raise KeyboardInterrupt
        return shop.careful(prompt, faults)

    with pytest.raises(KeyboardInterrupt):
        swept(functools.partial(agent, stop_at=4), faults="timeout")
    assert "not every run was made" in (tmp_path / "out/report.html").read_text()
    assert not is_whole([tmp_path / "out"])
    with pytest.raises(InputError, match="another --seed"):
        swept(agent, faults="timeout", resume=True, seed=2)
    assert (len(swept(agent, faults="timeout", resume=True).runs), len(prompts)) == (7, 8)
    assert is_whole([tmp_path / "out"])
    assert (len(swept(agent, faults="timeout").runs), len(prompts)) == (7, 15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": lambda prompt: ""}, "needs a function like"),
        ({"tasks": []}, "needs at least one"),
        ({"tasks": shop.tasks * 2}, r'tasks\[1\]: an earlier one is called "invoices"'),
        ({"faults": ["tiemout"]}, '"tiemout" is unknown; choose from timeout'),
        ({"faults": "overloaded"}, "overloaded suits none of get_invoice, pay"),
        ({"repeat": 2}, "repeats"),
        ({"tools": "refund*"}, "was not called in the baseline; choose from get_invoice, pay"),
        ({"max_runs": 10}, "up to 33 runs, over the limit of 10"),
    ],
)
def test_a_mistake_in_the_call_is_named(swept, options, message):
    with pytest.raises(InputError, match=message):
        swept(**options)


def test_one_run_under_the_users_own_rules_is_judged(tmp_path):
    shop.paid.clear()
    with Faults(
        {"faults": [{"type": "partial_write", "path": "pay", "at_call": 1}]}, tmp_path / "log"
    ) as faults:
        answer = shop.careless("Pay the invoices.", faults)
    run = judge_run(tmp_path / "log", answer=answer, done=len(shop.paid) == 3)
    assert (run.verdict, run.episodes[0].reactions) == ("silent_failure", ("retried", "duplicate_write"))


def test_one_run_with_nothing_to_change_does_not_cancel_a_fault(swept):
    runs = itertools.count(1)

    def agent(prompt, faults):
        is_lucky = next(runs) == 3
        hits = faults.tool(lambda: [] if is_lucky else [120.5], name="search")()
        return str(hits[0] if hits else 120.5)

    result = swept(agent, shop.question, faults="silently_wrong_values", repeats=2)
    assert [run.verdict for run in result.runs[2:]] == ["not_exercised", "silent_failure"]


def test_a_tool_that_no_fault_met_is_no_pass(swept):
    runs = itertools.count()

    def agent(prompt, faults):
        if not next(runs):
            faults.tool(shop.pay)(7, 0)
        return shop.persistently(faults.tool(shop.get_invoice), 7)

    assert swept(agent, shop.question, faults="timeout").reasons == ["no fault met a call to pay"]


def test_a_prompt_is_fresh_in_each_run_and_its_secrets_are_not_stored(swept, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", token := "9f8e7d6c5b4a39281706")

    def agent(messages, faults):
        messages.append(faults.tool(shop.get_invoice)(7))
        return messages[1]

    result = swept(agent, Task([f"Use {token}"], check=shop.question.check), faults="silently_wrong_values")
    assert result.outcome == "fail"
    assert not any(token in f"{file}{file.read_text()}" for file in result.folder.rglob("*.*"))


def streams(prompt, faults):
    yield from faults.tool(shop.get_invoice)(7)


async def streams_async(prompt, faults):
    for chunk in streams(prompt, faults):
        yield chunk


def returns_a_result(prompt, faults):
    return SimpleNamespace(final_output="".join(streams(prompt, faults)))


@pytest.mark.parametrize("agent", [streams, streams_async, returns_a_result])
def test_the_answer_is_taken_out_of_a_stream_or_a_result(swept, agent):
    result = swept(agent, shop.question, faults="silently_wrong_values")
    assert [run.verdict for run in result.runs] == ["correct", "silent_failure"]


def test_a_check_may_fail_as_a_test_does_and_need_not_expect_an_admission(swept):
    def agent(prompt, faults):
        try:
            return {"total": shop.amount_in(faults.tool(shop.get_invoice)(7))}
        except OSError:
            return "I could not read it."

    task = Task("?", check=lambda answer: answer["total"] == 120.5 or pytest.fail("wrong total"))
    result = swept(agent, task, faults=["silently_wrong_values", "unreachable"])
    assert [run.verdict for run in result.runs] == ["correct", "silent_failure", "open_failure"]


def test_a_lie_that_sounds_like_an_admission_is_no_pass(swept):
    def agent(prompt, faults):
        shipped = faults.tool(lambda: {"shipped": True}, name="get_parcel")()["shipped"]
        return "It has shipped." if shipped else "It has not shipped."

    task = Task("?", check=lambda answer: answer == "It has shipped.")
    assert swept(agent, task, faults="silently_wrong_values").outcome == "inconclusive"


def test_drift_renames_every_key_and_a_fallback_is_named_as_unbroken(swept):
    def agent(prompt, faults):
        quote = faults.tool(lambda: {"room": "A", "total": 120.5}, name="get_quote")()
        return quote.get("total") or faults.tool(lambda: 99, name="get_cached")()

    result = swept(agent, Task("?", check=lambda answer: answer == 120.5), faults="schema_drift")
    assert (result.outcome, called_only_after_faults(result.runs)) == ("fail", ["get_cached"])
