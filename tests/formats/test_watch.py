"""A watch that a release left, killed in the middle of an incident. An `aged-watch` has been pruned."""

import csv
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import ANY

import pytest

from faultstream.experiments.checkpoint import load, state_path
from faultstream.runs.own_files import is_ours
from tests.formats.samples import name_of, samples
from tests.support.command import faultstream
from tests.support.long_watch import STEPS, replayed, rows, watching


class Carts(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"# TYPE queue_length gauge\nqueue_length 100\n")


@pytest.fixture
def carts():
    with ThreadingHTTPServer(("127.0.0.1", 0), Carts) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/metrics"
        server.shutdown()


def alerts(folder):
    found = map(json.loads, (folder / "alerts.jsonl").read_text().splitlines())
    return [(alert["opened"], alert["closed"], alert["suspects"]) for alert in found]


def scores(folder):
    with (folder / "scores.csv").open() as file:
        return {time: float(score) for time, score in list(csv.reader(file))[1:] if score}


@pytest.mark.parametrize("sample", samples("watch"), ids=name_of)
def test_it_resumes_from_its_checkpoint_and_keeps_its_alert(sample, carts, tmp_path):
    out = shutil.copytree(sample, tmp_path / "watch")
    # Its duration is already over, so it ends once it has caught up, whatever today's date is.
    flags = ("--step=500ms", "--baseline=10s", "--duration=1s", "--resume")
    done = faultstream("watch", f"--scrape=carts={carts}", "--out", out, *flags, timeout=60)

    assert "warning" not in done.stderr, "a checkpoint that does not fit is passed over with one"
    [(opened, *_)] = alerts(sample)
    assert alerts(out) == [(opened, None, ["carts"])]
    # The windows after the checkpoint are scored again, by today's detector.
    saved = load(state_path(sample)).bookmark.scored_until["default"]
    kept = {time: score for time, score in scores(sample).items() if float(time) <= saved}
    assert kept
    assert {time: scores(out).get(time) for time in kept} == pytest.approx(kept)
    assert scores(out).keys() >= scores(sample).keys()
    assert not (out / "checkpoint").exists()


@pytest.mark.parametrize("sample", samples("aged-watch"), ids=name_of)
async def test_an_aged_one_replays_from_its_states_and_resumes(sample, tmp_path, caplog):
    assert [path for path in sample.rglob("*") if path.is_file() and not is_ours(path)] == []
    results, _ = await replayed(sample, tmp_path / "again")
    for result, folder in zip(results, [*sorted(sample.glob("incidents/*")), sample], strict=True):
        assert list(rows(tmp_path / "again" / result.name)) == list(rows(folder))[1:]
        assert scores(tmp_path / "again" / result.name).items() <= scores(folder).items()

    out = shutil.copytree(sample, tmp_path / "watch")
    async with watching(out) as watch:
        await watch.reach(STEPS)
    assert not caplog.text
    closed, (opened, still_open, _) = alerts(sample)
    assert still_open is None
    assert alerts(out) == [closed, (opened, pytest.approx(opened + 10, abs=5), ["db", ANY, ANY])]
    assert [fault["target"] for fault in json.loads((out / "verdict.json").read_text())["faults"]] == [
        "carts",
        "db",
    ]
    assert (
        (out / "recording/marks.jsonl").read_text().startswith((sample / "recording/marks.jsonl").read_text())
    )
