import asyncio
import base64
import gzip
import json
import time

import pytest
from aiohttp import web

from faultstream.errors import InputError
from faultstream.offline.readers.call_graph import load_call_graph, looks_like_dependencies
from tests.producers.servers import replying, serving
from tests.support.services import free_port

CALLS = (("carts", "db"), ("web", "carts"))
LINKS = [{"parent": caller, "child": callee, "callCount": 7} for caller, callee in reversed(CALLS)]


def answer(data=LINKS, errors=None):
    return json.dumps({"data": data, "total": 0, "limit": 0, "offset": 0, "errors": errors})


def jaeger(requests, base=""):
    """Like Jaeger, it serves its web page at every path that it does not know."""

    async def handler(request):
        requests.append(request)
        if request.path != f"{base}/api/dependencies":
            return web.Response(text="<!doctype html>", content_type="text/html")
        return web.Response(text=answer(), content_type="application/json")

    return handler


async def ask(url):
    return await asyncio.to_thread(load_call_graph, url, [])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("graph.txt", b"Callee;Caller\r\ncarts;web\r\ndb;carts\r\n"),
        ("dependencies.json", answer().encode()),
        ("dependencies", answer().encode("utf-16")),
        ("dependencies.json.gz", gzip.compress(answer().encode(), mtime=0)),
        ("bare.json", json.dumps(LINKS * 2, indent=2).encode()),
        ("v3.json", json.dumps({"dependencies": LINKS}).encode()),
        ("graph@12:30", answer().encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_of_file_gives_the_same_graph(tmp_path, monkeypatch, name, data):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(data)
    assert load_call_graph(name, []) == CALLS


def test_calls_from_a_service_to_itself_are_passed_over_with_a_note(tmp_path):
    (tmp_path / "d.json").write_text(answer([*LINKS, {"parent": "db", "child": "db"}]))
    notes = []
    assert load_call_graph(str(tmp_path / "d.json"), notes) == CALLS
    assert notes == ["passed over 1 call from a service to itself"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("d.json", "", "is empty"),
        ("d.json", '{"data": [\n{"parent" "web"}]}', "line 2, column 11: is not JSON"),
        ("d.json", '{"data": {"result": []}}', "is not Jaeger's dependencies"),
        ("d.json", '{"web": ["db"]}', "is not Jaeger's dependencies"),
        ("d.json", answer(["web"]), "data[0]: is not a link"),
        ("d.json", answer([*LINKS, {"parent": "web"}]), 'data[2]: the key "child" is missing'),
        ("d.json", answer([{"parent": " ", "child": "db"}]), "data[0].parent: is not the name"),
        ("d.json", '[{"parent": "web", "child": 7}]', "[0].child: is not the name"),
        ("d.json", answer(None, [{"code": 500, "msg": "no\nstore"}]), r'with an error: "no\nstore"'),
        ("d.json", answer([]), "holds no calls"),
        ("d.json", answer(None), "holds no calls"),
        ("c.csv", "caller,callee\n", "holds no calls"),
        ("c.csv", "caller,callee\nweb,\n", 'line 2, column "callee": is empty'),
        ("c.csv", "web,db\n", "columns caller, callee"),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as refused:
        load_call_graph(str(tmp_path / name), [])
    assert str(refused.value).startswith(f"{tmp_path / name}: ")
    assert cause in str(refused.value)


def test_metrics_with_parent_and_child_labels_are_not_dependencies():
    series = {"metric": {"parent": "web", "child": "db"}, "values": [[1, "1"]]}
    assert not looks_like_dependencies(json.dumps({"data": {"resultType": "matrix", "result": [series]}}))
    assert looks_like_dependencies(answer())
    assert looks_like_dependencies(answer([]))


@pytest.mark.parametrize(
    ("base", "path"), [("", ""), ("", "/"), ("", "/api/dependencies"), ("/jaeger", "/jaeger/")]
)
async def test_jaeger_is_asked_for_the_last_day_in_milliseconds(base, path):
    requests = []
    async with serving(jaeger(requests, base)) as url:
        assert await ask(url + path) == CALLS
    [request] = requests
    assert request.query["lookback"] == "86400000"
    assert int(request.query["endTs"]) / 1000 == pytest.approx(time.time(), abs=60)


async def test_a_url_may_bring_its_own_period_and_password_and_lack_a_scheme():
    requests = []
    async with serving(jaeger(requests)) as url:
        assert await ask(url.replace("http://", "ada:hunter2@") + "?endTs=1700000000000") == CALLS
    [request] = requests
    assert sorted(request.query.items()) == [("endTs", "1700000000000"), ("lookback", "86400000")]
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"ada:hunter2").decode()


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (replying("<!doctype html>"), "/api/dependencies: answered with something other than JSON"),
        (replying("404 page not found", status=404), "/api/dependencies: answered HTTP 404"),
        (replying('{"message": "no route"}', status=502), "/api/dependencies: answered HTTP 502"),
        (replying(answer(None, [{"code": 500, "msg": "no store"}]), status=500), 'an error: "no store"'),
        (replying(status=401), "the credentials were refused"),
        (replying(answer([])), "Jaeger knows of no calls"),
    ],
)
async def test_a_bad_answer_gets_its_cause_and_shows_no_password(handler, cause):
    async with serving(handler) as url:
        with pytest.raises(InputError) as refused:
            await ask(url.replace("://", "://ada:hunter2@"))
    assert cause in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_an_unreachable_jaeger_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"http://{address}/api/dependencies: cannot be reached"):
        load_call_graph(address, [])
