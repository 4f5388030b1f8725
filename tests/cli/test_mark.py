"""`faultstream mark`, against a `watch` in another process."""

import contextlib
import json
import time

import pytest

from faultstream.events import Deploy
from faultstream.runs.recording import Recording
from faultstream.streams.kafka.broker import Broker
from tests.support.command import FAULTSTREAM, faultstream, fresh_prefix, refusal, result_files
from tests.support.runs import only
from tests.support.services import running, wait_for
from tests.support.workers import standing_worker


def wait_until_scored(out):
    now = time.time()

    def is_scored():
        end, score = (out / "scores.csv").read_text().splitlines()[-1].split(",")
        return end != "time" and score and float(end) > now

    wait_for(lambda: (out / "scores.csv").exists() and (out / "scores.csv").stat().st_size, "the results")
    wait_for(is_scored, "a later score")


@pytest.mark.parametrize("scorer", ["embedded", pytest.param("standing workers", marks=pytest.mark.soak)])
def test_marks_outlive_a_kill_and_replay_to_the_same_result(shop, tmp_path, request, scorer):
    out = tmp_path / "live"
    watch = [*FAULTSTREAM, "watch", "--scrape", f"shop={shop.address}", "--out", out, "--resume"]
    watch += ["--step=200ms", "--baseline=4s"]
    with contextlib.ExitStack() as stack:
        if scorer != "embedded":
            broker = Broker(address=request.getfixturevalue("kafka"), prefix=fresh_prefix(), partitions=2)
            stack.enter_context(standing_worker(broker, tmp_path, "--checkpoint-every", "1s", wait=False))
            watch += ["--kafka", broker.address, "--topic-prefix", broker.prefix, "--partitions", 2]
            watch += ["--standing-workers"]
        with running(watch, tmp_path / "killed.log") as killed:
            wait_until_scored(out)
            deployed = faultstream("mark", "deploy", "shop", "shpo", "--detail", "v2", cwd=tmp_path)
            faultstream("mark", "start", "shop", "--kind", "latency", "--out", out)
            wait_until_scored(out)
            killed.kill()
            killed.wait()
        assert "no watch is running there" in refusal("mark", "end", "--out", out)
        with running(watch, tmp_path / "resumed.log") as resumed:
            wait_until_scored(out)
            faultstream("mark", "end", "--out", out)
            assert "no marked fault is open" in refusal("mark", "end", "--out", out)
            wait_until_scored(out)
            resumed.terminate()
            assert resumed.wait(60) == 0

    assert deployed.stdout.splitlines()[0] == "Recorded a deploy of shop in live"
    assert 'no series of "shpo"' in deployed.stderr
    assert [each.service for each in only(Deploy, Recording(out / "recording").events())] == ["shop", "shpo"]
    [fault] = json.loads((out / "verdict.json").read_text())["faults"]
    assert (fault["target"], fault["kind"]) == ("shop", "latency")
    assert fault["start"] < fault["end"]
    faultstream("replay", out, "--out", tmp_path / "replayed")
    assert result_files(tmp_path / "replayed/live") == result_files(out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["deploy", "carts"], "no watch is running in this folder"),
        (["start", " "], "it is empty"),
        (["deploy", "carts", "--detail", "\x1b[2J"], "is not printable text"),
    ],
)
def test_a_mark_that_cannot_be_made_gets_one_line(tmp_path, arguments, cause):
    assert cause in refusal("mark", *arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
