"""The wrapper as a process: between the official client and server, and line by line."""

import json
import subprocess
import sys

import psutil
import pytest

from faultstream.agent.log import read_log
from faultstream.agent.rules import RULE_TYPES
from tests.agent.cases import CASES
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


async def outcome(client, name, arguments):
    result = await client.call_tool(name, arguments)
    [block] = result.content
    if result.is_error:
        return block.text
    assert result.structured_content is None or result.structured_content == json.loads(block.text)
    return result.structured_content


def test_the_cases_leave_out_only_the_hang():
    assert RULE_TYPES.keys() - {case.type for case in CASES.values()} == {"hang"}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.slow
async def test_the_official_client_and_server_work_under_every_fault(wrapper, log, mode):
    from mcp import Client, MCPError, StdioServerParameters

    rules = [
        {"type": "hang", "path": "count", "at_call": 1},
        {"type": "silently_wrong_values", "path": "get_prices", "at_call": 1},
        *(case.rule(name) for name, case in CASES.items()),
    ]
    arguments = wrapper("-m", "tests.agent.mcp_server", faults=rules, read_tools=["get_*"])
    server = StdioServerParameters(command=FAULTSTREAM[0], args=[*FAULTSTREAM[1:], *arguments], cwd=ROOT)
    steps, results = [], {}

    async def note(step, total, message):
        steps.append(step)

    async with Client(server, mode=mode) as client:
        assert len((await client.list_tools()).tools) == len(CASES) + 2
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("count", {"to": 1}, read_timeout_seconds=0.2)
        counted = await client.call_tool("count", {"to": 3}, progress_callback=note)
        prices = await client.call_tool("get_prices")
        for name, case in CASES.items():
            results[name] = [await outcome(client, name, case.arguments) for _ in range(3)][1:]
    assert (counted.content[0].text, steps) == ("done", [1, 2, 3])
    assert prices.structured_content["result"] == [float(each.text) for each in prices.content] != [4.5, 200]
    assert results == {name: case.results for name, case in CASES.items()}
    run = read_log(log)
    assert (run.end.calls, run.end.never_applied, run.calls[0].status) == (3 + 3 * len(CASES), (), None)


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
