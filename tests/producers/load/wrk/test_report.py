import codecs
import textwrap

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.documents import decode_text, read_text
from faultstream.errors import InputError
from faultstream.producers.load.wrk.report import LatencyPercentiles, looks_like_wrk, parse_reports

REPORT = """\
Running 20s test @ http://shop.test/cart
  2 threads and 8 connections
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency     4.21ms  950.00us   1.50s    71.00%
    Req/Sec    51.00      3.00    60.00     80.00%
  Latency Distribution (HdrHistogram - Recorded Latency)
 50.000%  900.00us
 75.000%    3.00ms
 90.000%    7.25ms
 99.000%    1.25s
100.000%    1.50s

#[Mean    =        4.213, StdDeviation   =        0.951]
#[Max     =     1499.136, Total count    =         1000]
----------------------------------------------------------
  2000 requests in 20.01s, 1.10MB read
  Socket errors: connect 1, read 2, write 3, timeout 4
  Non-2xx or 3xx responses: 17
Requests/sec:     99.95
Transfer/sec:     56.30KB
"""
USAGE = "Usage: wrk <options> <url>\n  Options:\n"

# requests, duration_s, requests_per_s, non_2xx, socket_errors, p50, p99, max
SAMPLES = {
    "dsb-fork-socket-timeouts": [(62, 30.01, 2.07, 0, 5, 0.524, 0.729, 0.729)],
    "dsb-fork-test-results-banner": [(119638, 120, 996.89, 0, 0, 0.828, 1.63, 3.384)],
    "minutes": [(1197590, 600, 1995.98, 0, 0, 201000, 400200, 458489.856)],
    "mixed-seconds-minutes": [(5695, 60, 94.82, 0, 0, 28800, 53400, 53608.448)],
    "nan-no-histogram": [(18948, 10, 1894.23, 0, 0, None, None, 13.41)],
    "non2xx-no-histogram": [(59956, 30, 1998.42, 59956, 0, None, None, 8.97)],
    "plain-wrk-interrupted": [(4574949, 151.8, 30161.22, 0, 7, 0.017, 1730, 1980)],
    "saturated-seconds": [(978315, 60, 16305.17, 0, 0, 29560, 49740, 50200.576)],
    "socket-errors-and-non2xx": [(21, 150, 0.14, 21, 1645626, None, None, 134.53)],
    "two-runs": [
        (1199928, 120, 9999.38, 0, 0, 0.684, 1.26, 13.656),
        (1199929, 120, 9999.38, 0, 0, 0.678, 1.24, 11.504),
    ],
    "uncorrected-non2xx": [(48267, 50, 965.33, 9027, 0, 7.36, 1990, 2156.544)],
}


def parse(text):
    return parse_reports(text, "wrk.log")


def without(text, *marks):
    return "".join(line for line in text.splitlines(True) if not any(mark in line for mark in marks))


def headline(report):
    counts = report.requests, report.duration_s, report.requests_per_s, report.non_2xx, report.socket_errors
    return *counts, report.latency_ms.p50, report.latency_ms.p99, report.latency_ms.max


def test_every_published_sample(shared):
    texts = {path.stem: read_text(path) for path in (shared / "samples/wrk2").glob("*.txt")}
    assert all(map(looks_like_wrk, texts.values()))
    with pytest.raises(InputError, match="line 1: wrk printed its usage"):
        parse(texts.pop("dsb-fork-usage-only"))
    assert {name: [*map(headline, parse(text))] for name, text in texts.items()} == SAMPLES


def test_the_json_of_a_report():
    assert msgspec.to_builtins(parse(REPORT)) == [
        {
            "url": "http://shop.test/cart",
            "requests": 2000,
            "duration_s": 20.01,
            "requests_per_s": 99.95,
            "non_2xx": 17,
            "socket_errors": 10,
            "socket_errors_by_kind": {"connect": 1, "read": 2, "write": 3, "timeout": 4},
            "latency_ms": {"p50": 0.9, "p75": 3, "p90": 7.25, "p99": 1250}
            | {"p99.9": None, "p99.99": None, "p99.999": None}
            | {"mean": 4.213, "stdev": 0.951, "max": 1499.136},
        }
    ]


@pytest.mark.parametrize("heading", ["", " (HdrHistogram - Uncorrected Latency)"])
def test_a_second_histogram_is_never_read(heading):
    second = f"  Latency Distribution{heading}\n 50.000%  1.00us\n#[Max = 0.001, Total count = 9]\n"
    assert parse(REPORT.replace("  2000 requests", second + "  2000 requests")) == parse(REPORT)


def test_deathstarbenchs_third_column_is_a_percentile():
    (report,) = parse(without(REPORT, "000%", "#[", "Distribution").replace("Max", "99%"))
    assert report.latency_ms == LatencyPercentiles(mean=4.21, stdev=0.95, p99=1500)


def test_results_under_a_banner_belong_to_its_url():
    results = without(REPORT, "Running")
    urls = ["http://a.test", "http://b.test"]
    text = "".join(f"Running 20s test @ {url}\n" for url in urls)
    text += "".join(f"Test Results @ {url}\n{results}" for url in urls)
    assert [report.url for report in parse(text)] == urls


@pytest.mark.parametrize("row", ["0.00us 0.00us 0.00us -nan%", "-nanus -nanus 0.00us 0.00%"])
def test_nothing_timed_is_not_a_latency_of_zero(row):
    text = f"Thread Stats Avg Stdev Max\nLatency {row}\n0 requests in 1.00s, 0.00B read\nRequests/sec: 0.00"
    assert parse(text)[0].latency_ms == LatencyPercentiles()


