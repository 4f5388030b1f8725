"""An agent's log, written by the real engine on a made-up clock."""

import contextlib
import random

from faultstream.agent.calls import http_call
from faultstream.agent.config import parse_config
from faultstream.agent.edits import wrong_confidences
from faultstream.agent.engine import FaultEngine
from faultstream.agent.log import write_log
from faultstream.agent.rules.tools import ConfidenceParams, CorruptedConfidence
from tests.support.runs import START

CALLS_PER_S = 50


@contextlib.contextmanager
def logged_engine(path, *rules):
    engine = FaultEngine(parse_config({"faults": list(rules)}, "faults.json"))
    with write_log(path, engine):
        yield engine


def call(engine, at_s, service="model", latency_s=0.05, status=200, status_if_hit=200):
    """Return whether a fault hit it."""
    exchange = engine.begin(http_call(service, "POST", "/ask"), START + at_s)
    engine.hit(exchange)
    exchange.status = status_if_hit if exchange.injection else status
    engine.finish(exchange, latency_s)
    return exchange.injection is not None


def write_ramp(path, percents, seed=0):
    """A reader, then a calibrated model: 120 s healthy, 20 s a step, then 20 s healthy."""
    draws, at_s = random.Random(seed), 0.0
    with logged_engine(path) as engine:
        for percent, duration_s in ((0, 120), *((percent, 20) for percent in percents), (0, 20)):
            if percent:
                engine.add(CorruptedConfidence(id=f"percent {percent}", rate=percent / 100))
            for _ in range(duration_s * CALLS_PER_S):
                at_s += 1 / CALLS_PER_S
                said = true = round(draws.uniform(0.5, 1), 4)
                if call(engine, at_s, latency_s=draws.uniform(0.04, 0.06)):
                    said, _ = wrong_confidences(true, ConfidenceParams(fields=("result",)), "seed")
                read = round(draws.uniform(0.5, 1), 4)
                stages = [{"name": "reader", "confidence": read}, {"name": "model", "confidence": said}]
                engine.report({"stages": stages, "correct": draws.random() < true}, START + at_s)
            if percent:
                engine.remove(f"percent {percent}")
    return path
