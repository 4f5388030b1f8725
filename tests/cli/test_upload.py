import time

import click
import pytest
from msgspec import structs

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.cli.options import upload_option
from faultstream.errors import InputError
from faultstream.producers.agent import tool_calls
from faultstream.runs import upload
from faultstream.runs.recording import Recorder
from faultstream.runs.upload import Destination
from tests.support import runs
from tests.support.command import FAULTSTREAM, faultstream, refusal
from tests.support.s3 import on_disk, s3_bucket, uploaded
from tests.support.services import running, until, wait_for


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    with s3_bucket(monkeypatch, tmp_path) as bucket:
        yield bucket


def test_a_replay_uploads_its_results_and_nothing_else(bucket, tmp_path, monkeypatch):
    out = tmp_path / "out"
    out.mkdir()
    (out / "id_rsa").write_text("not ours")
    monkeypatch.setenv("FAULTSTREAM_UPLOAD", f"s3://{bucket.name}/nightly/")
    done = faultstream("replay", runs.write_folder(tmp_path / "shop"), "--out", out)
    (out / "id_rsa").unlink()
    (out / "shop/input.json").unlink()  # It names local paths, which mean nothing elsewhere.
    assert uploaded(bucket, "nightly") == on_disk(out)
    folder = done.stdout.splitlines()[-1].removeprefix(f"Uploaded: s3://{bucket.name}/")
    assert bucket.Object(f"{folder}report.html").content_type == "text/html"


def test_an_agents_log_goes_with_its_run(bucket, tmp_path):
    with upload.uploading(Destination(f"s3://{bucket.name}/agents"), tmp_path, "shop", ()):
        Recorder(tmp_path / "recording", runs.started(sources=(tool_calls.SOURCE,))).close()
        with write_log(tmp_path / "faults.jsonl", FaultEngine(parse_config({"faults": []}, "rules"))):
            pass
    assert uploaded(bucket, "agents") == on_disk(tmp_path)


def test_a_bucket_that_cannot_be_written_stops_a_run_before_it_starts(bucket, tmp_path):
    (tmp_path / "e.yaml").write_text("{target: sandbox, phases: {baseline: 20s}}")
    line = refusal("run", tmp_path / "e.yaml", "--out", tmp_path / "out", "--upload", "s3://no-such-bucket/x")
    assert "s3://no-such-bucket/x: cannot be written" in line
    assert "NoSuchBucket" in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "address", ["bucket/prefix", "s3://", "s3:///x", "s3://key:s3cret@bucket", "gs://abc"]
)
def test_other_addresses_are_refused_without_being_repeated(address):
    with pytest.raises(
        InputError, match=r"^--upload: is not an S3 address; write it like s3://bucket/prefix$"
    ):
        Destination(address)


async def test_a_watch_sends_finished_segments_and_catches_up_after_a_failure(
    bucket, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(upload, "SEGMENTS_EVERY_S", 0.05)
    out, started = tmp_path / "out", structs.replace(runs.started(), start=time.time() - 60)
    bucket.delete()
    async with upload.uploading_live(Destination(f"s3://{bucket.name}/watch"), out, started) as sending:
        recorder = Recorder(out / "recording", started, segment_bytes=1)
        for event in runs.events()[:3]:
            recorder.write(event)
        await until(lambda: "is sent later" in caplog.text, "the warning")
        first = out / "recording/events-000001.jsonl.zst"
        assert not sending.has_sent(first), "so it does not age out"
        bucket.create()
        await until(lambda: "recording/events-000002.jsonl.zst" in uploaded(bucket, "watch"), "a segment")
        assert set(on_disk(out)) - set(uploaded(bucket, "watch")) == {"recording/events-000003.jsonl.zst"}
        recorder.close()
        assert sending.has_sent(first)
        whole = on_disk(out)
        first.unlink()
    assert uploaded(bucket, "watch") == whole
    assert caplog.text.count("is sent later") == 1


def test_a_failed_upload_is_no_success_and_leaves_the_files(bucket, shop, tmp_path):
    out, log = tmp_path / "out", tmp_path / "watch.log"
    command = [*FAULTSTREAM, "watch", "--scrape", f"shop={shop.address}", "--step", "100ms", "--out", out]
    with running([*command, "--upload", f"s3://{bucket.name}"], log) as watch:
        wait_for(lambda: (out / "scores.csv").read_text().count("\n") > 2, "a window")
        bucket.objects.delete()
        bucket.delete()
        watch.terminate()
        assert watch.wait(60) == 2
    assert "the upload is not whole" in log.read_text()
    assert (out / "report.html").exists()


@pytest.mark.parametrize(("verdicts", "exits"), [(0, 2), (1, 1), (3, 3)])
def test_a_failed_upload_hides_no_verdict(bucket, tmp_path, verdicts, exits):
    @click.command()
    @upload_option
    def command(destination):
        with upload.uploading(destination, tmp_path, "shop", ()):
            Recorder(tmp_path / "recording", runs.started()).close()
            bucket.objects.delete()
            bucket.delete()
        return verdicts

    assert command.main(["--upload", f"s3://{bucket.name}"], standalone_mode=False) == exits


def test_a_users_file_is_not_uploaded_for_having_one_of_our_names(bucket, tmp_path):
    (tmp_path / "verdict.json").write_text("{}")
    with upload.uploading(Destination(f"s3://{bucket.name}"), tmp_path, "shop", ()):
        pass
    assert not list(bucket.objects.all())
