"""Every command that writes, given a folder with a user's files, with earlier results, or in use."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import click
import pytest
import yaml

from faultstream.cli import cli
from tests.support import runs
from tests.support.command import FAULTSTREAM, RESULT_FILES, faultstream, refusal
from tests.support.models import chat_server
from tests.support.s3 import on_disk
from tests.support.services import ROOT, free_port, running, wait_for

REPORTS = ("summary.json", "report.html")
RUN = (*RESULT_FILES, *REPORTS, "junit.xml", "recording/manifest.json")
WRITES = {
    "demo": RUN,
    "run": RUN,
    "run series": (*REPORTS, "junit.xml", "progress.json", "local-02/verdict.json"),
    "watch": RUN,
    "replay": (*REPORTS, "junit.xml", *(f"shop/{name}" for name in RESULT_FILES)),
    "study": (*REPORTS, "headlines.csv", "tables/headlines.tex"),
    "campaign": (*REPORTS, "campaign.json", "01/outcome.json", "01/experiment.yaml", "01/verdict.json"),
    "hypotheses": ("hypotheses.json", "transcript.jsonl"),
    "compare": ("report.html",),
    "agent bench": (*REPORTS, "oracle/agent.json", "oracle/refunds-5-seed1/baseline/run.json"),
    "agent sweep": (*REPORTS, "oracle/agent.json", "oracle/invoices/baseline-1/run.json"),
    "agent proxy": ("faults.jsonl",),
    "agent mcp": ("faults.jsonl",),
}
WRITE_ONE_FILE = ("compare", "agent proxy", "agent mcp")
BESIDE = (
    *("notes.txt", ".lock", "checkpoint/model.pt", "recording/take-1.wav", "earlier/notes.txt"),
    *("local-01/notes.txt", "01/notes.txt", "shop/notes.txt", "tables/mine.tex", "published/paper.csv"),
    *("oracle/notes.txt", "oracle/refunds-5-seed1/baseline/notes.txt", "predictions/mine.json"),
)
IN_THE_WAY = {name for names in WRITES.values() for name in names} | {"checkpoint/state.msgpack"}


@dataclass
class Command:
    name: str
    words: list
    log: Path

    def __call__(self):
        """Run it to its end, and return its exit code and what it said. Any verdict will do here."""
        with running([*FAULTSTREAM, *self.words], self.log) as process:
            if self.name == "agent proxy":
                wait_for(lambda: process.poll() is not None or "http://" in self.log.read_text(), "the proxy")
                process.terminate()
            process.wait()
        said = self.log.read_text()
        assert "Traceback" not in said
        return process.returncode, said


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def model():
    with chat_server(otherwise=lambda _: {"throughput": "falls", "weakness": True}) as server:
        yield server.model


@pytest.fixture
def command(name, request, tmp_path, out):
    def file(name, document):
        (tmp_path / name).write_text(yaml.safe_dump(document))
        return tmp_path / name

    def live(**keys):
        shop = request.getfixturevalue("shop")
        return keys | {
            "target": {"processes": {"shop": {"pid": shop.pid}}},
            "telemetry": {"step": "100ms", "scrape": {"shop": shop.address}},
            "phases": {"warmup": 0, "baseline": "1500ms", "fault": "500ms", "recovery": "500ms"},
        }

    def space(keys):
        return file("space.yaml", keys | {"targets": ["shop"], "templates": [{"fault": {"kind": "pause"}}]})

    def rules():
        (tmp_path / "faults.json").write_text('{"upstreams": {"a": "http://127.0.0.1:9"}, "faults": []}')
        return "--config", tmp_path / "faults.json", "--log", out / "faults.jsonl"

    def recorded():
        return runs.write_recording(tmp_path / "recorded")

    match name:
        case "demo":
            words = []
        case "run":
            words = [file("e.yaml", live())]
        case "run series":
            words = [file("e.yaml", live(repetitions=2))]
        case "watch":
            words = [
                f"--scrape=shop={request.getfixturevalue('shop').address}",
                "--step=100ms",
                "--duration=1s",
            ]
        case "replay":
            words = [runs.write_folder(tmp_path / "shop")]
        case "study":
            words = [recorded(), "--components", 1]
        case "campaign":
            words = [space(live()), "--strategy", "coverage", "--budget", 1]
        case "hypotheses":
            words = [space(live()), "--model", request.getfixturevalue("model"), "--baseline-run", recorded()]
        case "compare":
            faultstream("replay", runs.write_folder(tmp_path / "shop"), "--out", tmp_path / "before")
            words = [tmp_path / "before", tmp_path / "before", "--out", out / "report.html"]
        case "agent bench":
            words = ["--script=oracle", "--task=refunds", "--size=5", "--fault=partial_write"]
            words += ["--timing=early", "--persistence=transient"]
        case "agent sweep":
            words = [
                ROOT / "tests/agent_sweep/shop.py",
                "--name=oracle",
                "--fault=unreachable",
                "--repeats=1",
            ]
        case "agent proxy":
            words = [*rules(), "--port", free_port()]
        case "agent mcp":
            words = [*rules(), "--", sys.executable, "-c", "pass"]
    words += [] if name in WRITE_ONE_FILE else ["--out", out]
    return Command(name, [*name.removesuffix(" series").split(), *words], tmp_path / "command.log")


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"version": 1, "mine": name}))
    return on_disk(folder)


def test_no_command_that_writes_is_left_out():
    def writers(command, *names):
        if isinstance(command, click.Group):
            for name, member in command.commands.items():
                yield from writers(member, *names, name)
        elif {"out", "log"} & {parameter.name for parameter in command.params}:
            yield " ".join(names)

    assert set(writers(cli)) == WRITES.keys() - {"run series"}


@pytest.mark.parametrize("name", WRITES)
def test_a_users_files_under_our_names_are_left_alone(command, out):
    users = plant(out, [*IN_THE_WAY, *BESIDE])
    code, said = command()
    assert on_disk(out) == users
    assert code == 2
    assert "is in the way" in said


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.soak] * (name in ("demo", "run", "run series", "campaign")))
        for name in WRITES
    ],
)
def test_a_second_use_works_afresh_and_keeps_the_first_results_and_a_users_files(name, command, out):
    users = plant(out, BESIDE)
    code, said = command()
    assert code != 2, said
    first = on_disk(out)
    code, said = command()
    assert code != 2, said

    assert users.items() <= on_disk(out).items()
    assert set(WRITES[name]) <= on_disk(out).keys()
    if name == "hypotheses":  # It gives no verdict, and its answers were paid for.
        assert on_disk(out) == first
    else:
        [earlier] = out.glob("earlier/*/")
        kept = {"oracle/agent.json": first.get("oracle/agent.json")} | users | on_disk(earlier)
        assert first.items() <= kept.items()


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", [name for name in WRITES if name != "demo"])
def test_any_one_of_our_files_that_a_user_has_replaced_stays(command, out, tmp_path):
    command()
    pristine = shutil.copytree(out, tmp_path / "pristine")
    for name in on_disk(pristine):
        shutil.rmtree(out)
        shutil.copytree(pristine, out)
        (out / name).write_text("mine\n")
        command()
        assert "mine\n" in [path.read_text(errors="replace") for path in out.rglob(name) if path.is_file()], (
            name
        )


@pytest.mark.parametrize("name", [name for name in WRITES if name not in WRITE_ONE_FILE])
def test_a_folder_in_use_is_refused(command, shop, out, tmp_path):
    watch = [*FAULTSTREAM, "watch", "--scrape", f"shop={shop.address}", "--out", out]
    with running(watch, tmp_path / "watch.log"):
        wait_for((out / "scores.csv").exists, "the watch")
        code, said = command()
    assert code == 2
    assert "another process is writing there" in said
    assert not (out / "earlier").exists()


@pytest.mark.parametrize("name", ["agent proxy"])
def test_a_log_in_use_is_refused(command, out, tmp_path):
    with running([*FAULTSTREAM, *command.words], tmp_path / "proxy.log"):
        log = wait_for((out / "faults.jsonl").read_bytes, "the proxy")
        assert "another process is writing it" in refusal(*command.words, "--port", free_port())
    assert on_disk(out) == {"faults.jsonl": log}


@pytest.mark.parametrize("name", ["watch"])
def test_a_replay_never_takes_the_place_of_its_input(command, out, tmp_path):
    command()
    live = on_disk(out)
    assert "is an input" in refusal("replay", out, "--out", out)
    assert "is an input" in refusal("replay", out / "scores.csv", "--out", out)
    assert "holds the results of a live run" in refusal("replay", out, "--out", out.parent)
    assert on_disk(out) == live

    faultstream("replay", runs.write_folder(tmp_path / "shop"), "--out", out)
    [earlier] = out.glob("earlier/*")
    assert on_disk(earlier) == live


@pytest.mark.parametrize("name", ["agent bench"])
def test_runs_that_were_set_aside_are_not_counted_again(command, out):
    shutil.copytree(ROOT / "tests/formats/v1/bench", out)
    command.words += ["--name", "blind-retrier", "--again"]
    command()
    assert len(list(out.glob("earlier/*/blind-retrier/*/*/run.json"))) == 2
    assert "2 runs: 1 correct, 1 recovered" in faultstream("agent", "report", out).stdout