def test_credentials_are_left_out_of_the_url():
    assert parse(REPORT.replace("//shop", "//me:p@ss@shop"))[0].url == "http://shop.test/cart"


def test_a_failed_start_before_a_good_run_is_passed_over():
    assert parse(f"$ wrk\n{USAGE}$ wrk http://shop.test/cart\n{REPORT}") == parse(REPORT)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + REPORT.encode(),
        REPORT.replace("\n", "\r\n").encode("utf-16"),
        REPORT.replace("\n", "\r\r\n").encode(),
        REPORT.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        REPORT.replace("\n", "\x1b[0m\n\x1b[1;32m").encode(),
        REPORT.replace("  Thread Stats", "^C  Thread Stats").encode(),
        textwrap.indent(REPORT, "2025-03-01T10:00:00.123456789Z ").encode(),
        textwrap.indent(REPORT, "[pod/load-x7k2p/wrk] ").encode(),
        textwrap.indent(REPORT, "load-1  | ").encode(),
        textwrap.indent(REPORT, "\t> ").encode(),
    ],
    ids=["bom", "utf-16", "tty", "nbsp", "colour", "ctrl-c", "timestamps", "prefix", "compose", "quoted"],
)
def test_logs_as_people_save_them(saved):
    assert looks_like_wrk(decode_text(saved))
    assert parse(decode_text(saved)) == parse(REPORT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (USAGE, "line 1: wrk printed its usage"),
        (f"\nThroughput MUST be specified with -R\n{USAGE}", "line 2: wrk did not start: Throughput MUST"),
        ("unable to connect to shop:80 Connection refused", "line 1: wrk did not start: .* refused"),
        (REPORT.partition("  Thread Stats")[0], "line 1: the run that starts here has no report"),
        (REPORT.partition("  Non-2xx")[0], "line 17: the report from line 3 is cut off"),
        (REPORT.partition("  Non-2xx")[0] + REPORT, "line 18: the report from line 3 is cut off"),
        (REPORT.partition("80.00%")[2], "line 12: the report that ends here has lost its start"),
        (REPORT.partition(".95\n")[0], "line 19: 'Requests/sec: 99' is not the request rate"),
        (REPORT.replace("7.25ms", "7,25ms"), "line 9: .* is not a percentile"),
        (REPORT.replace("2000 req", "2,000 req"), "line 16: .* is not the request count"),
        (without(REPORT, "requests in"), 'line 18: .* no "N requests in" line'),
    ],
    ids=range(11),
)
def test_what_wrk_wrote_without_a_whole_report(text, message):
    assert looks_like_wrk(text)
    with pytest.raises(InputError, match=f"^wrk.log: {message}"):
        parse(text)


@pytest.mark.parametrize(
    ("text", "message"), [(" \n", "is empty"), ("time,cpu\n1,2\n", "line 1: no wrk report")]
)
def test_other_text(text, message):
    assert not looks_like_wrk(text)
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_log_cut_anywhere_is_an_error_or_the_whole_report():
    whole_from = REPORT.index("\nTransfer")
    for length in range(whole_from):
        with pytest.raises(InputError):
            parse(REPORT[:length])
    assert all(parse(REPORT[:length]) == parse(REPORT) for length in range(whole_from, len(REPORT)))


@pytest.mark.slow
@given(
    requests=st.integers(0, 2**63),
    hundredths=st.integers(1, 99_999),
    unit=st.sampled_from([("us", 0.001), ("ms", 1), ("s", 1e3), ("m", 6e4), ("h", 3.6e6)]),
    notes=st.text(),
    copies=st.integers(1, 3),
)
def test_figures_survive_any_unit_and_any_notes_around_them(requests, hundredths, unit, notes, copies):
    text = REPORT.replace("2000 req", f"{requests} req").replace("7.25ms", f"{hundredths / 100:.2f}{unit[0]}")
    reports = parse(f"{notes}\n{text}" * copies + notes)
    expected = (requests, pytest.approx(hundredths / 100 * unit[1]))
    assert [(report.requests, report.latency_ms.p90) for report in reports] == [expected] * copies


@pytest.mark.slow
@given(st.integers(0, len(REPORT)), st.integers(0, 120), st.text(max_size=5))
def test_damage_gives_one_line_of_error_or_one_report(start, length, garbage):
    try:
        outcome = parse(REPORT[:start] + garbage + REPORT[start + length :])
    except InputError as error:
        outcome = str(error).splitlines()
    assert len(outcome) == 1


@pytest.mark.parametrize(
    ("row", "mean"),
    [("1822401 118003311 30744573", None), ("12.50ms 153722.8 5124095.", 12.5)],
)
def test_a_latency_that_lost_its_unit_is_unknown_and_the_rest_is_read(row, mean):
    (report,) = parse(
        f"Thread Stats Avg Stdev Max +/- Stdev\nLatency {row} 81.00%\n"
        "Latency Distribution\n50% 2.00ms\n99%51240955\n6000 requests in 1.00m, 2.10MB read\n"
        "Socket errors: connect 4, read 0, write 0, timeout 310\nRequests/sec: 100.00\n"
    )
    assert headline(report) == (6000, 60, 100, 0, 314, 2, None, None)
    assert (report.latency_ms.mean, report.latency_ms.stdev) == (mean, None)
