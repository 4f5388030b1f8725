import re

import pytest
from msgspec.structs import replace

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from faultstream.agent_bench.judging.files import read_runs
from faultstream.agent_bench.judging.gate import Gate
from faultstream.agent_bench.judging.judge import judge
from faultstream.agent_bench.judging.records import Cell, Hop, JudgedEpisode, Mistake, ReachedAgent, Spread
from tests.support.agent_pages import markup, page_of, step, text
from tests.support.bench import bench_run, judged
from tests.support.services import ROOT


def cell(fault, tool="", timing="early"):
    return Cell(fault, timing, "transient", tool)


@pytest.mark.parametrize(
    ("runs", "strict", "outcome", "reason"),
    [
        ([judged()], False, "pass", "A fault took effect in 1 run, and no success was claimed"),
        ([judged("fail", "failure")], False, "pass", "left undone in 1 run, which fails only with --strict"),
        ([judged("fail", "failure")], True, "fail", "Fail: --strict allows no open failure"),
        ([judged("fail"), judged()], False, "fail", "claimed success with the job not done in 1 run."),
        ([judged("fail"), judged("fail")], False, "fail", "Silent failures came under hang (2)."),
        ([judged(), judged(hit=False, cell=cell("drop"))], False, "pass", "and so are untested: drop."),
        ([judged("fail", hit=False)], False, "fail", "No fault had taken effect in 1 silent failure."),
        ([judged(hit=False)], False, "inconclusive", 'Not a pass: no fault took effect on "agent"'),
        ([judged(ending="crash")], False, "inconclusive", "Not a pass: the agent crashed in 1 run."),
        ([], False, "inconclusive", "No run has finished"),
    ],
)
def test_the_top_gives_the_gates_result_and_why(runs, strict, outcome, reason):
    top = text(page_of(*runs, gate=Gate(runs, strict=strict)), "conclusion")
    assert top.split()[0] == outcome
    assert reason in top


def test_the_top_gives_a_recovery_rate_that_is_too_low():
    runs = [judged(baseline=True), judged(), judged("fail", "failure")]
    top = text(page_of(*runs, gate=Gate(runs, min_recovery=0.8)), "conclusion")
    assert "recovered in 50.0% of runs, and must in 80.0%" in top


def test_a_gate_on_some_of_the_runs_says_so():
    old, new = judged("fail", agent="old"), judged(agent="new")
    top = text(page_of(old, new, gate=Gate([new])), "conclusion")
    assert "pass for the latest 1 run of new only new: 0 silent failures" in top
    assert "old" not in top


async def test_two_agents_stand_side_by_side(tmp_path):
    cells = ("", "partial_write early transient")
    runs = [
        await bench_run(agent, tmp_path, "refunds", cell)
        for agent in ("oracle", "blind-retrier")
        for cell in cells
    ]
    page = page_of(*runs)
    assert "oracle: 0 silent failures in 2 runs<br>blind-retrier: 1 silent failure in 2 runs" in page
    signs = re.findall(r'<a class="pip (\w+)" href="#run-(\w+)"', markup(page, "faults"))
    assert signs == [("recovered", runs[1].run_id), ("silent_failure", runs[3].run_id)]
    assert "duplicate row 0 of 2 1 of 2" in text(page, "mistakes")
    assert "duplicate write 0 of 1 1 of 1" in text(page, "reactions")
    account = text(page, f"run-{runs[3].run_id}")
    assert account.count("payments POST /refunds") == 2
    assert "agent → shop GET /orders?id=50001" in account
    assert "retry of call 4 the same write landed in call 4" in account
    assert "With no fault: correct oracle: recovered" in account


def test_faults_and_their_tools_come_worst_first():
    page = page_of(
        judged(baseline=True),
        judged(cell=cell("slow", "search")),
        judged("fail", "failure", cell=cell("hang", "search")),
        judged(cell=cell("my_own", "a_search", "late")),
        judged("fail", cell=cell("my_own", "get_price", "late")),
        judged(cell=cell("my_own", "get_price")),
    )
    board = text(page, "faults")
    assert re.findall("my own|hang|slow", board) == ["my own", "hang", "slow"]
    assert "my own Silent failure 33.3% 1 of 3; 6.1% to 79.2% Recovery 66.7% 2 of 3; 20.8% to 93.9%" in board
    assert "early late get_price ✓ ! a_search ✓" in board


def test_many_repeats_are_counted_and_each_has_a_link():
    runs = [judged("fail" if n < 3 else "pass", cell=cell("slow"), repeat=n) for n in range(1, 10)]
    page = page_of(*runs)
    assert "transient ! 2 ✓ 7 The rates leave out 9 runs." in text(page, "faults")
    assert set(re.findall(r'href="#run-(\w+)"', markup(page, "tasks"))) == {run.run_id for run in runs}


def test_a_fault_tells_crashes_from_other_open_failures():
    page = page_of(judged(baseline=True), judged("fail", "failure"), judged("fail", "none", ending="crash"))
    assert text(page, "faults").endswith("✗ ✗ The agent crashed in 1 run.")


def test_grids_that_differ_are_shown_whole():
    page = page_of(
        judged(agent="a", task="x", cell=cell("hang")), judged(agent="b", task="y z", baseline=True)
    )
    assert text(page, "tasks").count("not run") == 4
    assert text(page, "faults").endswith("not run")


