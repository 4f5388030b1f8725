"""Stdio servers whose calls go through the engine of the process that made their command line."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.mcp.attached import AttachedServers
from faultstream.errors import InputError

SERVER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    tools = [{"name": "get_item", "annotations": {"readOnlyHint": True}}]
    item = {"qty": 100, "folder": os.getcwd(), "key": os.environ.get("KEY"), "padding": "x" * 300_000}
    result = {"tools": tools} if request["method"] == "tools/list" else {"structuredContent": item}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
sys.exit(7)
"""
COMMAND = [sys.executable, "-Sc", SERVER]


def line(method):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "get_item"}}) + "\n"


def session(command, method, **options):
    return subprocess.run(
        command, input=line(method), capture_output=True, text=True, timeout=60, check=False, **options
    )


@pytest.fixture
def engine():
    rule = {"type": "schema_drift", "at_call": 2, "params": {"rename": {"qty": "count"}}}
    return FaultEngine(parse_config({"faults": [rule]}, "test"))


@pytest.fixture
def servers(engine):
    with contextlib.closing(AttachedServers(engine)) as servers:
        yield servers


def test_sessions_share_one_counter_and_the_hints_of_any_listing(engine, servers):
    calls = []
    with engine.observed(on_finish=calls.append):
        session(servers.command(COMMAND), "tools/list")
        replies = [session(servers.command(COMMAND, sender=name), "tools/call").stdout for name in "ab"]
    assert [next(iter(json.loads(each)["result"]["structuredContent"])) for each in replies] == [
        "qty",
        "count",
    ]
    assert [(call.call, call.sender, call.kind) for call in calls] == [(1, "a", "read"), (2, "b", "read")]


def test_the_server_runs_as_the_client_started_it(servers, tmp_path):
    options = {"cwd": tmp_path, "env": {"KEY": "from the client"}}
    direct, relayed = (session(each, "tools/call", **options) for each in (COMMAND, servers.command(COMMAND)))
    assert (relayed.stdout, relayed.stderr, relayed.returncode) == (direct.stdout, "", 7)
    assert "from the client" in relayed.stdout


def test_closing_ends_the_sessions_and_leaves_nothing_behind(engine):
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    servers = AttachedServers(engine)
    command = servers.command(COMMAND)
    folder = Path(command[-len(COMMAND) - 1]).parent
    assert folder.stat().st_mode & 0o077 == 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdin.write(line("tools/list").encode())
        assert server.stdout.readline()
        servers.close()
        assert (server.wait(60), server.stdout.read()) == (7, b"")
    assert not folder.exists()
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
    assert "only while the Faults that made it is open" in session(command, "tools/list").stderr


def test_a_command_that_cannot_run_says_so(servers, tmp_path):
    done = session(servers.command([tmp_path / "absent"]), "tools/list")
    assert (done.returncode, done.stderr) == (
        1,
        "The MCP server's command cannot be run: No such file or directory\n",
    )
    with pytest.raises(InputError, match="needs a list of words"):
        servers.command("python server.py")


def test_a_delayed_write_is_answered_at_once_and_lands_before_the_server_s_input_closes():
    rule, calls = {"type": "delay", "rate": 1, "params": {"delay_s": 3600}}, []
    engine = FaultEngine(parse_config({"faults": [rule]}, "test"))
    with contextlib.closing(AttachedServers(engine)) as servers, engine.observed(on_finish=calls.append):
        answer = json.loads(session(servers.command(COMMAND), "tools/call").stdout)
    assert answer["result"]["content"] == [{"type": "text", "text": "Accepted"}]
    assert [(call.status, call.upstream_status) for call in calls] == [(202, 200)]


def test_the_end_of_one_session_delivers_no_other_session_s_delayed_write():
    rule, calls = {"type": "delay", "rate": 1, "params": {"delay_s": 3600}}, []
    engine = FaultEngine(parse_config({"faults": [rule]}, "test"))
    with contextlib.closing(AttachedServers(engine)) as servers, engine.observed(on_finish=calls.append):
        command = servers.command(COMMAND)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as lasting:
            lasting.stdin.write(line("tools/call").encode())
            assert b"Accepted" in lasting.stdout.readline()
            session(command, "tools/call")
            assert [call.call for call in calls] == [2]
            lasting.communicate(timeout=60)
    assert [(call.call, call.upstream_status) for call in calls] == [(2, 200), (1, 200)]
