"""A watch that outlives its retention: what stays, what it replays to, and what a crash leaves."""

import asyncio
import contextlib
import json
import math
import shutil

import pytest

from faultstream import open_run
from faultstream.errors import InputError
from faultstream.events import Alert, Frame, Progress
from faultstream.experiments.checkpoint import load, resume_point, state_path
from faultstream.experiments.schedule import earlier_runs
from faultstream.offline.inspect import summarize
from faultstream.offline.readers.search import registered_readers
from faultstream.runs import retention
from faultstream.runs.out_folder import LIVE_RUNS, claim_out
from faultstream.runs.own_files import LIVE_RUN
from faultstream.runs.recording import Recording
from faultstream.runs.stored_state import compressed
from faultstream.streams.state import pack
from tests.formats.samples import FORMATS
from tests.support import runs
from tests.support.long_watch import (
    BEFORE_PRUNING,
    MARGIN_S,
    NEW_FAULT,
    OLD_FAULT,
    RETAIN_S,
    STEPS,
    replayed,
    rows,
    watching,
)
from tests.support.power import Disk, restore
from tests.support.runs import START, only

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _short_margin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retention, "MARGIN_S", MARGIN_S)
        yield


@pytest.fixture(scope="module")
def watched(tmp_path_factory, _short_margin):
    """One watch that kept everything, and one that did not, which was stopped twice and can be resumed."""

    async def watch_both():
        async with watching(top / "whole", math.inf) as watch:
            await watch.reach(STEPS)
        async with watching(top / "aged", ends=False) as watch:
            await watch.reach(BEFORE_PRUNING)
        shutil.copytree(top / "aged", top / "young")
        async with watching(top / "aged", ends=False) as watch:
            await watch.reach(STEPS)

    top = tmp_path_factory.mktemp("watched")
    asyncio.run(watch_both())
    return top


@pytest.fixture
def out(watched, tmp_path):
    return shutil.copytree(watched / "aged", tmp_path / "out")


def steps_in(folder):
    return [round(frame.time - START) for frame in only(Frame, Recording(folder / "recording").events())]


def assert_keeps_what_it_should(out, whole):
    for name in "alerts.jsonl", "verdict.json", "recording/marks.jsonl":
        assert (out / name).read_text() == (whole / name).read_text()
    [incident] = out.glob("incidents/[0-9]*")
    [closed, _] = [json.loads(line)["closed"] - START for line in (out / "alerts.jsonl").open()]
    for folder, first, last in (
        (incident, OLD_FAULT[0] - MARGIN_S, closed + MARGIN_S),
        (out, STEPS - RETAIN_S, STEPS - 1),
    ):
        assert rows(folder).items() <= rows(whole).items()
        for steps in list(rows(folder)), steps_in(folder):
            assert steps == list(range(steps[0], steps[-1] + 1))
            assert first - 4 * MARGIN_S <= steps[0] <= first
            assert last <= steps[-1] <= last + 2 * MARGIN_S


def test_telemetry_and_scores_age_out_but_not_around_an_incident(watched):
    assert_keeps_what_it_should(watched / "aged", watched / "whole")
    assert steps_in(watched / "whole") == list(rows(watched / "whole")) == list(range(STEPS))
    assert not (watched / "whole/incidents").exists()
    assert len(list(watched.glob("aged/recording/events-*"))) <= (RETAIN_S + 40) / MARGIN_S


async def test_what_stays_replays_to_the_same_scores_and_alerts(watched, tmp_path):
    (incident, recent), notes = await replayed(watched / "aged", tmp_path)
    alerts = (watched / "whole/alerts.jsonl").read_text().splitlines(keepends=True)
    for result, alert, target in zip((incident, recent), alerts, ("carts", "db"), strict=True):
        assert len(result.times) > 3 * MARGIN_S
        assert rows(tmp_path / result.name).items() <= rows(watched / "whole").items()
        assert (tmp_path / result.name / "alerts.jsonl").read_text() == alert
        assert [(fault.target, fault.detected) for fault in result.verdict.faults] == [(target, True)]
    assert sum("has aged out" in note for note in notes) == 2
    assert "has aged out" in summarize(watched / "aged/recording", registered_readers()).notes[0]


