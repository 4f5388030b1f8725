"""JMeter's log, as CSV and as XML."""

import pytest

from faultstream.errors import InputError
from faultstream.producers.load.series import ERROR_RATIO, THROUGHPUT
from tests.support.load_logs import P50, START, column, jtl, says, steady

MS = 1000 * START


@pytest.mark.parametrize(
    "name", ["jmeter-mixed.jtl", "jmeter-mixed.xml", "jmeter-no-header", "jmeter-other-settings"]
)
def test_every_form_counts_each_request_once(read, recorded, name):
    """Four times: nine requests, with redirects and in both kinds of transaction.

    A 500, an assertion on a 200 with a line break in its message, a reset and a timeout fail.
    """
    data = read(recorded(name), step_s=10)
    assert says(data, "36 requests, of which 16 failed")
    assert (column(data, THROUGHPUT), column(data, ERROR_RATIO)) == ([2.8], [16 / 36])


def test_transactions_count_where_their_requests_were_not_saved(read):
    message = "Number of samples in transaction : 2, number of failing samples : 0"
    row = f'{{}},40,buy,200,"{message}",Users 1-1,,true\n'
    assert says(read("".join(row.format(MS + 40 * n) for n in range(9))), "9 requests")


def test_samplers_with_numbered_names_are_no_sub_results(read):
    rows = "".join(f"{MS + 40 * n},40,step{'-1' * (n % 2)},Users 1-1,true\n" for n in range(10))
    assert says(read(f"timeStamp,elapsed,label,threadName,success\n{rows}"), "10 requests")


def test_stamps_at_the_end_give_the_same_steps_as_stamps_at_the_start(read):
    samples = [*steady(0, 2), (2, 3000), *steady(5, 7)]
    at_start = read(jtl((start, ms, 200, 1) for start, ms in samples))
    at_end = read(jtl((start + ms / 1000, ms, 200, 1) for start, ms in samples))
    assert column(at_end, P50) == column(at_start, P50) == [10, 10, 1000, 2000, 3000, 10, 10]


def test_a_row_may_stand_for_many_samples(read):
    data = read(f"timeStamp,elapsed,label,success,SampleCount,ErrorCount\n{MS + 1},4000,cart,false,100,3\n")
    assert [column(data, name) for name in (THROUGHPUT, ERROR_RATIO, P50)] == [[100], [0.03], [40]]


@pytest.mark.parametrize("delimiter", ["\t", "|", "~"])
def test_other_delimiters(read, delimiter):
    assert column(read(jtl(steady(0, 2)).replace(",", delimiter)), THROUGHPUT) == [20, 20]


def test_a_header_in_words_and_a_title_above_a_log_without_one(read, recorded):
    assert says(read(jtl(steady(0, 2)).replace("timeStamp", "Time Stamp")), "40 requests")
    assert says(read("Checkout, Tuesday\n\n" + recorded("jmeter-no-header")), "36 requests")


def test_without_success_the_code_decides(read):
    rows = "".join(f"{MS + n},5,cart,{code}\n" for n, code in enumerate((200, 302, 404, 503)))
    assert column(read(f"timeStamp,elapsed,label,responseCode\n{rows}"), ERROR_RATIO) == [0.5]


def test_xml_of_a_stopped_test_with_binary_responses(read, recorded):
    text = recorded("jmeter-mixed.xml").replace("</testResults>", "<httpSam")
    assert says(read(text.replace("<java.net.URL>", "<java.net.URL>&#x0;&#x1b;")), "36 requests")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (jtl(steady(0, 1)).replace("true", "maybe"), 'line 2, column "success": "maybe" is neither'),
        ("<testResults>\n<sample></other>", "line 2: is not valid XML: mismatched tag"),
        ('<testResults version="1.2">\n</testResults>', "holds no sample"),
    ],
    ids=range(3),
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def beside(url, *others):
    """Return a log of 20 requests to `url`, each followed by samples with no URL."""
    samples = [(0, 40, "cart", "OK", "true", url), *((*other, "null") for other in others)]
    rows = (
        ",".join(map(str, (MS + 100 * n + at_ms, *rest, "Users 1-1")))
        for n in range(20)
        for at_ms, *rest in samples
    )
    return "\n".join(["timeStamp,elapsed,label,responseMessage,success,URL,threadName", *rows, ""])


@pytest.mark.parametrize(
    ("url", "other", "requests"),
    [
        ("http://shop/", (41, 0, "Debug Sampler", "OK", "true"), 20),
        ("http://shop/", (41, 0, "script", "", "true"), 20),
        ("http://shop/", (41, 0, "script", "Exception", "false"), 40),
        ("http://shop/", (41, 30, "query", "OK", "true"), 40),
        ("http://shop/", (41, 30, "query", "", "true"), 40),
        ("http://shop/", (0, 40, "transaction", "", "true"), 20),
        ("null", (41, 0, "query", "OK", "true"), 40),
    ],
)
def test_samples_with_no_url(read, url, other, requests):
    assert says(read(beside(url, other)), f"{requests} requests, of which")


def test_a_script_in_xml_is_no_request(read):
    row = '<httpSample t="40" ts="{0}" lb="cart" s="true"/><sample t="0" ts="{0}" lb="Debug" s="true"/>'
    assert says(read("<testResults>" + "".join(row.format(MS + 99 * n) for n in range(9))), "9 requests")


@pytest.mark.parametrize("sample", [(1, -MS), (-START, MS)])
def test_an_impossible_elapsed_time_is_passed_over(read, sample):
    data = read(jtl([*steady(0, 1), sample, *steady(1, 2)]))
    assert (column(data, THROUGHPUT), says(data, "passed over 1 request")) == ([20, 20], True)
