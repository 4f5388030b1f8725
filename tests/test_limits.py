"""What no reader's own tests cover of docs/reference/limits.md, at its real size where that is quick."""

import json
import time
import zipfile
from contextlib import ExitStack

import pytest
import zstandard
from aiohttp import web

from faultstream import documents
from faultstream.cli.kafka import worker
from faultstream.cli.options import host_and_port
from faultstream.cli.sandbox import sandbox
from faultstream.codec import DecodeError, decode, encode
from faultstream.errors import InputError
from faultstream.events import Frame
from faultstream.offline.inspect import summarize
from faultstream.offline.readers import call_graph
from faultstream.offline.study.archive import places
from faultstream.offline.study.archive.as_recordings import all_readers
from faultstream.producers.base import MAX_NAME
from faultstream.producers.prometheus import api, producer
from faultstream.producers.prometheus.queries import Query, load_queries
from faultstream.producers.scrape.exposition import PageError, parse_page
from tests.producers.servers import replying, serving
from tests.support.services import ROOT

NESTED = '{"data":' + "[" * 100_000
LONG = "x" * MAX_NAME
TABLE = "time,x\n1,1\n2,1\n"


def matrix(*labels):
    return [{"metric": {"pod": label}, "values": [[1, "1"], [2, "1"]]} for label in labels]


def doubling(form):
    return "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.format(n)}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (documents.MAX_BYTES + 1), "over the limit of 4 MiB"),
        (doubling("[*a{0}, *a{0}]"), "limit of 1,000,000 values"),
        (doubling("{{<<: [*a{0}, *a{0}]}}"), "limit of 1,000,000 values"),
        ("[" * 102 + "]" * 102, "limit of 100 levels"),
        ("- " * 5000, "limit of 100 levels"),
    ],
    ids=["size", "aliases", "merges", "nesting", "nesting past Python's stack"],
)
def test_yaml(tmp_path, text, message):
    (tmp_path / "queries.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"queries\.yaml: .*{message}"):
        load_queries(tmp_path / "queries.yaml")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("export.csv", f"{TABLE}3,{LONG}1\n", "line 4: a cell is over the limit of 131,072 characters"),
        (
            "export.csv",
            TABLE.replace("x", f"{LONG}x"),
            "line 1: a name or a cell is over the limit of 131,072",
        ),
        ("export.csv", "a title\n" * 200 + TABLE, "at most 100 title lines"),
        ("answer.json", NESTED, "is nested too deeply"),
        ("answer.json", json.dumps(matrix(LONG)), "over the limit of 131,072 characters"),
    ],
    ids=["cell", "header", "titles", "nesting", "name"],
)
def test_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        summarize(tmp_path / name, all_readers())


def test_a_recordings_line(tmp_path):
    (tmp_path / "manifest.json").write_bytes((ROOT / "tests/formats/v1/recording/manifest.json").read_bytes())
    (tmp_path / "events-000001.jsonl.zst").write_bytes(zstandard.compress(b" " * 17 * 2**20))
    with pytest.raises(InputError, match="has a line of more than 16,777,216 bytes"):
        summarize(tmp_path, all_readers())


def test_a_manifests_nesting(tmp_path):
    (tmp_path / "manifest.json").write_text(NESTED)
    with pytest.raises(InputError, match=tmp_path.name):
        summarize(tmp_path, all_readers())


def test_a_zip_in_a_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "_MAX_INNER_ZIP_BYTES", 100)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as outer:
        outer.writestr("inner.zip", b"PK\x03\x04" * 100)
    with ExitStack() as opened:
        [broken] = places.list_place(str(tmp_path / "outer.zip"), opened)
    assert "too large to read inside another zip" in repr(broken)


def test_a_records_nesting():
    with pytest.raises(DecodeError, match="recursion"):
        decode(NESTED.encode())


def test_the_longest_name_fits_in_a_brokers_message():
    [frame] = Frame.split("run", "source", 0, ["\x01" * MAX_NAME], [1.0])  # Six bytes each in JSON.
    assert len(encode(frame)) < 1_000_000


def test_a_scraped_line():
    with pytest.raises(PageError, match="over the limit of 131,072 characters"):
        parse_page(f'queue{{pod="{LONG}"}} 1\n'.encode(), "text/plain")


async def test_jaegers_answer(monkeypatch):
    monkeypatch.setattr(call_graph, "_MAX_BYTES", 2**20)
    async with serving(replying(" " * 2**21)) as url:
        with pytest.raises(InputError, match="larger than 1 MiB"):
            await call_graph.fetch_dependencies(url, [])


@pytest.mark.parametrize(
    ("pods", "message"),
    [
        ("abcd", 'query "cpu": it has 4 series, over the limit of 3'),
        ("ab", "the queries have 4 series, over the limit of 3"),
        ([LONG], "over the limit of 131,072 characters"),
        ([["not text"]], "the labels of one of its series cannot be read"),
    ],
    ids=["one query", "all queries", "name", "labels"],
)
async def test_a_servers_series(monkeypatch, pods, message):
    for module in (producer, api):
        monkeypatch.setattr(module, "MAX_SERIES", 3)

    async def answer(request):
        if start := request.query.get("start"):
            result = [series | {"values": [[float(start), "1"]]} for series in matrix(*pods)]
        else:
            result = [time.time(), "0"]
        return web.json_response({"status": "success", "data": {"result": result}})

    async with serving(answer) as url:
        with pytest.raises(InputError, match=message):
            await producer.PrometheusProducer(url, [Query("cpu", "a"), Query("memory", "b")]).check()


def test_servers_listen_on_loopback_unless_told_otherwise():
    hosts = [host_and_port(written)[0] for written in ("9464", ":9464", "[::]:9464")]
    assert hosts == ["127.0.0.1", "127.0.0.1", "::"]
    assert worker.make_context("worker", [], resilient_parsing=True).params["listen"] == ("127.0.0.1", 9464)
    assert sandbox.make_context("sandbox", []).params["host"] == "127.0.0.1"
