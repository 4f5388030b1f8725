import json

import pytest

from faultstream.agent.config import load_config
from faultstream.errors import InputError
from tests.support.command import refusal
from tests.support.services import ROOT

UPSTREAMS = {"billing": "http://127.0.0.1:8001"}
GOOD = {"type": "hang", "at_call": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "faults.json"


def complaint(path, document):
    path.write_text(json.dumps(document))
    with pytest.raises(InputError) as caught:
        load_config(path)
    return str(caught.value).removeprefix(f"{path}: ")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"type": "hung"}, '.type: "hung" is unknown; choose from timeout, '),
        ({"type": None}, ".type: is missing"),
        ({"persistance": "permanent"}, ': unknown key "persistance"; did you mean "persistence"?'),
        ({"params": {"delay_s": 1}}, '.params: unknown key "delay_s"'),
        ({"at_call": None}, ": needs exactly one trigger of rate, at_call and position, and has none"),
        ({"rate": 0}, ": needs exactly one trigger of rate, at_call and position, and has rate and at_call"),
        ({"at_call": None, "position": "late"}, ".position: needs `expected_calls`"),
        ({"persistence": "permanent", "duration": 2}, ".duration: a permanent fault has none"),
        ({"duration": "30s"}, ".duration: counts calls, not time"),
        ({"scope": "global"}, ".scope: 'global' is unknown; choose from resource, route, service"),
        ({"service": "stock"}, '.service: "stock" is not an upstream; choose from billing'),
        ({"type": "stale_data", "methods": ["POST"]}, ".methods: stale_data hits only reads"),
        ({"type": "partial_write", "methods": ["get"]}, ".methods: partial_write hits only writes"),
        ({"methods": ["GET, POST"]}, '.methods[0]: "GET, POST" is not an HTTP method'),
        ({"type": "partial_write", "params": {"fields": ["rows"]}}, ".params.fields: names a batch"),
        ({"id": "hang-0"}, '.id: an earlier rule is named "hang-0" too'),
        ({"at_call": 0}, ".at_call: "),
        ({"at_call": 1.5}, ".at_call: needs a whole number"),
        ({"at_call": True}, ".at_call: needs a whole number, not true or false"),
        ({"at_call": None, "rate": True}, ".rate: needs a number, not true or false"),
        ({"at_call": None, "rate": float("nan")}, ".rate: "),
        ({"at_call": None, "rate": 25}, ".rate: "),
        ({"type": "slow", "params": {"delay_s": -1}}, ".params.delay_s: "),
        ({"type": "slow", "params": {"delay_s": float("inf")}}, ".params.delay_s: "),
    ],
)
def test_a_bad_rule_is_refused_with_its_path(path, change, expected):
    message = complaint(path, {"upstreams": UPSTREAMS, "faults": [GOOD, GOOD | change]})
    assert message.startswith(f"faults[1]{expected}")


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"fault": []}, 'unknown key "fault"; did you mean "faults"?'),
        ({"faults": GOOD}, "faults: needs a list"),
        ({"faults": ["hang"]}, "faults[0]: needs a mapping"),
        ({"seed": True}, "seed: needs a whole number"),
        ({"upstreams": {"api": "127.0.0.1:8001"}}, "upstreams.api: needs a URL"),
        ({"upstreams": {"api": "file:///tmp"}}, "upstreams.api: needs a URL"),
        ({"upstreams": {"a/b": "http://127.0.0.1"}}, "upstreams: a name holds letters"),
        ({"upstream": "http://me:secret@127.0.0.1/?a=1"}, "upstream: a base URL takes no ?query"),
        ({"upstream": "http://127.0.0.1", "upstreams": UPSTREAMS}, "upstream: cannot stand beside"),
    ],
)
def test_bad_settings_are_refused_with_their_path(path, document, expected):
    message = complaint(path, document)
    assert message.startswith(expected)
    assert "secret" not in message


@pytest.mark.parametrize("command", [("proxy", "--port", "0"), ("mcp", "true")])
def test_the_commands_refuse_a_bad_file_in_one_line_and_write_no_log(path, command):
    path.write_text(json.dumps({"upstreams": UPSTREAMS, "faults": [GOOD | {"duration": -1}]}))
    assert "faults.json: faults[0].duration: " in refusal("agent", *command, cwd=path.parent)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_versions_file_opens_however_it_is_saved(path, encoding):
    path.write_text((ROOT / "tests/formats/v1/faults.json").read_text(), encoding, newline="\r\n")
    config = load_config(path)
    assert len({rule.type for rule in config.faults}) == 14
    assert (config.seed, config.faults[0].id, config.faults[1].id) == (7, "flaky", "partial_write-1")
    assert (config.faults[2].position, config.expected_calls) == ("late", 20)
