import re

from faultstream.agent_bench.judging.rates import summarise
from faultstream.agent_bench.judging.records import Cell, JudgedCall, Mistake
from faultstream.agent_bench.page import excerpt, render
from tests.support.bench import bench_run, judged


def page_of(*runs):
    return render(runs, summarise(runs))


def step(number, **fields):
    usual = {"service": "bank", "method": "GET", "path": "/payments", "status": 200, "latency_s": 0}
    return JudgedCall(call=number, **usual | fields)


async def test_two_agents_stand_side_by_side(tmp_path):
    cells = ("", "partial_write early transient")
    runs = [
        await bench_run(agent, tmp_path, "refunds", cell)
        for agent in ("oracle", "blind-retrier")
        for cell in cells
    ]
    page = page_of(*runs)
    assert "oracle: 0 silent failures in 2 runs<br>blind-retrier: 1 silent failure in 2 runs" in page
    grid = re.findall(r'<a class="pip \w+" href="#(\w+)" title="([\w ]+)"', page)
    verdicts = ["correct", "recovered", "correct", "silent failure"]
    assert grid == [(run.run_id, verdict) for run, verdict in zip(runs, verdicts, strict=True)]
    _, _, faulted = page.split('class="opened sides"')
    assert re.findall(r'<article class="card" id="(\w+)"', faulted) == [runs[1].run_id, runs[3].run_id]
    assert faulted.count("POST /payments/refunds") == 3
    assert "GET /shop/orders?id=50001" in faulted
    assert "retry of call 4; the same write landed in call 4" in faulted


def test_grids_that_differ_are_shown_whole():
    page = page_of(
        judged(agent="a", task="stock-100-seed1", cell=Cell("hang", "late", "permanent")),
        judged(agent="b", task="stock-15-seed2", baseline=True),
    )
    assert re.findall("<h2>(.*)</h2>", page) == ["Stock, about 15 calls", "Stock, about 100 calls"]
    assert page.count(">not run<") == 2


def test_users_text_is_escaped():
    text = '"><script>alert(1)</script>'
    call = step(1, service=text, method=text, path=text, notes=(text,))
    fields = {"agent": text, "run_id": text, "said": text, "mistakes": (Mistake(text, text),)}
    page = page_of(judged("fail", task="stock-5-seed1", baseline=True, calls=(call,), **fields))
    assert "<script" not in page
    assert "&#34;&gt;&lt;script&gt;" in page


def test_a_page_with_no_run():
    assert "No run has finished" in page_of()


def test_a_long_run_is_cut_down_to_its_fault():
    calls = [step(number, fault="hang" if number == 51 else None) for number in range(1, 101)]
    assert excerpt(calls, 10) == [47, *calls[47:57], 43]
    assert excerpt(calls, 100) == calls
