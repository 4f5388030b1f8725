import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faultstream.events import Source
from faultstream.streams.stages.intake import Cursor, Row
from faultstream.streams.stages.windows import MAX_EMPTY_WINDOWS, GridWindows, RowWindows


def cursor(times, name="a"):
    return Cursor(Source(name, "metrics"), rows=[Row(name, time, (), np.empty(0)) for time in times])


def closed(windows, cursors, horizon):
    found = {}
    while (end := windows.next_end(cursors, horizon)) is not None:
        found[end] = [row.time for row in windows.take(cursors, end)]
    return found


def test_uneven_rows_are_one_window_each():
    cursors = [cursor([0, 59, 120, 181]), cursor([59, 130], "b")]
    assert closed(RowWindows(), cursors, 130) == {0: [0], 59: [59, 59], 120: [120], 130: [130]}


@given(st.lists(st.sets(st.integers(0, 50)), min_size=1, max_size=3), st.integers(0, 50))
def test_each_row_is_in_one_window_once_the_horizon_has_passed_it(sources, pause):
    cursors = [cursor(sorted(times)) for times in sources]
    expected = {time: [time] * sum(time in times for times in sources) for time in set().union(*sources)}
    early, late = closed(RowWindows(), cursors, pause), closed(RowWindows(), cursors, 50)
    assert list(early) == sorted(time for time in expected if time <= pause)
    assert early | late == expected


@given(
    times=st.lists(st.integers(0, 400), unique=True).map(sorted),
    length=st.integers(1, 50),
    hop=st.integers(1, 50),
    pause=st.integers(0, 400),
)
def test_a_window_holds_exactly_the_rows_of_its_span(times, length, hop, pause):
    """In tenths of a second, which floats cannot hold exactly."""
    windows, cursors = GridWindows.starting(0, length / 10, hop / 10), [cursor([time / 10 for time in times])]
    found = closed(windows, cursors, pause / 10) | closed(windows, cursors, 40)
    assert found == {
        end / 10: [time / 10 for time in times if end - length < time <= end] for end in range(0, 401, hop)
    }


def test_a_wild_timestamp_does_not_bring_endless_empty_windows():
    found = closed(GridWindows.starting(0, 1, 1), [cursor([0, 1e12])], 1e12)
    assert len(found) == MAX_EMPTY_WINDOWS + 2
    assert found[1e12] == [1e12]
