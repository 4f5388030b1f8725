import pytest

from faultstream.agent.log import read_log
from faultstream.errors import InputError
from tests.support.services import ROOT

SAMPLE = ROOT / "tests/formats/v1/faults.jsonl"
LINES = SAMPLE.read_text().splitlines(keepends=True)


def log_of(tmp_path, lines):
    path = tmp_path / "faults.jsonl"
    path.write_text("".join(lines))
    return read_log(path)


def test_the_first_versions_log_opens():
    log = read_log(SAMPLE)
    assert [call.status for call in log.calls] == [200, 429, 200, 500, 200, None]
    assert (log.calls[2].fault.changed, log.never_applied) == (("/price",), ["stale_data-3"])


def test_calls_are_read_in_their_order_of_arrival(tmp_path):
    assert log_of(tmp_path, [LINES[0], *reversed(LINES[1:-1]), LINES[-1]]) == read_log(SAMPLE)


def test_a_log_cut_off_during_a_hang_keeps_the_held_call_and_warns(tmp_path, caplog):
    log = log_of(tmp_path, [*LINES[:-2], LINES[-2][:40]])
    assert (log.end, log.calls[-1].fault.type, log.never_applied) == (None, "hang", ["stale_data-3"])
    assert 'has no "end" line' in caplog.text


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], 'does not begin with a "start" line'),
        (LINES + LINES, "line 10: belongs to a second run"),
        ([LINES[0], "oops\n", LINES[1]], "line 2: is not JSON"),
        ([LINES[0].replace('"v":1', '"v":2')], "line 1: has format version 2"),
    ],
)
def test_a_bad_log_is_refused_with_its_line(tmp_path, lines, expected):
    with pytest.raises(InputError, match=expected):
        log_of(tmp_path, lines)