async def test_a_fault_that_nobody_marked_can_be_added_to_what_stays(out, watched, tmp_path):
    (out / "faults.csv").write_text(f"start,end,target,kind\n{START + 300},{START + 305},api,cpu\n")
    [result], _ = await replayed(out / "recording", tmp_path / "again")
    assert [(fault.target, fault.detected) for fault in result.verdict.faults] == [
        ("api", False),
        ("db", True),
    ]
    assert rows(tmp_path / "again" / result.name).items() <= rows(watched / "whole").items()


async def test_a_replay_with_other_settings_says_that_it_learns_anew(watched, tmp_path, caplog):
    [result], _ = await replayed(watched / "aged/recording", tmp_path, detectors=("robust_z",))
    assert "learn a new baseline" in caplog.text
    first_scored = next(step for step, row in rows(tmp_path / result.name).items() if not row.endswith(","))
    assert first_scored == steps_in(watched / "aged")[0] + 59


def test_a_recording_with_a_hole_and_no_state_after_it_is_refused(out):
    for state in out.glob("recording/state-*"):
        state.unlink()
    with pytest.raises(InputError, match="is missing, and no stored state follows it"):
        steps_in(out)


def test_an_aged_run_opens_with_its_thresholds_and_a_warning(watched, caplog):
    run = open_run(watched / "aged")
    assert "has aged out" in caplog.text
    assert (len(run.alerts), len(run.faults)) == (2, 2)
    assert len(run.telemetry) == len(steps_in(watched / "aged"))
    assert run.thresholds.notna().all(axis=None)


async def test_resuming_and_ending_read_nothing_that_has_aged(out, watched):
    shutil.rmtree(out / "incidents")
    assert not any(str(START + OLD_FAULT[0] + 1) in each for each in load(state_path(out)).bookmark.seen)
    async with watching(out) as watch:
        assert not only(Frame, watch.seen)
    result = watch.live.result
    assert result.started.start == result.aged_out_before == START + steps_in(out)[0] - 1
    assert (
        [each.target for each in result.verdict.faults] == ["db"] == [each.culprit for each in result.alerts]
    )
    assert list(result.times - START) == steps_in(out)
    assert result.plot_series['latency{service="db"}'].values.max() > 90
    assert (out / "verdict.json").read_text() == (watched / "whole/verdict.json").read_text()


async def test_without_its_checkpoint_it_goes_on_from_a_stored_state(out, watched, caplog):
    content = state_path(out).read_bytes()
    state_path(out).write_bytes(content[:-200] + bytes([content[-200] ^ 1]) + content[-199:])
    max(out.glob("recording/state-*")).write_bytes(b"damaged")
    async with watching(out) as watch:
        assert 0 < len(only(Frame, watch.seen)) <= 3 * MARGIN_S
    assert "so it is scored again from" in caplog.text
    assert_keeps_what_it_should(out, watched / "whole")


async def test_a_removed_result_file_does_not_cost_the_baseline(out, caplog):
    (out / "scores.csv").unlink()
    async with watching(out) as watch:
        watch.live.publish(runs.frame(STEPS, [10.0] * 6))
    assert "its result files have lost lines" in caplog.text
    assert [(step, row.endswith(",")) for step, row in rows(out).items()] == [(STEPS, False)]


async def test_a_checkpoint_of_a_newer_format_is_refused_and_nothing_is_changed(out):
    state_path(out).write_bytes(compressed(pack({"version": 9})))
    with pytest.raises(InputError, match="has format version 9"):
        await resume_point(out, None)


async def test_results_and_reports_are_current_while_it_runs(watched, tmp_path):
    out = shutil.copytree(watched / "young", tmp_path / "out")
    async with watching(out) as watch:
        await watch.reach(NEW_FAULT[1] + 22)
        await watch.live.refresh_reports()
        verdict = json.loads((out / "verdict.json").read_text())
        [summary] = json.loads((out / "summary.json").read_text())["recordings"]
        assert (verdict["outcome"], verdict["as_of"]) == ("pass", START + NEW_FAULT[1] + 22)
        assert [fault["target"] for fault in verdict["faults"]] == ["carts", "db"]
        assert (summary["windows"], summary["detectors"]["default"]["detected"]) == (len(steps_in(out)), 1)
        assert summary["aged_out_before"] == START + steps_in(out)[0] - 1
        assert "aged out" in (out / "report.html").read_text()
    assert "as_of" not in json.loads((out / "verdict.json").read_text())


