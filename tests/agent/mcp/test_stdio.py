"""The wrapper as a process: between the official client and server, and line by line."""

import json
import subprocess
import sys

import psutil
import pytest

from faultstream.agent.log import read_log
from faultstream.agent.rules import RULE_TYPES
from faultstream.agent.rules.model import ModelRule
from tests.agent.cases import CASES
from tests.agent.mcp.trial import CALLS, EVERY_FAULT, meet_every_fault
from tests.support.command import FAULTSTREAM, faultstream, refusal
from tests.support.services import ROOT, running, wait_for


@pytest.fixture
def log(tmp_path):
    return tmp_path / "faults.jsonl"


@pytest.fixture
def wrapper(tmp_path, log):
    """The arguments of `faultstream` that wrap Python, run with these words."""

    def arguments(*words, **config):
        path = tmp_path / "faults.json"
        path.write_text(json.dumps(config))
        return ["agent", "mcp", "--config", str(path), "--log", str(log), "--", sys.executable, *words]

    return arguments


def test_the_cases_leave_out_only_the_faults_that_have_tests_of_their_own():
    for_tools = {name for name, rule in RULE_TYPES.items() if not issubclass(rule, ModelRule)}
    assert for_tools - {case.type for case in CASES.values()} <= {"hang", "corrupted_message"}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.slow
async def test_the_official_client_and_server_work_under_every_fault(wrapper, log, mode):
    from mcp import Client, StdioServerParameters

    arguments = wrapper("-m", "tests.agent.mcp_server", **EVERY_FAULT)
    server = StdioServerParameters(command=FAULTSTREAM[0], args=[*FAULTSTREAM[1:], *arguments], cwd=ROOT)
    async with Client(server, mode=mode) as client:
        await meet_every_fault(client)
    run = read_log(log)
    assert (run.end.calls, run.end.never_applied, run.calls[0].status) == (CALLS, (), None)


def call(id, name):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}}) + "\n"


ANSWER_BACKWARDS = """
import json, sys
for request in reversed([json.loads(line) for line in sys.stdin]):
    result = {"content": [], "structuredContent": {"name": request["params"]["name"]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))
"""


def test_replies_are_paired_by_id_and_a_hung_call_blocks_no_other(wrapper):
    rules = [{"type": "hang", "at_call": 1}, {"type": "schema_drift", "path": "b", "at_call": 1}]
    arguments = wrapper("-c", ANSWER_BACKWARDS, faults=rules, read_tools=["*"])
    output = faultstream(*arguments, input=call(0, "a") + call(1, "b") + call("1", "c")).stdout
    replies = [
        (reply["id"], reply["result"]["structuredContent"]) for reply in map(json.loads, output.splitlines())
    ]
    assert replies == [("1", {"name": "c"}), (1, {"name_v2": "b"})]


def test_with_no_fault_lines_pass_as_they_are_and_so_does_the_exit_code(wrapper):
    echo = "import sys; sys.stdout.write(sys.stdin.read()); print('a log line', file=sys.stderr); sys.exit(7)"
    long = json.dumps({"id": 2, "result": "x" * 300_000})
    lines = f'{{ "id" : 1.50, "method": "ping" }}\nnot JSON\n[]\n{call(3, "a")}{long}\n'
    done = faultstream(*wrapper("-c", echo), input=lines, exits=7)
    assert (done.stdout, done.stderr) == (lines, "a log line\n")


@pytest.mark.slow
def test_a_server_that_outlives_its_input_is_ended(wrapper):
    impatient = "import faultstream.agent.mcp.stdio as m, faultstream.cli as c; m.EXIT_GRACE_S = 1; c.main()"
    server = wrapper("-Sc", "import os, time; print(os.getpid(), flush=True); time.sleep(200)")
    command = [sys.executable, "-c", impatient, *server]
    done = subprocess.run(command, input=b"", capture_output=True, check=True, timeout=120)
    assert not psutil.pid_exists(int(done.stdout))


def test_a_hang_stays_in_the_log_when_the_client_kills_the_wrapper(wrapper, log, tmp_path):
    arguments = wrapper("-c", "import sys; sys.stdin.read()", faults=[{"type": "hang", "at_call": 1}])
    with running(
        [*FAULTSTREAM, *arguments], tmp_path / "output", stdin=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(call(1, "a").encode())
        wait_for(lambda: '"held"' in log.read_text(), "the call to hang")
    process.stdin.close()
    assert [call.fault.type for call in read_log(log).calls] == ["hang"]


def test_a_log_that_would_replace_the_rules_is_refused(wrapper, tmp_path):
    wrapper()
    assert "is the --config file" in refusal("agent", "mcp", "--log", "faults.json", "true", cwd=tmp_path)
    assert (tmp_path / "faults.json").read_text() == "{}"


def test_a_command_that_cannot_run_is_refused(wrapper, tmp_path):
    assert "absent: cannot be run" in refusal(*wrapper()[:-1], tmp_path / "absent", input="")
