"""A `watch` that is stopped or killed, loses its Prometheus, runs out of disk or stalls."""

import asyncio
import contextlib
import csv
import json
import resource
import signal
import subprocess
import time

import pytest

from faultstream.errors import InputError
from faultstream.events import Alert, Frame, Gap, Progress, Score
from faultstream.experiments import checkpoint, live
from faultstream.experiments.session import Session
from faultstream.producers.base import TickGrid
from faultstream.producers.prometheus.producer import PrometheusProducer
from faultstream.producers.prometheus.queries import load_queries
from faultstream.runs.recording import Recording
from faultstream.runs.results import ResultWriter
from faultstream.streams.kafka.broker import TOPICS, Broker
from tests.support import runs
from tests.support.command import FAULTSTREAM, faultstream, fresh_prefix, refusal, result_files
from tests.support.kafka_admin import make_again
from tests.support.relay import Relay
from tests.support.runs import only, outputs_of
from tests.support.services import free_port, health_becomes, prometheus_server, running, until, wait_for
from tests.support.workers import records, standing_worker

# A function of time alone, so that a second reading gives what an undisturbed watch would have seen.
QUERIES = """
cpu: >-
  label_replace(vector(10 + 90 * (time() > bool {harmed}) * (time() % 8 < bool 4)) + sin(vector(7 * time())),
  "service", "carts", "", "")
"""
OUTAGE = QUERIES.replace(" * (time() % 8 < bool 4)", "").replace("cpu", "latency")  # CPU would settle.


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with prometheus_server(tmp_path_factory.mktemp("prometheus"), []) as url:
        yield url


@pytest.fixture
def out(tmp_path):
    return tmp_path / "live"


@pytest.fixture
def watch(prometheus, tmp_path, out):
    """The arguments of a watch that has its baseline, and alerts that come and go, from the start."""
    (tmp_path / "queries.yaml").write_text(QUERIES.format(harmed=time.time() - 20))
    return [
        *("watch", "--prometheus", prometheus, "--queries", tmp_path / "queries.yaml", "--out", out),
        *("--step", "500ms", "--since", "80s", "--baseline", "30s"),
    ]


def rows(out):
    with (out / "scores.csv").open() as file:
        return [row for row in list(csv.reader(file))[1:] if len(row) == 2]


async def scores_pass(moment, out):
    await until(lambda: any(float(end) > moment for end, _ in rows(out)), f"a later score in {out}")


async def stop(process):
    process.terminate()
    assert await asyncio.to_thread(process.wait, 120) == 0


async def assert_undisturbed(out, prometheus, *, has_aged=False):
    """Compare the results with those of one unbroken reading, and return that reading's outputs."""
    started, end, stream = Recording(out / "recording").started, float(rows(out)[-1][0]), []
    producer = PrometheusProducer(prometheus, load_queries(out.parent / "queries.yaml"))
    async with contextlib.aclosing(producer.events(started.run, TickGrid(started.start, 0.5))) as frames:
        while not stream or stream[-1].time < end:
            stream.append(await anext(frames))
    stream += [Progress(run=started.run, source=s.name, time=end, done=True) for s in started.sources]
    results, outputs = ResultWriter(out.parent / "undisturbed", started), outputs_of(started, stream)
    for output in outputs:
        results.add(output)
    results.close()
    assert only(Alert, outputs)
    expected = result_files(out.parent / "undisturbed")
    if has_aged:
        header, *lines = expected["scores.csv"].splitlines(keepends=True)
        assert len(rows(out)) < len(lines)
        expected["scores.csv"] = b"".join([header, *lines[-len(rows(out)) :]])
    assert result_files(out) == expected
    return outputs


def scored_by(scorer, watch, stack, request, *worker_flags):
    """Return the watch's command line, and its broker if it has one."""
    command = [*FAULTSTREAM, *watch]
    if scorer == "embedded":
        return command, None
    broker = Broker(address=request.getfixturevalue("kafka"), prefix=fresh_prefix(), partitions=2)
    command += ["--kafka", broker.address, "--topic-prefix", broker.prefix, "--partitions", 2]
    if scorer == "standing workers":
        folder, flags = request.getfixturevalue("tmp_path"), ("--checkpoint-every", "1s", *worker_flags)
        stack.enter_context(standing_worker(broker, folder, *flags, wait=False))
        command += ["--standing-workers"]
    return command, broker


