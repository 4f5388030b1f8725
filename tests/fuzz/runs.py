"""A short run that uses every kind of input record and most of their fields, as JSON documents."""

import json
import random

from msgspec import structs

from faultstream.codec import Encoder, encode
from faultstream.events import (
    ALERT_RULES,
    INJECTOR,
    Check,
    Deploy,
    Expectations,
    FaultEvent,
    Firing,
    Frame,
    Gap,
    Metric,
    Phase,
    Progress,
    Rebaseline,
    RuleReading,
    RunStarted,
    SeriesRole,
    Settings,
    Source,
    Stopped,
)
from tests.fuzz.damage import damaged
from tests.support.runs import SERIES, START, frame, table

STEPS = 24
_DECLARED = Metric("cpu", "CPU.", "cpu_share", ("service",), 2.0, False, "resource", "up", 0.1, "cpu:rate")
_SOURCES = Source("metrics", "metrics", (_DECLARED,)), Source("control", "runs"), INJECTOR, ALERT_RULES
_SETTINGS = Settings(
    baseline_until=START + 12,
    window_s=1,
    calls=(("api", "carts"),),
    roles=(SeriesRole(series="latency", role="symptom", bad="up", min_change=1),),
    checks=(Check(name="fast", series="latency", side="below", bound=20, relative=True),),
    expect=Expectations(noticed_within_s=5, blamed=True, recovered_within_s=9, paged_within_s=5),
)
_LABELS = {"labels": {"repetition": "1"}, "setup": {"load": "none"}}
STARTED = RunStarted(
    run="run", name="shop", start=START, step_s=1, sources=_SOURCES, settings=_SETTINGS, **_LABELS
)


def _marks(step):
    control = {"run": "run", "source": "control", "time": START + step}
    fault = {**control, "source": INJECTOR.name, "fault": "f", "target": "carts", "kind": "cpu"}
    fired = Firing(rule="Slow", labels={"service": "carts"}, time=START + step, for_s=1)
    return {
        0: [Phase(**control, name="baseline", planned_s=14)],
        3: [Gap(run="run", source=ALERT_RULES.name, start=START, end=START + step)],
        14: [Phase(**control, name="fault", planned_s=3), FaultEvent(**fault, state="active", duration_s=3)],
        16: [RuleReading(**control | {"source": ALERT_RULES.name}, after=START + 3, fired=(fired,))],
        17: [Phase(**control, name="recovery", planned_s=6), FaultEvent(**fault, state="cleared")],
        20: [Deploy(**control, service="db")],
        22: [Rebaseline(**control, until=START + 40), Stopped(**control, outcome="fail", reason="aborted")],
    }.get(step, [])


def events():
    yield STARTED
    for step, values in enumerate(table(STEPS, fault=(14, 17)).tolist()):
        yield from _marks(step)
        marks = {"at_least": SERIES[:1], "pending": SERIES[:1], "waiting_since": START + step - 1}
        marks |= {"infinite": {SERIES[5]: 1}, "ranges_s": {"cpu": 2}, "optional": ("errors",)}
        yield structs.replace(frame(step, values), **marks if step in (5, 15) else {})
        yield from (Progress(run="run", source=name, time=START + step) for name in ("control", "injector"))
    yield from (Progress(run="run", source=each.name, time=START + STEPS, done=True) for each in _SOURCES)


def documents():
    """The records, with every second frame packed."""
    encoder = Encoder()
    return [
        json.loads(encode(event) if isinstance(event, Frame) and event.time % 2 else encoder.encode(event))
        for event in events()
    ]


def damaged_documents(seed):
    """The same, with one record damaged. The first has most of the fields, so it is chosen most often."""
    chance, records = random.Random(seed), documents()
    kind = chance.choice(["run"] * 6 + sorted({record["type"] for record in records}))
    at = chance.choice([number for number, record in enumerate(records) if record["type"] == kind])
    records[at], change = damaged(records[at], seed)
    return records, f"seed {seed}: record {at}, a {kind}: {change}"


def changed_documents(kind, path, value):
    """The same, with one value replaced in the first record of a kind."""
    records = documents()
    holder = next(record for record in records if record["type"] == kind)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return records


FINDINGS = {
    "a time that is no date": ("frame", ["time"], 1e20),
    "a time in the year 8307": ("frame", ["time"], 2e11),
    "more parts than a checkpoint holds": ("frame", ["parts"], 10**30),
    "a larger seed than a checkpoint holds": ("run", ["settings", "seed"], 10**30),
    "a long name": ("packed", ["series", 0], "x" * 130_000),
    "a long query": ("run", ["sources", 0, "metrics", 0, "derived_from"], "x" * 130_000),
    "a line break in an error": ("run", ["sources", 0, "metrics", 0, "exported_as"], "a\nb"),
    "a window too short to count": ("run", ["settings", "window_s"], 5e-324),
    "a hop too short to count": ("run", ["settings", "hop_s"], 5e-324),
}
"""Arguments for `changed_documents` that once crashed, stalled or garbled a worker or a replay."""
