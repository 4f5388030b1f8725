"""The command and the pytest fixture, on the files that the manual has its reader save."""

import json
import os
import subprocess
import sys

import pytest

from faultstream.agent_sweep.files import load_subject
from tests.docs.manual import DOCS, command_lines, save_files
from tests.support.command import faultstream, refusal

PAGE = DOCS / "how-to/test-an-agent.md"
BRIEFLY = ("--repeats", 1, "--delay", "0.01s")


@pytest.fixture
def folder(tmp_path):
    save_files(PAGE, tmp_path)
    return tmp_path


def test_the_command_finds_the_two_mistakes_and_report_agrees(folder):
    done = faultstream(*command_lines(PAGE)[0], *BRIEFLY, exits=1, cwd=folder)
    rows = [line.split() for line in done.stdout.splitlines()]
    failing = [row[:2] for row in rows if row[2:] == ["1", "0", "1"]]
    assert failing == [["get_invoice", "silently_wrong_values"], ["pay", "partial_write"]]
    assert "Fail: the agent claimed success with the job not done in 2 runs" in done.stderr

    again = faultstream("agent", "report", "swept", "--json", exits=1, cwd=folder)
    assert json.loads(again.stdout) == json.loads((folder / "swept/summary.json").read_text())


def test_what_an_agent_prints_stays_out_of_the_results(folder):
    (folder / "noisy.py").write_text(
        "import billing\nfrom billing import tasks\nprint('loading')\n"
        "def chatty(prompt, faults):\n    print('thinking')\n    return billing.agent(prompt, faults)\n"
    )
    flags = ("--fault", "timeout", "--min-recovery", "100%", "--json", *BRIEFLY)
    done = faultstream("agent", "sweep", "noisy.py:chatty", *flags, cwd=folder)
    assert json.loads(done.stdout)["agents"]["chatty"]["recovery"]["count"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks = []", 'mine.py: defines no "agent"'),
        ("from billing import agent", 'mine.py: defines no "tasks"'),
        ("import os\nimport nothing_here", "mine.py: line 2: cannot be imported: ModuleNotFoundError"),
        ("from billing import agent\ntasks = ['Pay it.']", "mine.py: tasks[0]: needs a Task("),
    ],
)
def test_a_file_that_cannot_be_swept_gets_one_line(folder, text, message):
    (folder / "mine.py").write_text(text)
    assert message in refusal("agent", "sweep", "mine.py", cwd=folder)


def test_the_yaml_file_loads(folder):
    assert next(task.label for task in load_subject(str(folder / "sweep.yaml")).tasks) == "Pay invoice 7."


def test_the_fixture_fails_a_test_unless_the_sweep_passes(folder):
    (folder / "test_wrong.py").write_text(
        "from billing import agent, tasks\n"
        "def test_lost_ack(sweep_agent):\n    sweep_agent(agent, tasks, faults='partial_write', repeats=1)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "faultstream", "--faultstream-out", "kept"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    printed = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed
    assert "partial_write on pay, early, transient" in printed
    assert len([page for page in folder.glob("kept/*/report.html") if str(page) in printed]) == 2
