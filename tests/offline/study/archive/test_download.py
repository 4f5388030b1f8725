import asyncio
import hashlib
import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from faultstream.errors import InputError
from faultstream.offline.study.archive.download import CONCEPT, download_archive
from tests.offline.study.findings import copy_part
from tests.support.command import faultstream

DATA = random.Random(0).randbytes(10_000)


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == server.latest_at:
            self.answer(302, b"", {"Location": "/api/records/7"})
        elif self.path.endswith("/api/records/7"):
            self.answer(200, json.dumps({"id": 7, "files": server.files}).encode())
        elif self.path.endswith("/content"):
            self.send_file(server.mishaps.pop(0) if server.mishaps else None)
        else:
            self.answer(404, b"")

    def send_file(self, mishap):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if mishap == "busy":
            return self.answer(429, b"", {"Retry-After": "0"})
        if mishap == "silent":
            return time.sleep(0.3)
        if mishap == "no ranges":
            start = 0
        data = self.server.data
        body = (data[::-1] if mishap == "garbled" else data)[start:]
        headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        return self.answer(206 if start else 200, body, headers, 1000 if mishap == "cut" else None)

    def answer(self, status, body, headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


def publish(server, data):
    file = {
        "size": len(data),
        "checksum": f"md5:{hashlib.md5(data).hexdigest()}",
        "links": {"self": f"{server.api}/records/7/files/a.zip/content"},
    }
    server.data, server.files = data, [file | {"key": "a.zip"}, file | {"key": "README.md"}]


@pytest.fixture
def zenodo(monkeypatch, tmp_path):
    monkeypatch.setattr("faultstream.offline.study.archive.download._FIRST_WAIT_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Zenodo) as server:
        api = f"http://127.0.0.1:{server.server_port}/api"
        server.api = api
        publish(server, DATA)
        server.latest_at, server.mishaps, server.starts, server.shown = f"/api/records/{CONCEPT}", [], [], []
        server.fetch = lambda: asyncio.run(
            download_archive(tmp_path, api, lambda *step: server.shown.append(step))
        )
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize(
    ("mishaps", "starts"),
    [
        ([], [0]),
        (["busy"], [0, 0]),
        (["garbled"], [0, 0]),
        (["cut", "no ranges"], [0, 1000]),
        (["cut"] * 8, list(range(0, 9000, 1000))),
    ],
)
def test_the_zips_arrive_whole(zenodo, tmp_path, mishaps, starts):
    zenodo.mishaps += mishaps
    assert zenodo.fetch() == list(tmp_path.iterdir()) == [tmp_path / "a.zip"]
    assert (tmp_path / "a.zip").read_bytes() == DATA
    assert zenodo.starts == starts
    assert zenodo.shown[-1] == ("a.zip", len(DATA), len(DATA))


def test_a_later_call_goes_on_and_leaves_a_whole_file_alone(zenodo):
    zenodo.mishaps += ["cut"] + ["busy"] * 5
    with pytest.raises(InputError, match=r"429.*run the command again"):
        zenodo.fetch()
    zenodo.starts.clear()
    assert zenodo.fetch() == zenodo.fetch()
    assert zenodo.starts == [1000]


def test_a_server_that_falls_silent_is_given_up(zenodo, monkeypatch):
    monkeypatch.setattr("faultstream.offline.study.archive.download._SILENCE_S", 0.1)
    monkeypatch.setattr("faultstream.offline.study.archive.download._ATTEMPTS", 1)
    zenodo.mishaps.append("silent")
    with pytest.raises(InputError, match=r"sent nothing for 0\.1 s"):
        zenodo.fetch()


def test_the_proxy_of_the_environment_is_used(zenodo, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{zenodo.server_port}")
    monkeypatch.setenv("no_proxy", "")
    zenodo.latest_at = f"{zenodo.api}/records/{CONCEPT}"  # Only a proxy is asked for a whole URL.
    assert zenodo.fetch()[0].read_bytes() == DATA


def test_an_older_version_is_replaced_only_by_a_sound_file(zenodo, tmp_path):
    (tmp_path / "a.zip").write_bytes(bytes(len(DATA)))
    zenodo.mishaps += ["garbled"] * 5
    with pytest.raises(InputError, match="checksum"):
        zenodo.fetch()
    assert (tmp_path / "a.zip").read_bytes() == bytes(len(DATA))
    assert zenodo.fetch()[0].read_bytes() == DATA


def test_a_concept_that_does_not_redirect_is_asked_for_its_latest_version(zenodo):
    zenodo.latest_at += "/versions/latest"
    assert zenodo.fetch()[0].read_bytes() == DATA


def test_a_key_cannot_leave_the_folder(zenodo, tmp_path):
    zenodo.files[0]["key"] = "../up/a.zip"
    assert zenodo.fetch() == [tmp_path / "_up_a.zip"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"links": {"self": "a.zip"}}, "not a Zenodo record"),
        ({"checksum": None}, "not a Zenodo record"),
        ({"key": "a.tar"}, "lists no zip"),
    ],
)
def test_a_record_that_cannot_be_used_is_refused(zenodo, change, cause):
    zenodo.files[0] |= change
    with pytest.raises(InputError, match=cause):
        zenodo.fetch()


def test_the_command_analyses_what_it_downloads(zenodo, shared, tmp_path):
    part = copy_part(
        shared / "study/stand-in/ml.zip", r"/random/campaign-1/injection-\d+.json", tmp_path / "part"
    )
    publish(zenodo, part.read_bytes())
    zenodo.mishaps.append("cut")
    faultstream("study", "--download", "--zenodo-api", zenodo.api, "--components", 3, "--out", tmp_path)
    assert zenodo.starts == [0, 1000]
    assert (tmp_path / "archive/a.zip").read_bytes() == zenodo.data
    ours, theirs = (
        json.loads((folder / "component3-scoring.json").read_text())["per_campaign"][0]
        for folder in (tmp_path / "published", shared / "study/stand-in/expected")
    )
    assert ours == theirs


def test_a_record_that_is_not_there_is_named(zenodo):
    zenodo.latest_at = None
    with pytest.raises(InputError, match=f"{zenodo.api}/records/{CONCEPT}.*404"):
        zenodo.fetch()