async def checkpoint_passes(moment, out):
    def has_passed():
        saved = checkpoint.load(out / "checkpoint/state.msgpack")
        return saved and min(saved.bookmark.scored_until.values(), default=0) > moment

    await until(has_passed, f"a later checkpoint in {out}")


@pytest.mark.parametrize(
    ("scorer", "damaged"),
    [
        ("embedded", False),
        ("own worker", False),
        ("standing workers", True),
        pytest.param("standing workers", False, marks=pytest.mark.soak),
        pytest.param("embedded", True, marks=pytest.mark.soak),
        pytest.param("own worker", True, marks=pytest.mark.soak),
    ],
)
async def test_a_killed_watch_goes_on(watch, prometheus, out, tmp_path, request, scorer, damaged):
    with contextlib.ExitStack() as stack:
        command, broker = scored_by(scorer, watch, stack, request)
        command += ["--resume", "--checkpoint-every", "1500ms"]
        with running(command, tmp_path / "killed.log"):
            await checkpoint_passes(time.time(), out)
            await scores_pass(float(rows(out)[-1][0]), out)
        started = Recording(out / "recording").started
        if damaged:  # As by a power cut, which cost records that the broker already holds.
            [segment] = (out / "recording").glob("events-*")
            segment.write_bytes(segment.read_bytes()[:-1000])
            (out / "checkpoint/state.msgpack").write_bytes(b"")
        elif scorer == "embedded":
            assert_replays_up_to_the_cut(out)
        with running(command, tmp_path / "resumed.log") as resumed:
            await scores_pass(time.time(), out)
            await stop(resumed)

    assert ("is scored again" in (tmp_path / "resumed.log").read_text()) == damaged
    assert Recording(out / "recording").started == started
    expected = await assert_undisturbed(out, prometheus)
    if scorer == "embedded":
        faultstream("replay", out, "--out", tmp_path / "whole")
        assert result_files(tmp_path / "whole/live") == result_files(out)
    else:
        assert set(await records(broker, "scores")) == set(only(Score, expected))


@pytest.mark.soak
@pytest.mark.parametrize("scorer", ["own worker", "standing workers"])
async def test_a_watch_whose_topics_are_made_again_stops_and_goes_on_whole(
    watch, prometheus, out, tmp_path, request, scorer
):
    with contextlib.ExitStack() as stack:
        command, broker = scored_by(scorer, watch, stack, request)
        command += ["--resume", "--checkpoint-every", "1500ms"]
        with running(command, tmp_path / "first.log") as first:
            await checkpoint_passes(time.time(), out)
            await make_again(broker, *TOPICS)
            assert await asyncio.to_thread(first.wait, 120) == 2
        with running(command, tmp_path / "resumed.log") as resumed:
            await scores_pass(time.time(), out)
            await stop(resumed)
    assert "deleted and made again" in (tmp_path / "first.log").read_text()
    await assert_undisturbed(out, prometheus)


def alerts(out):
    lines = (out / "alerts.jsonl").read_text().split("\n")[:-1]
    return [(alert["opened"], alert["closed"]) for alert in map(json.loads, lines)]


@pytest.mark.parametrize(
    ("scorer", "number"),
    [
        ("embedded", signal.SIGTERM),
        pytest.param("embedded", signal.SIGINT, marks=pytest.mark.soak),
        pytest.param("own worker", signal.SIGINT, marks=pytest.mark.soak),
        pytest.param("standing workers", signal.SIGTERM, marks=pytest.mark.soak),
    ],
)
async def test_a_watch_stopped_in_an_outage_keeps_its_alert(
    watch, prometheus, out, tmp_path, request, scorer, number
):
    (tmp_path / "queries.yaml").write_text(OUTAGE.format(harmed=time.time() - 20))
    with contextlib.ExitStack() as stack:
        command, broker = scored_by(scorer, watch, stack, request)
        with running(command, tmp_path / "stopped.log") as stopped:
            await scores_pass(time.time(), out)
            stopped.send_signal(number)
            assert await asyncio.to_thread(stopped.wait, 120) == 0
        started, [still_open] = Recording(out / "recording").started, alerts(out)
        await assert_undisturbed(out, prometheus)

        with running([*command, "--resume"], tmp_path / "resumed.log") as resumed:
            await scores_pass(time.time(), out)
            await stop(resumed)

    assert "warning" not in (tmp_path / "resumed.log").read_text()
    assert Recording(out / "recording").started == started
    assert alerts(out) == [still_open] == [(still_open[0], None)]
    expected = await assert_undisturbed(out, prometheus)
    if broker:
        assert await records(broker, "scores") == only(Score, expected)
        assert await records(broker, "verdicts") == []


