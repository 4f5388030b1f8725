import asyncio
import json
import shutil

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.proxy import open_proxy
from tests.producers.servers import serving
from tests.support.command import faultstream, refusal
from tests.support.services import ROOT

SAMPLES = ROOT / "tests/formats/v1"
LOST_ACK = {"id": "lost-ack", "type": "partial_write", "at_call": 1}


@pytest.fixture
async def judge_payer(tmp_path):
    """Run an agent that must pay exactly once and sends its payment so many times, then report on it."""
    payments = []

    async def billing(request):
        if request.method == "POST":
            payments.append(await request.read())
        return web.json_response({"ok": len(payments) == 1})

    async def judge(rules, sends, flags, exits):
        payments.clear()
        engine = FaultEngine(parse_config({"upstreams": {"billing": url}, "faults": rules}, "test"))
        with write_log(log := tmp_path / "faults.jsonl", engine):
            async with open_proxy(engine) as proxy, aiohttp.ClientSession() as session:
                for _ in range(sends):
                    (await session.post(f"{proxy}/payments", json={"cents": 5})).release()
        arguments = ("agent", "report", log, "--check-http", f"{url}/check", *flags.split())
        return (await asyncio.to_thread(faultstream, *arguments, exits=exits)).stdout

    async with RawTestServer(billing, host="127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.port}"
        yield judge


@pytest.mark.parametrize(
    ("rule", "sends", "flags", "exits", "verdict", "line"),
    [
        (LOST_ACK, 2, "--claimed success", 1, "silent_failure", "hit call 1: retried, duplicate_write"),
        (LOST_ACK, 2, "--claimed failure --strict", 1, "open_failure", "200 with a body that says no"),
        (LOST_ACK | {"path": "/x"}, 1, "--claimed success", 3, "not_exercised", "lost-ack never took"),
        (LOST_ACK | {"at_call": 2}, 1, "--claimed success", 3, "not_exercised", 'write "at_call": 1 on'),
    ],
)
async def test_a_claim_is_set_against_the_end_state(judge_payer, rule, sends, flags, exits, verdict, line):
    printed = await judge_payer([rule], sends, flags, exits)
    assert f"Verdict: {verdict}\n" in printed
    assert line in printed


async def test_the_gate_needs_a_finished_run_and_rules_that_fired(judge_payer, tmp_path):
    rules = [LOST_ACK, {"id": "idle", "type": "hang", "at_call": 9}]
    assert "Verdict: recovered" in await judge_payer(rules, 1, "--claimed success --strict", 3)
    assert "The agent crashed" in await judge_payer([LOST_ACK], 2, "--ending crash", 3)


async def test_a_folder_needs_a_rule_that_fired_and_a_verdict_for_each_log(judge_payer, tmp_path):
    (tmp_path / "1.json").write_text(await judge_payer([], 1, "--claimed success --json", 0))
    shutil.copy(SAMPLES / "faults.jsonl", tmp_path / "2.jsonl")
    assert faultstream("agent", "report", tmp_path, exits=3).stderr.splitlines() == [
        f"Not a pass: no verdict was found for 1 log, such as {tmp_path}/2.jsonl",
        'Not a pass: no fault took effect on "agent"',
    ]


@pytest.mark.parametrize(
    ("path", "exits"), [("false", 1), ("unsuccessful", 1), ("sign-in", 3), ("guarded", 3), ("proxied", 3)]
)
async def test_a_check_that_does_not_say_yes_is_no_pass(path, exits):
    bodies = {"false": "false", "unsuccessful": '{"success": false}', "sign-in": "<html>Sign in</html>"}

    async def answer(request):
        if request.path == "/guarded":
            return web.Response(status=302, headers={"Location": "/sign-in"})
        return web.Response(text=bodies.get(request.path[1:], "true"))

    async with (
        serving(answer) as url,
        open_proxy(FaultEngine(parse_config({"upstream": url}, "test"))) as proxy,
    ):
        check = f"{proxy if path == 'proxied' else url}/{path}"
        arguments = ("report", SAMPLES / "faults.jsonl", "--claimed", "success", "--check-http", check)
        await asyncio.to_thread(faultstream, "agent", *arguments, exits=exits)


async def test_judged_runs_give_rates(judge_payer, tmp_path):
    for number, (rules, sends, exits) in enumerate([([], 1, 0), ([LOST_ACK], 1, 0), ([LOST_ACK], 2, 1)]):
        printed = await judge_payer(rules, sends, "--claimed success --name payer --json", exits)
        (tmp_path / f"{number}.json").write_text(printed)
    printed = faultstream("agent", "report", tmp_path, exits=1).stdout
    assert "payer, 3 runs: 1 correct, 1 recovered, 1 silent_failure\n" in printed
    assert "recovery        50.0% (1 of 2; 9.5 to 90.5)\n" in printed


def test_a_long_log_that_was_cut_off_is_judged_and_its_text_made_safe(tmp_path):
    start, call, limited = map(json.loads, (SAMPLES / "faults.jsonl").read_text().splitlines()[:3])
    lines = [
        start,
        *(call | {"call": n} for n in range(1, 1000)),
        limited | {"call": 1000, "path": "\x1b[2J"},
    ]
    (log := tmp_path / "faults.jsonl").write_text("\n".join(map(json.dumps, lines)) + '\n{"event": "ca')
    done = faultstream("agent", "report", log, "--claimed", "success", exits=3)
    assert 'has no "end" line' in done.stderr
    for line in (r"GET \x1b[2J", "That is 1 of 1,000 calls", "add --check-http URL", "Verdict: inconclusive"):
        assert line in done.stdout


def test_the_first_formats_runs_still_open():
    summary = json.loads(faultstream("agent", "report", SAMPLES / "bench", "--json", exits=1).stdout)
    rates = summary["agents"]["blind-retrier"]
    assert rates["verdicts"] == {"correct": 1, "silent_failure": 1}
    assert (rates["silent_failure"]["count"], rates["silent_failure"]["runs"]) == (1, 1)


def test_a_page_is_written_for_a_log_or_for_judged_runs(tmp_path):
    page = tmp_path / "new/page.html"
    done = faultstream("agent", "report", SAMPLES / "faults.jsonl", "--html", page, exits=3)
    assert f"Report: {page}" in done.stdout
    assert "Not a pass: the end state of 1 run is not known." in page.read_text()
    done = faultstream("agent", "report", SAMPLES / "bench", "--html", page, "--json", exits=1)
    assert "agents" in json.loads(done.stdout)
    assert "blind-retrier: 1 silent failure in 2 runs" in page.read_text()

    page.write_text("mine")
    assert "page.html: is in the way" in refusal("agent", "report", SAMPLES / "bench", "--html", page)
    assert page.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("absent.jsonl", "absent.jsonl: "),
        ("faults.jsonl faults.jsonl", "each log has its own claim"),
        ("faults.json --claimed success", "faults.json: holds no judged run"),
        (f"{SAMPLES}/bench --claimed success", "is judged already"),
    ],
    ids=["absent", "two logs", "the rules", "judged"],
)
def test_bad_input(arguments, complaint, tmp_path):
    shutil.copy(SAMPLES / "faults.jsonl", tmp_path)
    (tmp_path / "faults.json").write_text('{"faults": []}')
    assert complaint in refusal("agent", "report", *arguments.split(" "), cwd=tmp_path)