async def test_nothing_ages_out_before_it_is_uploaded_and_a_users_files_never_do(watched, tmp_path):
    out = shutil.copytree(watched / "young", tmp_path / "out")
    mine = [out / "recording/events-000012 copy.jsonl.zst", out / "recording/state-mine.msgpack.zst"]
    for file in mine:
        file.write_text("mine")
    async with watching(out) as watch:
        watch.live.upkeep.may_delete = lambda segment: False
        await watch.reach(STEPS - 30)
        assert steps_in(out)[0] == steps_in(watched / "young")[0]
        watch.live.upkeep.may_delete = lambda segment: True
        await watch.reach(STEPS)
    assert_keeps_what_it_should(out, watched / "whole")
    assert all(file.exists() for file in mine)


def test_a_new_run_moves_the_incidents_away_with_the_rest(out):
    (out / "incidents/notes.txt").write_text("mine")
    with claim_out(out, *LIVE_RUNS) as claim:
        claim.set_aside(earlier_runs(claim))
    [earlier] = out.glob("earlier/*")
    assert [path.name for path in out.glob("*/*") if path != earlier] == ["notes.txt"]
    assert steps_in(next(earlier.glob("incidents/*")))


async def test_what_version_1_stored_never_ages_out(tmp_path, caplog):
    sample = FORMATS / "v1/watch"
    out = shutil.copytree(sample, tmp_path / "out")
    old = list(Recording(sample / "recording").events())
    last = only(Frame, old)[-1]
    async with watching(out, retain_s=10) as watch:
        rescored = (out / "scores.csv").read_text()
        for step in range(1, 200):
            time = last.time + step / 2
            watch.live.publish(Progress(run=last.run, source=last.source, time=time))
            if step % 5 == 0:
                await watch.live.save_checkpoint()
            if step < 60 and step % 20 == 0:
                await watch.live.refresh_reports()
    assert not caplog.text
    assert Recording(out / "recording").first_segment > 10
    for segment in sample.glob("recording/events-*"):
        assert (out / "recording" / segment.name).read_bytes() == segment.read_bytes()
    assert (out / "scores.csv").read_text().startswith(rescored)
    assert rescored.count("\n") >= (sample / "scores.csv").read_text().count("\n")
    assert list(Recording(min(out.glob("incidents/*/recording"))).events())[: len(old)] == old


def test_an_incident_that_never_ends_is_kept_only_at_its_start_and_its_end():
    book = retention.Retention(1, [], retain_s=10**6)
    end = 3 * retention.LONGEST_INCIDENT_S

    def kept():
        spans = (
            retention.Span(retention.Cut(1, t), retention.Cut(2, t + 1)) for t in (0, end / 4, end / 2, end)
        )
        return list(map(book.is_near_incident, spans))

    book.note(Alert(run="run", id="a", detector="default", opened=0))
    assert kept() == [True, True, False, False]
    book.note(Alert(run="run", id="b", detector="default", opened=0, closed=end))
    assert kept() == [True, True, False, True]


@pytest.mark.parametrize("every", [13, pytest.param(1, marks=pytest.mark.soak)])
async def test_a_crash_at_any_moment_of_pruning_loses_nothing(watched, tmp_path, monkeypatch, every):
    """It covers the checkpoint at which an incident ages out, with power cuts and with kills."""
    top = tmp_path / "disk"
    top.mkdir()
    with monkeypatch.context() as patch, contextlib.closing(Disk(top, patch)) as disk:
        async with watching(top / "out", ends=False) as watch:
            await watch.reach(BEFORE_PRUNING)
            for step in range(BEFORE_PRUNING + 5, STEPS, 5):
                disk.leftovers = []
                await watch.reach(step)
                if (top / "out/incidents").exists():
                    break
            leftovers, disk.leftovers = disk.leftovers, None
    assert len(leftovers) > 20
    wanted = {*range(OLD_FAULT[0] - MARGIN_S, OLD_FAULT[1] + MARGIN_S), *range(step - RETAIN_S, step - 4)}
    for number, files in enumerate(leftovers):
        restore(files, tmp_path / str(number))
        out = tmp_path / f"{number}/out"
        for read in steps_in, rows:
            assert wanted <= {
                step for folder in (out, *out.glob("incidents/[0-9]*")) for step in read(folder)
            }
        if number % every:
            continue
        with claim_out(out, *LIVE_RUNS) as claim:
            claim.require(LIVE_RUN)
        async with watching(out) as watch:
            assert len(only(Frame, watch.seen)) <= 5, "it goes on from one of its last two checkpoints"
            await watch.reach(STEPS)
        assert_keeps_what_it_should(out, watched / "whole")
