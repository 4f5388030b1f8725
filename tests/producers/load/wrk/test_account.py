"""What real programs printed for one slice at 40 requests a second, of which two in five hung."""

from pathlib import Path

import pytest

from faultstream.producers.base import TickGrid
from faultstream.producers.load.wrk.command import WrkCommand
from faultstream.producers.load.wrk.outcome import SliceBuilder, UnreachableError, read_outcome
from faultstream.producers.load.wrk.slices import Framer

COMMAND = WrkCommand(url="http://shop", rate=40)


def recorded(name):
    return Path(__file__).with_name("recorded").joinpath(f"{name}.txt").read_text()


def frame_of(output):
    piece = SliceBuilder(COMMAND).reported(0, 1, read_outcome(COMMAND, 0, output, ""))
    return list(Framer("run", "load", TickGrid(1, 1)).add(piece))[-1]


@pytest.mark.parametrize(("program", "time"), [("wrk2", 1), ("deathstarbench", 2)])
def test_what_is_missing_went_unanswered_in_the_second_in_which_it_was_sent(program, time):
    frame = frame_of(recorded(program))
    assert frame.time == time
    assert frame.values[:3] == (24, 16, 0.4)
    assert frame.values[3] < 100 < 6000 <= frame.values[4]
    assert frame.at_least == frame.series[4:]


def test_the_forks_reconnect_lines_make_no_difference():
    output = recorded("deathstarbench")
    assert frame_of(output.replace("\n", "\n" + "reconnect_socket\n" * 1000)) == frame_of(output)


def test_without_the_scripts_count_the_rate_was_due_for_all_of_the_run():
    frame = frame_of(recorded("wrk2").partition("faultstream: sent")[0])
    assert sum(frame.values[:2]) == pytest.approx(40, abs=0.1)
    assert frame.values[2] > 0.9


def test_a_slice_that_ends_late_does_not_end_a_newer_outage(caplog):
    builder, report = SliceBuilder(COMMAND), read_outcome(COMMAND, 0, recorded("wrk2"), "")
    builder.unreachable(5, 6, UnreachableError("refused"))
    builder.reported(4, 5, report)
    builder.unreachable(6, 7, UnreachableError("refused"))
    assert caplog.text.count("refused") == 1
    builder.reported(7, 8, report)
    builder.unreachable(8, 9, UnreachableError("refused"))
    assert caplog.text.count("refused") == 2
