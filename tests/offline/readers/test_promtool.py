import gzip
import subprocess

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from tests.support.services import program

START = 1_700_000_400
SERIES = ('queue{service="a \\"b\\"\tc"}', "served_total")
VALUES = [[1.5, nan], [2e-07, 2], [nan, 4]]
FORMS = {
    "dump": (
        '{__name__="queue", service="a \\"b\\"\\tc"} 1.5 1700000400000\n'
        '{__name__="queue", service="a \\"b\\"\\tc"} 2e-07 1700000415000\n'
        '{__name__="queue", service="a \\"b\\"\\tc"} NaN 1700000430000\n'
        '{__name__="served_total"} 1e+06 1700000400000\n'
        '{__name__="served_total"} 1.00003e+06 1700000415000\n'
        '{__name__="served_total"} 1.00009e+06 1700000430000\n'
    ),
    "openmetrics": (
        'queue{service="a \\"b\\"\tc"} 1.5 1700000400.000\n'
        'queue{service="a \\"b\\"\tc"} 2e-07 1700000415.000\n'
        'queue{service="a \\"b\\"\tc"} +Inf 1700000430.000\n'
        "served_total{} 0 1700000400\n"
        'served_total 30 1700000415 # {trace_id="a"} 1 1700000411\n'
        "served_total{} 90 1700000430\n"
        "# EOF"
    ),
    "scrapes": "".join(
        f'# HELP queue Waiting.\nqueue{{service="a \\"b\\"\tc",}} {queue} {time}\n'
        f"served_total {served} {time}\n\n"
        for time, queue, served in (
            (START * 1000, 1.5, 0),
            (1700000415000, 2e-7, 30),
            (1700000430000, "NaN", 90),
        )
    ),
    "range": (
        'queue{service="a \\"b\\"\\tc"} =>\n1.5 @[1700000400]\n0.0000002 @[1700000415]\n-Inf @[1700000430]\n'
        "served_total =>\n0 @[1700000400]\n30 @[1700000415]\n90 @[1700000430]"
    ),
}


def lines(series, values, unit=1000):
    return "".join(f"{series} {value} {(START + 15 * row) * unit}\n" for row, value in enumerate(values))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    dataset = read(FORMS[form], "saved")
    assert (dataset.series, (dataset.times - START).tolist()) == (SERIES, [0, 15, 30])
    assert_array_equal(dataset.values, VALUES)


@pytest.mark.slow
def test_the_real_promtools_dump(read, tmp_path):
    series = 'load{path="/a b\\\\\\"\\n\N{NO-BREAK SPACE}é}"}'
    (tmp_path / "history").write_text(lines(series, [1, "NaN", 1e21], unit=1) + "# EOF\n")
    (tmp_path / "data" / "wal").mkdir(parents=True)
    for arguments in ("create-blocks-from openmetrics history data", "dump data"):
        command = [program("promtool"), "tsdb", *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    dataset = read(done.stdout, "dump.txt")
    assert dataset.series == (series,)
    assert_array_equal(dataset.values[:, 0], [1, nan, 1e21])


@pytest.mark.parametrize(
    "text",
    [
        lines('{__name__="GET /{id}", "service.name"="é"}', [1, 2]),
        lines('{"GET /{id}","service.name"="é"}', [1, 2]),
        lines('GET /{id}{service.name="é"}', [1, 2], unit=1),
        'GET /{id}{service.name="é"} =>\n1 @[1700000400]\n2 @[1700000415]\n',
    ],
)
def test_the_names_of_prometheus_3(read, text):
    assert read(text, "saved").series == ('{"GET /{id}",service.name="é"}',)


def test_a_result_without_a_name(read):
    assert read("{} =>\n1 @[1700000400.5]\n2 @[1700000415.5]\n", "saved").series == ("value",)


def test_type_lines_settle_counters(read):
    types = "# TYPE hits counter\n# TYPE pool_total gauge\n# TYPE wait summary\n# TYPE odd nonsense\n"
    text = types + "".join(lines(name, [15, 45]) for name in ("hits", "pool_total", "wait", "wait_count"))
    assert read(text, "saved").values[1].tolist() == [2, 45, 45, 2]
    assert read(text, "saved", gauges=("hits",)).values[1].tolist() == [45, 45, 45, 2]


def test_what_cannot_be_used_is_listed(read):
    histogram = lines('{__name__="h"}', ["{count:2, sum:3, (0.5,1]:2}"])
    dataset = read(lines("a", [1, 2]) + "b 1\n" + histogram, "saved")
    assert [(use.taken_for, use.names, use.why) for use in dataset.columns] == [
        ("value", ("a",), ""),
        ("left out", ("b",), "it has no timestamp"),
        ("left out", ("h",), "it has native histograms only"),
    ]


@pytest.mark.parametrize("lost", [2, 16])
def test_a_line_that_is_cut_short_is_passed_over(read, lost):
    dataset = read(lines("a", [1, 2, 3])[:-lost], "saved")
    assert (dataset.values.tolist(), dataset.notes) == (
        [[1], [2]],
        ("passed over the last line, which is cut short",),
    )


@pytest.mark.parametrize(
    "chatter",
    [
        "$ promtool tsdb dump data/",
        "me@host:~$ ./promtool query range http://localhost:9090 'up{job=\"a\"}'",
        'level=info ts=2023-11-14T22:13:20Z caller=repair.go:57 msg="Found healthy block"',
        'time=2023-11-14T22:13:20Z level=INFO msg="Replaying WAL"',
    ],
)
def test_commands_and_logs_are_passed_over(read, chatter):
    dataset = read(f"{chatter}\n" * 30 + lines("a", [1, 2]), "saved")
    assert dataset.values.tolist() == [[1], [2]]
    assert dataset.notes == ("passed over 30 lines of commands or logs",)


def test_appended_instant_queries_are_a_history(read):
    text = "".join(f'up{{job="a => b"}} => {n} @[{START + 15 * n}.5]\n' for n in range(3))
    dataset = read(text, "saved")
    assert (dataset.series, dataset.step_s) == (('up{job="a => b"}',), 15)
    assert dataset.values.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('up{job="a"} => 1 @[1700000400.12]\n', r"line 1: holds the values of one instant; .* up\[1h\]"),
        ("scalar: 1 @[1700000400]\n", "line 1: holds the values of one instant"),
        ("# TYPE up gauge\nup 1\n", "holds a single scrape.*promtool query range"),
        (lines("a", [1]) + lines("b", [1]), "holds a single scrape"),
        (lines("a", [1, 2, "high"]), 'line 3: "a high 1700000430000" is not a sample'),
        (lines("a", [1, 2, "1.2.3"]), 'line 3: "1.2.3" at "1700000430000" is not a number'),
        (lines('a{b="c" d="e"}', [1, 2]), "line 1: .* is not a series"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=f"saved: {message}"):
        read(text, "saved")


def test_a_search_finds_samples_by_their_content_and_skips_a_single_scrape(lay_out):
    folder = lay_out({"page.prom": "# TYPE up gauge\nup 1\n", "a.log": "took 3 5\ntook 4 6\n"})
    (folder / "day.gz").write_bytes(gzip.compress(FORMS["range"].encode()))
    assert [(found.kind, found.name) for found in find_recordings([folder])] == [("promtool", "day")]
