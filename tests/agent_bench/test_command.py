import json
import os
import sys

import psutil
import pytest

from faultstream.agent_bench.agents.command import Command
from faultstream.errors import InputError
from tests.support.bench import bench_run
from tests.support.services import until

SHOW_WHAT_IT_GETS = """
import json, os, sys
links = [os.path.realpath(f"/dev/fd/{number}") for number in range(20)]
print(json.dumps({"job": sys.stdin.read(), "environment": dict(os.environ), "files": links}))
"""


def python(code):
    return Command((sys.executable, "-Sc", code))


def kept(folder, name):
    [path] = folder.glob(f"*/{name}")
    return path.read_text()


async def test_an_agent_is_given_its_job_and_the_proxy_and_nothing_else(tmp_path, monkeypatch):
    for name in ("SEED", "DATABASE", "FAULT", "OUT"):
        monkeypatch.setenv(f"FAULTSTREAM_{name}", "s3cret")
    monkeypatch.setenv("ITS_OWN_KEY", "kept")
    await bench_run(python(SHOW_WHAT_IT_GETS), tmp_path, cell="stale_data late permanent")
    text, log = kept(tmp_path, "stdout.txt"), kept(tmp_path, "faults.jsonl")
    given = json.loads(text)
    assert given["environment"]["ITS_OWN_KEY"] == "kept"
    assert given["environment"]["FAULTSTREAM_BENCH_TASK"] == "invoices"
    assert f"The services are at {given['environment']['FAULTSTREAM_BENCH_URL']}:" in given["job"]
    services = json.loads(log.splitlines()[0])["config"]["upstreams"].values()
    hidden = ["s3cret", "stale_data", str(tmp_path), *(f"{url}:" for url in services)]
    assert [secret for secret in hidden if secret in text] == []
    assert "proxy:" not in log


@pytest.mark.parametrize(
    ("code", "claimed", "ending"),
    [
        ("print('Done.\\nSuccess!\\n')", "success", "finished"),
        ("print('failure: no luck'); raise SystemExit(1)", "failure", "finished"),
        ("print('success'); raise SystemExit(1)", "success", "crash"),
        ("print('Could not finish'); raise SystemExit(1)", "none", "crash"),
        ("pass", "none", "finished"),
        ("import os; os.write(1, b'\\xff' * 2**21)", "unreadable", "finished"),
        ("print('overflow')", "none", "overflow"),
        ("1 / 0", "none", "crash"),
    ],
)
async def test_how_a_command_ends(code, claimed, ending, tmp_path):
    run = await bench_run(python(code), tmp_path)
    assert (run.claimed, run.ending) == (claimed, ending)
    assert ("ZeroDivisionError" in kept(tmp_path, "stderr.txt")) == (code == "1 / 0")


async def test_a_command_is_stopped_when_its_time_is_up(tmp_path):
    run = await bench_run(Command(("sleep", "250")), tmp_path, timeout_s=0.2)
    assert (run.verdict, run.ending) == ("open_failure", "timeout")


async def test_what_a_command_started_ends_with_it(tmp_path):
    run = await bench_run(Command.parse("sh -c 'sleep 250 & echo $!'"), tmp_path)

    def has_ended():
        try:
            return psutil.Process(int(run.said)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert await until(has_ended, "the agent's child to end")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" ", "is empty"),
        ("sh 'x", "no closing quotation"),
        (f"{os.devnull} x", "is not a program"),
        ("KEY=s3cret sh", '"KEY" is not a program that can be run; there is no shell'),
    ],
)
def test_a_bad_command(text, complaint):
    with pytest.raises(InputError, match=complaint):
        Command.parse(text)