async def test_a_watch_resumes_though_its_target_is_the_one_that_is_down(shop, out, tmp_path):
    command = [*FAULTSTREAM, "watch", f"--scrape=shop={shop.address}", "--step=200ms", "--baseline=3s"]
    command += ["--out", out, "--resume"]
    with running(command, tmp_path / "stopped.log") as stopped:
        await until(lambda: any(score for _, score in rows(out)), "a score")
        shop.kill()
        before = await until(lambda: alerts(out), "the alert")
        await stop(stopped)
    with running(command, tmp_path / "resumed.log") as resumed:
        moment = time.time()
        await until(lambda: sum(float(end) > moment for end, score in rows(out) if score) > 5, "scores", 30)
        await stop(resumed)
    assert alerts(out) == before == [(before[0][0], None)]


@pytest.mark.parametrize("has_aged", [True, pytest.param(False, marks=pytest.mark.soak)])
async def test_a_run_that_the_workers_gave_up_keeps_its_baseline(
    watch, prometheus, out, tmp_path, request, has_aged
):
    (tmp_path / "queries.yaml").write_text(OUTAGE.format(harmed=time.time() - 20))
    with contextlib.ExitStack() as stack:
        command, broker = scored_by("standing workers", watch, stack, request, "--abandon-after", "5s")
        flags = ["--retain", "2s", "--checkpoint-every", "500ms"] if has_aged else []
        with running([*command, *flags], tmp_path / "killed.log"):
            await scores_pass(time.time(), out)
            await until(
                lambda: bool(Recording(out / "recording").first_state) == has_aged, "its start to age"
            )
        started, before = Recording(out / "recording").started, alerts(out)
        await until(lambda: records(broker, "verdicts"), "the workers to give up")
        with running([*command, "--resume"], tmp_path / "resumed.log") as resumed:
            await scores_pass(time.time(), out)
            await stop(resumed)

    assert "goes on under a new id" in (tmp_path / "resumed.log").read_text()
    assert Recording(out / "recording").started.settings == started.settings
    assert alerts(out) == before
    assert checkpoint.load(out / "checkpoint/state.msgpack").retention.retain_s == (
        2 if has_aged else 7 * 86_400
    )
    await assert_undisturbed(out, prometheus, has_aged=has_aged)


async def test_a_stopped_watch_that_comes_back_with_another_step_starts_anew(watch, out, tmp_path):
    with running([*FAULTSTREAM, *watch], tmp_path / "watch.log") as process:
        await scores_pass(0, out)
        await stop(process)
    started = Recording(out / "recording").started
    assert "so a new one starts" in faultstream(*watch, "--resume", "--step=1s", "--duration=1s").stderr
    assert [Recording(path).started for path in out.glob("earlier/*/recording")] == [started]
    assert not (out / "checkpoint").exists()


async def test_only_a_run_that_was_cut_off_is_resumed_and_only_with_its_own_sources(watch, out, tmp_path):
    assert "--resume needs --out" in refusal(*watch[:5], "--resume")
    with running([*FAULTSTREAM, *watch], tmp_path / "watch.log"):
        await scores_pass(0, out)
        assert "another process is writing" in faultstream(*watch, "--resume", exits=2).stderr
    started = Recording(out / "recording").started
    assert "sources prometheus and a step of 500" in refusal(*watch, "--resume", "--step", "1s")

    resumed = faultstream(*watch, "--resume", "--duration", "1s", "--detector", "ewma")
    assert "keeps the scoring settings" in resumed.stderr
    assert Recording(out / "recording").started == started

    assert "its run has ended" in faultstream(*watch, "--resume", "--duration", "1s").stderr
    [earlier] = (out / "earlier").iterdir()
    assert Recording(earlier / "recording").started == started != Recording(out / "recording").started


