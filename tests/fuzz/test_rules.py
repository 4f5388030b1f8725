"""A damaged rule, for an agent's faults or for a series' role, is refused in one line or can be used."""

import contextlib
import json
import random

import msgspec

from faultstream.agent import Faults
from faultstream.agent.config import parse_config
from faultstream.agent.log import read_log
from faultstream.errors import InputError
from faultstream.streams.roles import roles_of
from tests.agent.cases import CASES, Shop
from tests.formats.samples import FORMATS
from tests.fuzz.damage import damaged
from tests.support.runs import events, outputs_of, started, verdict_of

ROLES = {'lat*{service="carts"}': {"role": "symptom", "bad": "up", "min_change": 2}, "cpu": "ignore"}


@contextlib.contextmanager
def used_or_refused(origin, change):
    print(change)
    try:
        yield
    except InputError as error:
        [line] = str(error).split("\n")
        assert line.startswith(f"{origin}: ")


def test_a_damaged_file_of_faults(seeds):
    sample = json.loads((FORMATS / "v1/faults.json").read_text())
    for seed in seeds(200):
        document, change = damaged(sample, seed)
        with used_or_refused("faults.json", change):
            config = parse_config(document, "faults.json").without_credentials()
            assert msgspec.json.decode(msgspec.json.encode(config), type=type(config)) == config


def test_a_damaged_fault_that_is_accepted_raises_only_what_it_injects(seeds, tmp_path):
    cases = [case for case in CASES.values() if case.type != "hang" and "delay_s" not in case.params]
    for seed in seeds(60):
        case, shop, log = random.Random(seed).choice(cases), Shop(), tmp_path / f"{seed}.jsonl"
        [rule] = parse_config({"faults": [case.rule("tool")]}, "config").faults
        document, change = damaged(json.loads(msgspec.json.encode(rule)), seed)
        with used_or_refused("config", change):
            with Faults({"faults": [document]}, log) as faults:
                tool = faults.tool(shop.get_item if case.read else shop.add_rows, name="tool", read=case.read)
                for _ in range(3):
                    with contextlib.suppress(OSError, RuntimeError):
                        tool(**case.arguments)
            assert len(read_log(log).calls) == 3


def test_a_damaged_role(seeds):
    for seed in seeds(15):
        document, change = damaged({"roles": ROLES}, seed)
        with used_or_refused("roles.yaml", change):
            start = started(roles=roles_of(document.get("roles"), "roles.yaml"))
            assert not verdict_of(outputs_of(start, events(steps=42, fault=None))).failed_detectors
