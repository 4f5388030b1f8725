"""What a watch makes of marks, on a run whose time the tests drive."""

import asyncio
import contextlib
import shutil

import pytest

from faultstream.errors import InputError
from faultstream.events import Deploy, FaultEvent, FaultVerdict, Frame, Score
from faultstream.experiments import marks
from faultstream.experiments.checkpoint import resume_point
from faultstream.experiments.live import CONTROL, LiveRun
from faultstream.experiments.mark_socket import Mark
from faultstream.runs.recording import Recording
from faultstream.streams.runners import open_runner
from tests.support import runs
from tests.support.runs import START, by_kind, only, outputs_of
from tests.support.services import until

STARTED = runs.started(sources=(CONTROL, runs.SOURCES[0]))
FRAMES = [frame for frame in only(Frame, runs.events()) if frame.source == runs.SOURCES[0].name]


class Watched:
    """A watch of a run in which carts is slow for `55 < step <= 65`."""

    def __init__(self, out, runner):
        self.out, self.seen, known = out, [], marks.Known(STARTED)
        self.live = LiveRun(STARTED, out, runner, 60, [known, self.seen.append])
        self.marker = marks.Marker(self.live, known, None)

    async def reach(self, step):
        for frame in FRAMES[: step + 1]:
            if frame.time > self.live.reached:
                self.live.publish(frame)
        await until(lambda: only(Score, self.seen)[-1].time == START + step, "the scores")

    async def mark(self, what, step, service="", **fields):
        return await self.marker.record(Mark(what=what, time=START + step, service=service, **fields))

    def recorded(self, kind):
        return only(kind, Recording(self.out / "recording").events())


@contextlib.asynccontextmanager
async def watching(out, resume=False):
    async with open_runner(None) as runner:
        watch = Watched(out, runner)
        await watch.live.resume(await resume_point(out, runner)) if resume else watch.live.begin()
        yield watch
        await watch.live.finish()


@pytest.fixture
async def watch(tmp_path):
    async with watching(tmp_path / "out") as watch:
        yield watch


async def test_a_marked_fault_gets_its_verdict_while_the_watch_goes_on(watch):
    await watch.reach(50)  # The telemetry lags the marks.
    await watch.mark("start", 55, "Carts", kind="latency")
    await watch.mark("end", 65)
    await watch.reach(79)
    [fault] = only(FaultVerdict, watch.seen)
    assert (fault.target, fault.kind, fault.start, fault.end) == ("carts", "latency", START + 55, START + 65)
    assert (fault.detected, fault.suspects[0], fault.recovered) == (True, "carts", True)


async def test_marks_that_are_late_or_sent_twice_give_one_result(watch):
    await watch.reach(55)
    await watch.mark("deploy", 50, "db", detail="v2")
    await watch.mark("start", 50, "carts")
    await watch.reach(65)
    await watch.mark("end", 65)
    await watch.reach(79)
    assert [(each.time, each.detail) for each in watch.recorded(Deploy)] == [(START + 55.001, "v2")]

    _, *events = Recording(watch.out / "recording").events()
    once = by_kind(outputs_of(STARTED, events))
    assert once[FaultVerdict] == only(FaultVerdict, watch.seen)
    assert by_kind(outputs_of(STARTED, events[:-20] + events)) == once
    assert by_kind(outputs_of(STARTED, sorted(events, key=lambda event: event.source))) == once


@pytest.mark.parametrize("checkpoint", ["before the start", "after the start", "none"])
async def test_a_fault_can_be_ended_after_a_restart(watch, tmp_path, checkpoint):
    await watch.reach(55)
    if checkpoint == "before the start":
        await watch.live.save_checkpoint()
    await watch.mark("start", 55.5, "carts")
    if checkpoint == "after the start":
        await watch.live.save_checkpoint()
    async with watching(shutil.copytree(watch.out, tmp_path / "killed"), resume=True) as resumed:
        await resumed.reach(65)
        await resumed.mark("end", 65.5)
        await resumed.reach(79)
    [fault] = resumed.live.result.verdict.faults
    assert (fault.start, fault.end, fault.detected, fault.recovered) == (
        START + 55.5,
        START + 65.5,
        True,
        True,
    )


async def test_an_end_must_mean_exactly_one_fault(watch):
    with pytest.raises(InputError, match="no marked fault is open"):
        await watch.mark("end", 1)
    await watch.mark("start", 1, "carts", kind="cpu")
    await watch.mark("start", 2, "carts", kind="loss")
    with pytest.raises(InputError, match="cpu fault on carts has started already"):
        await watch.mark("start", 3, "carts", kind="cpu")
    with pytest.raises(InputError, match="several faults are open: cpu fault on carts, loss fault on carts"):
        await watch.mark("end", 3, "carts")
    with pytest.raises(InputError, match="no such fault is open"):
        await watch.mark("end", 3, "db")
    await watch.mark("end", 4, "CARTS", kind="loss")
    await watch.mark("end", 5)
    assert [each.kind for each in watch.recorded(FaultEvent)] == ["cpu", "loss", "loss", "cpu"]


async def test_a_doubtful_mark_is_recorded_with_a_warning(watch):
    assert not (await watch.mark("deploy", 0, "anything")).warnings, "no service is known yet"
    await watch.reach(10)
    [unknown] = (await watch.mark("deploy", 11, "cart")).warnings
    assert 'no series of "cart"; it knows names like "carts"' in unknown
    [early] = (await watch.mark("start", 19, "db", kind="kill")).warnings
    assert "baseline for another 20s" in early
    assert (await watch.mark("start", 50, "api")).warnings == (
        "no end has been marked yet for kill fault on db",
    )
    assert len(watch.recorded(Deploy | FaultEvent)) == 4


async def test_a_fault_whose_end_nobody_marks_ends_by_itself(watch, caplog):
    await watch.mark("start", 55, "carts", duration_s=10)
    await watch.mark("start", 70, "db")
    marking = asyncio.create_task(watch.marker.run())
    await until(lambda: not watch.live.marked_faults, "both ends")
    marking.cancel()
    assert [each.time - START for each in watch.recorded(FaultEvent)] == [55, 70, 65, 70 + 3600]
    assert caplog.text.count("is taken to be over") == 1


async def test_open_faults_are_limited(watch, monkeypatch):
    monkeypatch.setattr(marks, "MAX_OPEN_FAULTS", 1)
    await watch.mark("start", 1, "carts")
    with pytest.raises(InputError, match="limit of 1 open faults"):
        await watch.mark("start", 1, "db")


async def test_a_mark_that_misses_the_disk_is_not_confirmed(watch):
    (watch.out / "recording/events-000001.jsonl.zst").touch()  # The recorder cannot create its segment.
    with pytest.raises(InputError, match="its recording has stopped"):
        await watch.mark("deploy", 1, "carts")