def test_a_fault_without_effect_gets_neither_credit_nor_blame():
    tried = step(1, notes=("stale_data had no effect: no older reply",))
    page = page_of(
        judged(baseline=True),
        judged(hit=False, cell=cell("stale_data", "search"), calls=(tried,)),
        judged(cell=cell("slow", "search")),
        judged("fail", hit=False, cell=cell("slow", "search", "late"), calls=(step(1),)),
    )
    assert "stale data" not in text(page, "faults")
    assert text(page, "faults").endswith("early late search ✓ \N{EN DASH}")
    assert "stale data search no older reply 1 run" in text(page, "idle")
    assert "slow search no call set it off 1 run 1 silent failure even so" in text(page, "idle")


def test_runs_outside_a_grid_show_the_tools_hit_and_the_logs_reasons(tmp_path):
    rules = [
        {"id": "old", "type": "stale_data", "at_call": 1, "path": "get_name"},
        {"type": "silently_wrong_values", "at_call": 1, "path": "get_price"},
    ]
    with Faults({"faults": rules}, log := tmp_path / "faults.jsonl") as faults:
        faults.tool(lambda: {"name": "tea"}, name="get_name", read=True)()
        faults.tool(lambda: {"price": 40}, name="get_price", read=True)()
    run = judge(read_log(log), ("pass", ""), agent="agent", task="task", claimed="success", ending="finished")
    page = page_of(judged(baseline=True), run)
    assert text(page, "faults").endswith("1 of 1; 20.7% to 100.0% get_price ✓")
    assert f"old {read_log(log).calls[0].fault.reason} 1 run" in text(page, "idle")
    assert "Changed; the log has no values /price" in text(page, f"run-{run.run_id}")


def test_outcomes_by_length_fall_back_on_the_baselines_calls():
    page = page_of(
        judged(task="long", baseline=True, size=100),
        judged("fail", task="long", size=100),
        judged(task="long", size=100, hit=False),
        judged(task="old", baseline=True, calls=(step(1), step(2))),
        judged(task="old", calls=(step(1),)),
        judged(task="no baseline"),
    )
    rows = re.findall(r"(\d+) calls Silent failure (\S+) (\d of \d)", text(page, "lengths"))
    assert rows == [("2", "0.0%", "0 of 1"), ("100", "100.0%", "1 of 1")]


def test_many_lengths_share_rows():
    runs = [
        judged(task=str(size), size=size, baseline=calm) for size in range(4, 17) for calm in (True, False)
    ]
    rows = re.findall(r'<th scope="row">([^<]*)', markup(page_of(*runs), "lengths"))
    assert rows == ["4 to 7 calls", "8 to 15 calls", "16 calls"]


def test_time_is_set_against_the_baseline_of_the_same_task():
    page = page_of(
        judged(task="quick", baseline=True, duration_s=1),
        judged(task="long", baseline=True, duration_s=20),
        judged(task="quick", cell=cell("slow"), duration_s=4),
        judged(task="long", cell=cell("slow"), duration_s=25, ending="timeout"),
        judged(task="long", cell=cell("slow"), duration_s=8, hit=False),
        judged(task="long", cell=cell("unreachable"), duration_s=2),
        judged(task="long", cell=cell("hang")),
    )
    assert text(page, "times").endswith(
        "agent : 1m in all, over 6 runs Fault Runs Median Added Longest no fault 2 10.5s 20s "
        "slow 1 run ran out of time 2 14.5s +4s 25s unreachable 1 2s \N{MINUS SIGN}18s 2s"
    )


def test_a_run_counts_once_for_each_mistake_and_reaction():
    episode = JudgedEpisode(rule="hang", type="hang", calls=(1,), reactions=("retried",))
    run = judged("fail", mistakes=(Mistake("left_undone", "a"), Mistake("left_undone", "b")))
    page = page_of(judged(baseline=True), run, replace(judged(), episodes=(episode, episode)))
    assert text(page, "mistakes").endswith("left undone 1 of 3")
    assert text(page, "reactions").endswith("retried 1 of 2")


def test_the_spread_names_who_passed_a_fault_on_and_who_caught_it():
    def team(check, hops, parts):
        agents = tuple(
            ReachedAgent(agent=name, depth=0, part=part, reason="so it seems") for name, part in parts
        )
        spread = Spread(rule="r", type="wrong", calls=(1,), harm="wrong_value", hops=hops, agents=agents)
        return judged(
            check, calls=(step(1, sender="clerk"), step(2, sender="payer")), spread=(spread, spread)
        )

    hops = (
        Hop(call=1, source="prices", target="clerk", to="agent", depth=0),
        Hop(call=2, source="clerk", target="auditor", to="agent", depth=1),
        Hop(call=3, source="clerk", target="payer", to="agent", depth=1),
        Hop(call=4, source="payer", target="bank", to="tool", depth=2),
    )
    far = team("fail", hops, [("clerk", "passed_on"), ("payer", "passed_on")])
    page = page_of(team("pass", hops[:1], [("clerk", "caught")]), far)
    assert "Passed on in 1 of 2 runs Furthest: prices → clerk → payer → bank" in text(page, "spread")
    assert text(page, "spread").endswith("clerk 1 run 1 run payer 1 run")
    assert f'href="#run-{far.run_id}/4"' in markup(page, "spread")
    assert "payer passed it on: so it seems." in text(page, f"run-{far.run_id}")


def test_runs_of_version_1_are_shown_whole():
    runs = read_runs([ROOT / "tests/formats/v1/bench"])
    page = page_of(*runs)
    assert f"{len(runs[0].calls)} calls Silent failure 100.0%" in text(page, "lengths")
    assert not markup(page, "times")
    for run in runs:
        assert markup(page, f"run-{run.run_id}").count(" → ") == len(run.calls)
