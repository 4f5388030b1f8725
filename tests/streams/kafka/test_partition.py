"""No record, output or state of one run harms another. These tests need no broker."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
from msgspec import structs
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from faultstream.codec import Encoder, encode
from faultstream.events import CheckpointPart, Metric, Source, Stopped, Verdict
from faultstream.streams import engine
from faultstream.streams.exporter.server import Exporter
from faultstream.streams.kafka import checkpoints, headers
from faultstream.streams.kafka.partition import Partition
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.state import pack
from tests.support import runs
from tests.support.runs import by_kind, only, outputs_of

SHORT = {"steps": 20, "fault": None}


class Bench:
    """A partition, with a list for each topic that it writes."""

    def __init__(self, state=None, group=None):
        self.written, self.exporter, self._encoder = defaultdict(list), Exporter(), Encoder()
        self.state = state or checkpoints.PartitionCheckpoint()
        self.partition = Partition(self.state, group, self, self.exporter)

    def put(self, topic, event, key=None):
        encode(event)
        self.written[topic].append(event)

    def barrier(self):
        pass

    def take(self, *events, headers=()):
        for event in events:
            self.take_record(self._encoder.encode(event), event.run.encode(), headers)

    def take_record(self, value, key=b"run", headers=()):
        place = {"topic": "in", "partition": 0, "offset": self.state.offsets.get("in", 0)}
        self.partition.take(SimpleNamespace(**place, key=key, value=value, headers=headers))

    def verdict(self, run):
        [verdict] = [each for each in only(Verdict, self.written["verdicts"]) if each.run == run]
        return verdict

    def dropped(self, reason):
        counter = "faultstream_unrouted_records_total"
        return self.exporter.registry.get_sample_value(counter, {"reason": reason})

    def assert_scores_a_run(self, run="good"):
        self.take(runs.started(run), *runs.events(run, **SHORT))
        outputs = [each for topic in self.written.values() for each in topic if each.run == run]
        assert by_kind(outputs) == by_kind(outputs_of(runs.started(run), runs.events(run, **SHORT)))


@pytest.fixture
def bench():
    return Bench()


def noise(size):
    return random.Random(0).randbytes(size // 2).hex()


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (lambda: b"{not json", "malformed"),
        (lambda: None, "truncated"),
        (lambda: b'{"type":"frame","v":99}', "upgrade faultstream"),
        (lambda: encode(runs.frame(0, [1.0] * 6)).replace(b"[1.0,", b"["), "6 series but 5 values"),
        (lambda: encode(runs.frame(1e20, [1.0] * 6)), "is not a date"),
        (lambda: encode(runs.started("x" * 257)), "run id is longer than 256"),
        (lambda: encode(Verdict(run="run", id="v", outcome="pass")), "a Verdict is not an input"),
        (lambda: b" " * (2**24 + 1), "larger than 16 MiB"),
    ],
)
def test_a_bad_record_is_set_aside(bench, record, reason):
    bench.take_record(record())
    [letter] = bench.written["dead-letter"]
    assert (letter.payload, bench.dropped("undecodable")) == ((record() or b"")[:64_000], 1)
    assert reason in letter.reason
    bench.assert_scores_a_run()


def test_a_flood_of_bad_records_is_counted_but_not_logged(bench, caplog):
    for _ in range(500):
        bench.take_record(b"?")
    assert len(bench.written["dead-letter"]) == 500
    assert 20 <= len(caplog.records) <= 40


def test_a_run_that_cannot_start_gets_a_verdict(bench, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "start", lambda _: 1 / 0)
        bench.take(runs.started())
    assert "cannot be started: ZeroDivisionError" in bench.verdict("run").reasons[0]
    bench.assert_scores_a_run()


def test_a_run_that_breaks_even_its_verdict_ends_alone(bench, monkeypatch):
    bench.take(runs.started())
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "push", lambda *_: 1 / 0)
        patch.setattr(Pipeline, "abandon", lambda *_: 1 / 0)
        bench.take(*runs.events(**SHORT))
    assert bench.verdict("run").reasons == ("scoring failed: division by zero",)
    assert not bench.state.runs.pipelines
    bench.assert_scores_a_run()


@pytest.mark.parametrize(("text", "fits"), [(noise, False), (lambda size: "x" * size, True)])
def test_an_output_that_a_broker_would_refuse_ends_its_run(bench, text, fits):
    bench.take(structs.replace(runs.started(), setup={"load": text(3_000_000)}), *runs.events(**SHORT))
    verdict = bench.verdict("run")
    assert ("load" in verdict.setup, "too large for a Kafka message" in verdict.reasons[0]) == (
        fits,
        not fits,
    )
    bench.assert_scores_a_run()


def test_frames_whose_names_were_lost_are_counted_and_their_run_cannot_pass(bench):
    first, *rest = runs.events(**SHORT)
    bench.take(runs.started())
    bench._encoder.encode(first)
    bench.take(*rest)
    assert (bench.dropped("unknown_names"), bench.written["dead-letter"]) == (19, [])
    assert "named their series was lost" in bench.verdict("run").reasons[0]


def test_floods_of_runs_and_of_their_events_are_bounded_and_spare_a_working_run(bench, monkeypatch):
    monkeypatch.setattr(engine, "MAX_RUNS", 5)
    monkeypatch.setattr(engine, "MAX_EARLY_BYTES", 100_000)
    stream = runs.events(**SHORT)
    bench.take(runs.started(), *stream[:9])
    for number in range(30):
        bench.take(runs.started(f"silent-{number}"))
        bench.take(runs.frame(0, [1.0] * 6, run=f"unknown-{number}"))
        bench.take(Stopped(run="unknown", source="s", time=0, outcome="fail", reason="x" * 30_000))
    bench.partition.tidy()
    assert list(bench.state.runs.pipelines) == ["run", *(f"silent-{number}" for number in range(26, 30))]
    assert "limit of 5 runs" in bench.verdict("silent-0").reasons[0]
    assert len(pack(bench.state.runs.early)) < 100_000
    assert len(bench.state.decoder.layouts) <= 5
    bench.take(*stream[9:])
    assert bench.verdict("run") == runs.verdict_of(outputs_of(runs.started(), stream))

    monkeypatch.setattr(engine, "MAX_RUNS", 1)
    busy = Bench()
    busy.take(runs.started(), *stream[:9], runs.started("one too many"))
    assert list(busy.state.runs.pipelines) == ["run"]
    assert busy.verdict("one too many").outcome == "inconclusive"


def test_a_run_whose_frames_come_from_ever_new_sources_is_given_up(bench, monkeypatch):
    monkeypatch.setattr("faultstream.streams.kafka.partition.MAX_NAMES_A_RUN", 1000)
    bench.take(runs.started(), *(runs.frame(0, [1.0] * 6, source=str(number)) for number in range(10)))
    bench.partition.tidy()
    bench.take(*bench.written["runs"])
    assert bench.verdict("run").reasons == ("its frames name more than 1,000 series",)
    assert not bench.state.decoder.layouts


def test_no_run_spoils_the_metrics_page(bench):
    declarations = {
        "plain": Metric("cpu", exported_as="cpu", labels=("service",)),
        "other labels": Metric("cpu", exported_as="cpu", labels=("source", "source")),
        "our name": Metric("cpu", exported_as="lag_records"),
        "broken": Metric("cpu"),
    }
    for run, metric in declarations.items():
        sources = (Source("metrics", "metrics", (metric,)),)
        bench.take(runs.started(run, sources), runs.frame(0, [1.0] * 6, run=run))
    bench.state.runs.pipelines["broken"].latest = None
    page = generate_latest(bench.exporter.registry).decode()
    families = list(text_string_to_metric_families(page))
    assert len({family.name for family in families}) == len(families)
    [cpu] = [family for family in families if family.name == "faultstream_cpu"]
    assert [sample.labels for sample in cpu.samples] == [
        *({"run": "plain", "service": service} for service in runs.SERVICES),
        {"run": "other labels", "source": "metrics"},
    ]
    assert page.count("faultstream_run_info{") == 3


def test_a_run_that_cannot_be_unpacked_ends_and_the_others_go_on(bench):
    stream = runs.events(**SHORT)
    bench.take(runs.started(), runs.started("damaged"), *stream[:9])
    bench.state.runs.pipelines["damaged"].scored = "many"
    successor = Bench(checkpoints._unpack_what_can_be(pack(bench.state)))
    successor._encoder = bench._encoder
    successor.take(*stream[9:])
    assert "its checkpoint cannot be read" in successor.verdict("damaged").reasons[0]
    assert successor.verdict("run") == runs.verdict_of(outputs_of(runs.started(), stream))


def test_a_handed_state_that_is_bad_ends_its_run(bench):
    part = CheckpointPart(run="run", serial=0, part=0, parts=2, digest="d", data=b"not zstd")
    bench.take(part)
    assert not bench.partition.can_be_saved
    bench.take(structs.replace(part, part=1))
    assert bench.partition.can_be_saved
    assert "the state that its command sent cannot be used" in bench.verdict("run").reasons[0]


@pytest.mark.parametrize(
    ("starts", "offset"),
    [(b'[["frames",0,7],["frames",1,9]]', 7), (b'[["frames",0,1e30]]', None), (b"\xff", None), (None, None)],
)
def test_a_replay_is_read_from_where_its_start_says_unless_another_is_unfinished(starts, offset):
    bench, marks = Bench(group=headers.REPLAYS), headers.for_group(headers.REPLAYS)
    bench.take(runs.started("first"), headers=[*marks, ("faultstream-starts", starts)])
    bench.take(runs.started("second"), headers=[*marks, ("faultstream-starts", b'[["frames",0,99]]')])
    bench.take(runs.started("live"))
    assert (list(bench.state.runs.pipelines), bench.state.offsets.get("frames")) == (
        ["first", "second"],
        offset,
    )


async def test_a_reader_waits_once_too_much_is_queued_behind_a_fit(bench, monkeypatch):
    monkeypatch.setattr(engine, "MAX_VALUES_BEHIND_FIT", 50)
    stream = runs.events()
    bench.take(runs.started(detectors=("ewma",)), *stream[:130])
    await bench.partition.engine.wait_for_capacity()
    assert len(bench.written["scores"]) == 40
    bench.take(*stream[130:180])
    await bench.partition.engine.wait_for_capacity()
    assert len(bench.written["scores"]) == 60
