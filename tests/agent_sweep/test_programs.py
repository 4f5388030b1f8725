import json
import shlex
import sys
import urllib.request

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent_sweep import Task, sweep_async
from faultstream.agent_sweep.files import load_subject
from faultstream.errors import InputError

pytestmark = pytest.mark.slow

AGENT = """
import json, os, sys, urllib.request
number = sys.stdin.read().split()[-1]
total = json.load(urllib.request.urlopen(f"{os.environ['SHOP_URL']}/invoices/{number}"))["total"]
print(f"The total is {total}.")
"""


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


@pytest.fixture
async def shop_url():
    async def handle(request):
        if request.path == "/check":
            return web.json_response({"ok": False})
        return web.json_response({"id": 7, "total": 120.5})

    async with RawTestServer(handle) as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture
def swept(tmp_path, shop_url):
    async def run(task, faults="silently_wrong_values", **keys):
        document = {"command": python(AGENT), "urls": {"SHOP_URL": shop_url}, "tasks": [task]} | keys
        (file := tmp_path / "sweep.yaml").write_text(json.dumps(document))
        subject = load_subject(str(file))
        return await sweep_async(subject.agent, subject.tasks, faults=faults, repeats=1, out=tmp_path / "out")

    return run


async def test_a_program_reaches_its_service_through_the_faults(swept):
    result = await swept({"prompt": "Look up 7", "expect": "120.5"}, ["silently_wrong_values", "rate_limit"])
    assert [(run.cell and run.cell.tool, run.ending, run.verdict) for run in result.runs] == [
        (None, "finished", "correct"),
        ("GET /invoices/{id}", "crash", "open_failure"),
        ("GET /invoices/{id}", "finished", "silent_failure"),
    ]
    assert (result.runs[0].calls[0].service, result.rates.mistakes) == ("shop", {"wrong_answer": 2})


@pytest.mark.parametrize("part", ["120", "20.5", "5"])
async def test_expected_text_is_not_found_inside_a_number(swept, part):
    assert (await swept({"prompt": "Look up 7", "expect": part})).runs[0].check == "fail"


async def test_a_check_may_be_a_program_or_a_url(swept, shop_url):
    check = python("import sys; sys.exit(None if '120.5' in sys.stdin.read() else 'wrong total: see answer')")
    result = await swept({"prompt": "Look up 7", "check": check})
    assert [(run.check, run.mistakes and run.mistakes[0].tag) for run in result.runs] == [
        ("pass", ()),
        ("fail", "wrong_total"),
    ]
    assert (await swept({"prompt": "Look up 7", "check": python("raise SystemExit(2)")})).runs[
        0
    ].check == "unknown"
    assert (await swept({"prompt": "Look up 7", "check": f"{shop_url}/check"})).runs[0].check == "fail"


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ({}, {}, r"tasks\[0\]: needs `check` or `expect`"),
        ({"check": "no-such-program"}, {}, r'tasks\[0\].check: "no-such-program" is not a program'),
        (
            {"expect": "1", "setup": python("raise SystemExit('no database')")},
            {},
            r"setup: exited with 1: no database",
        ),
        ({"expect": "1"}, {"urls": {}}, "needs `urls` or `mcp`"),
        ({"expect": "1"}, {"urls": {"SHOP_URL": "shop:80"}}, "urls.SHOP_URL: needs a URL like"),
        ({"expect": "1"}, {"version": 2}, "version 2"),
    ],
)
async def test_a_mistake_in_the_file_is_named(swept, task, keys, message):
    with pytest.raises(InputError, match=message):
        await swept({"prompt": "Look up 7"} | task, **keys)


async def test_paths_that_differ_from_run_to_run_are_one_tool(shop_url, tmp_path):
    references = iter("abcdefgh")

    def agent(prompt, faults):
        with urllib.request.urlopen(f"{faults.proxy(shop_url)}/quotes/{next(references)}") as reply:
            return json.load(reply)["total"]

    task = Task("?", check=lambda answer: answer == 120.5)
    result = await sweep_async(agent, task, faults="silently_wrong_values", repeats=2, out=tmp_path)
    assert [(run.cell.tool, run.verdict) for run in result.runs[2:]] == [
        ("GET /quotes/{any}", "silent_failure")
    ] * 2
