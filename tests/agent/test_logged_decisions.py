"""Decisions reported to the proxy's command and to the decorator, as a replay of their log sees them."""

import asyncio
import json
import signal
import subprocess

import aiohttp
import numpy as np
import pytest
from yarl import URL

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from faultstream.errors import InputError
from faultstream.events import Frame
from faultstream.offline.readers.agent_log import read_agent_log
from tests.support.command import FAULTSTREAM, refusal
from tests.support.runs import only
from tests.support.services import running

STAGES = {"triage": 0.5, "router": 0.75}
SERIES = {
    'stage_confidence{service="triage"}': 0.5,
    'stage_confidence{service="router"}': 0.75,
    "decision_accuracy": 1,
    "calibration_error": 0.25,
    "confidence_laundering": 0.25,
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "faults.jsonl"


def replayed(log):
    frames = only(Frame, read_agent_log(log, "run").events())
    pairs = (pair for frame in frames for pair in zip(frame.series, frame.values, strict=True))
    return {name: value for name, value in pairs if name in SERIES and value is not None}


async def test_the_proxy_takes_decisions_on_a_port_that_no_fault_reaches(upstream, tmp_path, log):
    config = {"upstream": upstream.url, "faults": [{"type": "rate_limit", "rate": 1}]}
    (tmp_path / "faults.json").write_text(json.dumps(config))
    decision = {"stages": [{"name": name, "confidence": n} for name, n in STAGES.items()], "correct": True}
    words = ("agent", "proxy", "--port", 0, "--decisions-port")
    command, output = [*FAULTSTREAM, *words, 0], tmp_path / "output"
    with running(command, output, cwd=tmp_path, stdout=subprocess.PIPE) as process, process.stdout:
        tools, decisions = [(await asyncio.to_thread(process.stdout.readline)).decode().strip() for _ in "ab"]
        async with aiohttp.ClientSession() as client:
            for url, body, status in ((tools, {}, 429), (decisions, decision, 204), (decisions, {}, 400)):
                async with client.post(url, json=body) as reply:
                    assert reply.status == status
        taken = await asyncio.to_thread(refusal, *words, URL(decisions).port, cwd=tmp_path)
        process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(process.wait, 60) == 0
    assert "decisions cannot be taken there: Address already in use" in taken
    assert replayed(log) == SERIES


@pytest.mark.parametrize(("number", "truth"), [(float, True), (np.float32, np.True_)])
def test_the_decorator_takes_decisions(log, number, truth):
    with Faults({}, log) as faults:
        faults.decision({name: number(value) for name, value in STAGES.items()}, correct=truth)
    assert replayed(log) == SERIES


def test_a_bad_decision_is_refused_and_a_late_one_is_not_logged(log):
    with Faults({}, log) as faults:
        faults.decision(correct=False)
        with pytest.raises(InputError, match=r"stages\[1\].confidence"):
            faults.decision({"triage": 0.5, "router": 85})
    faults.decision(correct=True)
    assert [decision.correct for decision in read_log(log).decisions] == [False]