@contextlib.asynccontextmanager
async def watching_through_a_relay(watch, prometheus, out, grace):
    async with Relay(int(prometheus.rpartition(":")[2])) as relay:
        command = [*FAULTSTREAM, *watch, "--prometheus", f"http://127.0.0.1:{relay.port}", "--grace", grace]
        with running(command, out.parent / "watch.log") as process:
            await scores_pass(time.time(), out)
            yield relay
            await scores_pass(time.time(), out)
            await stop(process)


async def test_an_outage_within_the_grace_period_leaves_no_trace(watch, prometheus, out, tmp_path):
    async with watching_through_a_relay(watch, prometheus, out, "5m") as relay:
        relay.cut()
        await until(lambda: "retrying" in (tmp_path / "watch.log").read_text(), "the outage to be noticed")
        await until(lambda: time.time() - float(rows(out)[-1][0]) > 4, "several steps to be missed")
        relay.mend()
    await assert_undisturbed(out, prometheus)


async def test_a_longer_outage_is_no_data_and_scoring_goes_on_after_it(watch, prometheus, out):
    async with watching_through_a_relay(watch, prometheus, out, "2s") as relay:
        relay.cut()
        await until(lambda: not rows(out)[-1][1], "a window without data")
        relay.mend()
        await until(lambda: rows(out)[-1][1], "a score")
    gaps = json.loads((out / "verdict.json").read_text())["gaps"]
    learned = Recording(out / "recording").started.settings.baseline_until
    empty = {float(end): not score for end, score in rows(out) if float(end) > learned}
    assert any(empty.values())
    assert empty == {end: any(gap["start"] < end <= gap["end"] for gap in gaps) for end in empty}


def assert_replays_up_to_the_cut(out):
    events = list(Recording(out / "recording").events())
    assert not only(Gap, events)
    faultstream("replay", out, "--out", out.parent / "replayed")
    replayed = rows(out.parent / "replayed/live")
    assert float(replayed[-1][0]) == only(Frame, events)[-1].time
    written = rows(out)[:-1]  # The last may be half a line.
    assert len(written) > 140
    assert replayed[: len(written)] == written


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_a_full_disk_ends_the_files_but_not_the_alerts(watch, out, tmp_path):
    """A limit on the size of files stands in for the disk. It does not apply to a pipe."""

    def read_until(text):
        for line in process.stderr:
            lines.append(line)
            if text in line:
                return
        pytest.fail("".join(lines))

    lines, now = [], time.time()
    with running(
        [*FAULTSTREAM, *watch], tmp_path / "watch.log", stderr=subprocess.PIPE, text=True
    ) as process:
        wait_for(lambda: any(float(end) > now for end, _ in rows(out)), "a live score")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        read_until(f"error: {out}: File too large; the result files end here and the run goes on")
        read_until("alert")
        process.terminate()
        read_until(f"error: {out}: the results are not whole: File too large; make room")
        with process.stderr:
            lines += process.stderr
        assert process.wait(60) == 2
    assert "the recording ends here" in "".join(lines)
    assert "Traceback" not in "".join(lines)
    assert_replays_up_to_the_cut(out)


async def test_a_recording_that_a_full_disk_cut_short_is_no_success(out):
    session, started = Session(None, None), runs.started(sources=(live.CONTROL, runs.SOURCES[0]))

    async def record():
        async with session.open(), session.live(started, out, grace_s=0) as run:
            (out / "recording/events-000001.jsonl.zst").touch()  # No segment can be begun, as on a full disk.
            run.publish(runs.frame(0, [1.0] * 6))

    with pytest.raises(InputError, match="the recording is not whole"):
        await record()
    assert (out / "report.html").exists()


@pytest.mark.slow
async def test_a_run_is_healthy_only_while_windows_close(out, monkeypatch):
    monkeypatch.setattr(live, "_WORKER_PATIENCE_S", 1)
    port = free_port()
    session, url = Session(None, ("127.0.0.1", port)), f"http://127.0.0.1:{port}/metrics"
    started = runs.started(sources=(live.CONTROL, runs.SOURCES[0]))
    async with session.open(), session.live(started, out, grace_s=0) as run:
        assert "no window has closed" in await health_becomes(503, url)
        run.publish(runs.frame(0, [1.0] * 6))
        await health_becomes(200, url)
