"""Properties of every parser: what is written comes back, and damage is read or refused in one line."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from faultstream.documents import parse_yaml
from faultstream.durations import parse_duration
from faultstream.errors import InputError
from faultstream.experiments.loading import load_plan
from faultstream.offline.readers.call_graph import read_call_graph
from faultstream.offline.readers.cells.times import read_times
from faultstream.offline.readers.dataset import Fault
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.prometheus import read_prometheus
from faultstream.offline.readers.side_files import read_faults, read_metadata
from faultstream.offline.readers.tables import read_table
from faultstream.producers.load.wrk.job import Attempt, LogReader
from faultstream.producers.prometheus.queries import load_queries
from tests.support.services import ROOT

MOMENTS = st.integers(10**9, 4 * 10**9)
SERVICES = st.from_regex(r'[a-zé][a-z ,;"|-]{0,8}[a-z]', fullmatch=True)
DELIMITERS = st.sampled_from(",;\t|")
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\N{NO-BREAK SPACE}"))
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)
GARBAGE = st.text(max_size=3) | st.sampled_from(
    [*"\"'{}[],:;-#&*!?\n\t\\", "null", "1e999", "-1", "0", "9" * 400, "!!bool ", "<<: ", ".inf", ".nan"]
)
SAMPLES = {
    "experiment.yaml": (load_plan, (ROOT / "faultstream/experiments/demo.yaml").read_text()),
    "queries.yaml": (load_queries, "cpu: rate(cpu[1m])\nerrors:\n  promql: errors\n  optional: true\n"),
    "faults.csv": (lambda path: read_faults(path, []), "start,end,target\n1700000000,2023-11-15,carts\n"),
    "calls.csv": (lambda path: read_call_graph(path, []), "caller,callee\nweb,db\n"),
    "jaeger.json": (lambda path: read_call_graph(path, []), '{"data": [{"parent": "web", "child": "db"}]}'),
    "recording.json": (lambda path: read_metadata(path, []), '{"step_s": 15, "baseline_until": 1700000600}'),
    "answer.json": (
        lambda path: read_prometheus(path, ReadOptions()),
        '[{"metric": {"a": "b"}, "values": [[10, "1"], [25, "2"], [40, "3"]]}]',
    ),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")

    def saved(name, text, encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return saved


def table(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_damage_is_read_or_refused_in_one_line_that_names_the_file(saved, name, data):
    read, text = SAMPLES[name]
    start = data.draw(st.integers(0, len(text)))
    path = saved(name, text[:start] + data.draw(GARBAGE) + text[start + data.draw(st.integers(0, 8)) :])
    try:
        read(path)
    except InputError as error:
        [line] = str(error).split("\n")
        assert line.startswith(f"{path}: ")


@pytest.mark.slow
@given(st.dictionaries(TEXT, DOCUMENTS), st.booleans())
def test_any_document_comes_back_from_yaml(document, flow):
    assert parse_yaml(yaml.safe_dump(document, default_flow_style=flow), "file") == document


@given(st.lists(TEXT))
def test_text_that_was_written_as_json_is_the_same_text_in_yaml(texts):
    assert parse_yaml(json.dumps(texts), "file") == texts


@given(st.tuples(*[st.integers(0, 999)] * 4), st.sampled_from(["", " "]))
def test_a_durations_terms_add_up(numbers, space):
    text = space.join(f"{n}{unit}" for n, unit in zip(numbers, ("h", "m", "s", "ms"), strict=True))
    hours, minutes, seconds, milliseconds = numbers
    expected = timedelta(hours=hours, minutes=minutes, seconds=seconds, milliseconds=milliseconds)
    assert parse_duration(text) == pytest.approx(expected.total_seconds())


@given(MOMENTS, st.integers(-48, 56))
def test_any_moment_is_the_same_in_every_form(moment, quarter_hours):
    utc = datetime.fromtimestamp(moment, UTC)
    local = utc.astimezone(timezone(timedelta(minutes=15 * quarter_hours)))
    cells = [
        *(str(moment * 1000**power) for power in range(4)),
        *(local.isoformat(), f"{utc:%d.%m.%Y %H:%M:%S}", f"{utc:%b %d, %Y %I:%M:%S %p}"),
    ]
    assert set(read_times(cells, ReadOptions(), [])) == {moment}


@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(["µs", "ms", "s"])), min_size=1))
def test_a_column_is_in_its_first_unit(saved, cells):
    rows = [["time", "x"], [0, "1 µs"], *([time, f"{n} {unit}"] for time, (n, unit) in enumerate(cells, 1))]
    values = read_table(saved("export.csv", table(rows, ",")), ReadOptions()).values[1:, 0]
    assert values.tolist() == [n * {"µs": 1, "ms": 10**3, "s": 10**6}[unit] for n, unit in cells]


@given(st.lists(st.integers(0, 1000), min_size=1), st.integers(0, 10**9))
def test_a_counter_becomes_its_rises_a_second(saved, rises, first):
    rows = [[10 * row, first + sum(rises[:row])] for row in range(len(rises) + 1)]
    dataset = read_table(saved("export.csv", table([["time", "hits_total"], *rows], ",")), ReadOptions())
    assert dataset.values[1:, 0].tolist() == [rise / 10 for rise in rises]


@given(st.sets(st.tuples(MOMENTS, SERVICES), max_size=5), st.permutations(range(4)), DELIMITERS, ENCODINGS)
def test_faults_come_back_from_any_dialect(saved, starts, order, delimiter, encoding):
    faults = sorted(Fault(start, start + 60, target, "cpu") for start, target in starts)
    rows = [("Start", "END", "target", "kind"), *((f.start, f.end, f.target, f.kind) for f in faults)]
    text = table([[row[column] for column in order] for row in rows], delimiter)
    assert list(read_faults(saved("faults.csv", text, encoding), [])) == faults


@given(st.sets(st.tuples(SERVICES, SERVICES).filter(lambda call: call[0] != call[1]), min_size=1), DELIMITERS)
def test_a_call_graph_is_the_same_as_a_table_and_from_jaeger(saved, calls, delimiter):
    links = json.dumps({"data": [{"parent": caller, "child": callee} for caller, callee in sorted(calls)]})
    rows = table([("caller", "callee"), *sorted(calls)], delimiter)
    for path in (saved("jaeger.json", links), saved("calls.csv", rows)):
        assert set(read_call_graph(path, [])) == calls


@given(st.lists(st.sampled_from(["begin", "end 0 5 0", "", "text"]), min_size=1, max_size=5), st.data())
def test_a_jobs_log_gives_each_attempt_once_wherever_it_is_cut(outputs, data):
    attempts = [Attempt(5 * n, 5 * n + 5, 0, output) for n, output in enumerate(outputs)]
    log = [line for a in attempts for line in ("begin", f" {a.output}", f"end {a.start} {a.end} 0")]
    reader, found = LogReader(), []
    for cut in [*data.draw(st.lists(st.integers(0, len(log)))), len(log)]:
        found += filter(None, map(reader.add, log[:cut]))
        reader.interrupt()
    assert found == attempts
