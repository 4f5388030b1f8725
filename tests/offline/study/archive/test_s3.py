import random
from pathlib import Path

import pytest

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from faultstream.offline.study.archive.as_recordings import all_readers
from faultstream.offline.study.archive.reader import open_archive
from faultstream.offline.study.archive.stored import Bucket

pytestmark = pytest.mark.slow

RUN = "data-v2/bench-a/litmus/p3/run-16.json"


@pytest.fixture
def put(monkeypatch, tmp_path):
    import boto3
    from moto import mock_aws

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        client = boto3.Session().client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="study")
        yield lambda key, body: client.put_object(Bucket="study", Key=key, Body=body)


def numbers(place):
    with open_archive([place]) as archive:
        return [run.identity.number for run in archive.runs()]


def test_a_zip_is_read_in_ranges(put, pack, run_file, monkeypatch):
    padding = random.Random(0).randbytes(4_000_000)
    put("a.zip", pack({RUN: run_file, "progress.log": padding}).read_bytes())
    sizes, read = [], Bucket.read

    def measured(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    monkeypatch.setattr(Bucket, "read", measured)
    assert numbers("s3://study/a.zip") == [16]
    assert 0 < sum(sizes) < len(padding) / 4


def test_a_prefix_holds_zips_and_unpacked_files(put, pack, run_file, sidecar):
    files = {RUN: run_file, RUN.replace(".json", ".timeseries.json.gz"): sidecar}
    put("in/a.zip", pack(files).read_bytes())
    put(f"in/{RUN.replace('16', '17')}", b'{"metadata": {}}')
    put(f"inside/{RUN.replace('16', '18')}", b'{"metadata": {}}')
    assert numbers("s3://study/in") == numbers("s3://study/in/") == [16, 17]
    assert numbers("s3://study") == [16, 17, 18]
    assert numbers(f"s3://study/in/{RUN.replace('16', '17')}") == [17]
    [found] = find_recordings([Path("s3://study/in")], all_readers())
    assert found.open().started.name == "bench-a-litmus-p3-run-16"


@pytest.mark.parametrize(
    ("place", "cause"), [("s3://absent/a", "NoSuchBucket"), ("s3://study/a", "holds nothing")]
)
def test_a_wrong_place_is_refused(put, place, cause):
    with pytest.raises(InputError, match=f"{place}: .*{cause}"):
        numbers(place)
