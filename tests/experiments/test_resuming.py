"""What a resumed run does again, and what it takes from its checkpoint."""

import asyncio
import functools
import shutil
from types import SimpleNamespace

import pytest
from msgspec import structs

from faultstream.detectors.clock import Clock
from faultstream.events import Alert, Frame, Score
from faultstream.experiments import live
from faultstream.experiments.checkpoint import resume_point
from faultstream.runs.recording import Recorder
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.command import result_files
from tests.support.runs import START, only
from tests.support.services import until

STARTED = runs.started(sources=(live.CONTROL, runs.SOURCES[0]), baseline_until=START + 99)
AGE, AFTER = 150, 10


@pytest.fixture
def frames():
    """They are in an alert when the checkpoint is made."""
    stream = runs.events("run", AGE + 60, (AGE - 10, AGE + 30))
    return [frame for frame in only(Frame, stream) if frame.source == runs.SOURCES[0].name]


@pytest.fixture
async def killed(frames, tmp_path, monkeypatch):
    """What a kill would leave, ten frames after a checkpoint. The run itself goes on undisturbed."""
    monkeypatch.setattr(live, "Recorder", functools.partial(Recorder, segment_bytes=2000))
    seen = []
    async with open_runner(None) as runner:
        run = live.LiveRun(STARTED, tmp_path / "undisturbed", runner, 60, [seen.append])
        run.begin()
        publish(run, frames[:AGE])
        await until(lambda: only(Score, seen)[-1].time == frames[AGE - 1].time, "the fit")
        await run.save_checkpoint()
        publish(run, frames[AGE : AGE + AFTER])
        shutil.copytree(tmp_path / "undisturbed", tmp_path / "killed")
        publish(run, frames[AGE + AFTER :])
        await run.finish()
    return tmp_path / "killed"


def publish(run, frames):
    for frame in frames:
        run.publish(frame)


async def resume(out, frames):
    """Take the run to its end, and return what it showed and the rows it wrote before any new frame."""
    seen = []
    async with open_runner(None) as runner:
        run = live.LiveRun(STARTED, out, runner, 60, [seen.append])
        await run.resume(await resume_point(out, runner))
        shown, rows = list(seen), len((out / "scores.csv").read_text().splitlines())
        for frame in frames:
            if frame.time > run.reached:
                run.publish(frame)
                await asyncio.sleep(0)
        await run.finish()
    assert result_files(out) == result_files(out.parent / "undisturbed")
    return shown, rows


async def test_scoring_goes_on_after_only_what_followed_the_checkpoint(killed, frames):
    shown, rows = await resume(killed, frames)
    assert only(Frame, shown) == frames[AGE : AGE + AFTER]
    assert [score.time for score in only(Score, shown)] == [frame.time for frame in only(Frame, shown)]
    assert [alert.closed for alert in only(Alert, shown)] == [None]
    assert rows == 1 + AGE + AFTER, "the result files are current at once"


@pytest.mark.parametrize(
    "files",
    [
        "checkpoint/state.msgpack",
        *(pytest.param(f, marks=pytest.mark.soak) for f in ("scores.csv", "recording/e*")),
    ],
)
@pytest.mark.slow
async def test_files_that_a_power_cut_left_short_cost_only_time(killed, frames, files, caplog):
    for path in sorted(killed.glob(files))[-2:]:
        path.write_bytes(b"")
    shown, _ = await resume(killed, frames)
    assert "its whole recording is scored again" in caplog.text
    assert only(Frame, shown)[0] == frames[0]


async def test_a_detector_whose_state_cannot_be_packed_still_scores(frames, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Clock, "snapshot", lambda _: {"model": object()})
    started = runs.started(sources=STARTED.sources, baseline_until=START + 99, detectors=("clock",))
    seen = []
    async with open_runner(None) as runner:
        run = live.LiveRun(started, tmp_path, runner, 60, [seen.append])
        run.begin()
        publish(run, frames[:110])
        await until(lambda: only(Score, seen)[-1].state == "ready", "the fit")
        await run.save_checkpoint()
        publish(run, frames[110:120])
        await run.finish()
    assert "no checkpoint can be made: object is not plain data" in caplog.text
    assert run.result.times[-1] == frames[119].time


async def test_an_event_dated_far_ahead_is_dropped_and_the_run_goes_on(frames, tmp_path, caplog):
    async def events(run, grid):
        yield structs.replace(frames[0], time=frames[0].time * 1000)
        yield frames[0]

    async with open_runner(None) as runner:
        run = live.LiveRun(STARTED, tmp_path, runner, 60, [])
        run.begin()
        async with run.fed_by([SimpleNamespace(source=STARTED.sources[1], events=events, extra_delay_s=0)]):
            await run.reach(frames[0].time)
        await run.finish()
    assert "dated far ahead" in caplog.text
    assert run.result.times.tolist() == [frames[0].time]
