"""Local times over a change of the clocks. The right values come from formatting known Unix times."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from faultstream.offline.readers.cells.times import CellError, read_times
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables.reader import read_table

AUTUMN = {
    "Europe/Berlin": 1_792_890_000,
    "America/New_York": 1_793_512_800,
    "America/Santiago": 1_775_358_000,  # The clocks go back at midnight.
    "Australia/Lord_Howe": 1_775_314_800,  # They go back by 30 minutes.
}
BERLIN, SPRING = AUTUMN["Europe/Berlin"], 1_774_746_000


def written(times, zone="Europe/Berlin"):
    return [f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for time in times]


def read(cells, zone=None, notes=None, **more):
    return read_times(cells, ReadOptions(timezone=zone), [] if notes is None else notes, **more).tolist()


def minutes(first, last, step=1, around=BERLIN):
    return [around + 60 * minute for minute in range(first, last + 1, step)]


def arranged(times, order, zone):
    if order == "by text":
        return sorted(times, key=lambda time: written([time], zone))
    return times[::-1] if order == "newest first" else times


@pytest.mark.parametrize("zone", AUTUMN)
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by text"])
def test_no_row_is_lost_or_moved_when_summer_time_ends(zone, order):
    for span in [
        (-150, 150, 1),
        (-180, 180, 30),
        (-180, 180, 60),
        (-150, 10, 1),
        (-20, 150, 5),
        (-180, 0, 60),
    ]:
        times = arranged(minutes(*span, around=AUTUMN[zone]), order, zone)
        assert read(written(times, zone), zone) == times, span


@pytest.mark.parametrize(
    "times",
    [
        minutes(-100, -30),
        minutes(30, 100),
        minutes(-10, 10),
        minutes(-200, 200, 7),
        minutes(-100, -40) + minutes(10, 100),
        minutes(-100, -20) + minutes(-40, 100),
        minutes(-100, 70) + minutes(-70, 100),
        [BERLIN + second - 3 * (second % 7 == 0) for second in range(-3700, 3700)],
        [BERLIN + second // 3 * 60 for second in range(-300, 300)],
    ],
    ids=["ends", "begins", "inside", "odd step", "gap", "overlap", "wide overlap", "disorder", "log"],
)
def test_the_order_of_the_rows_tells_the_two_passes_apart(times):
    assert read(written(times), "Europe/Berlin") == times


@pytest.mark.parametrize("by", ["time", "series", "text"])
def test_each_series_of_a_long_table_keeps_its_rows(by):
    rows = [(time, series) for series, end in enumerate((90, 20, 90)) for time in minutes(-90, end, 5)]
    if by == "time":
        rows = sorted(rows + [(time, 3) for time in minutes(10, 30, 5)])
    if by == "text":
        rows.sort(key=lambda row: written(row[:1]))
    times, groups = map(list, zip(*rows, strict=True))
    assert read(written(times), "Europe/Berlin", groups=np.array(groups)) == times
    with pytest.raises(CellError, match="--timezone"):
        read(written(times), groups=np.array(groups))


def test_passes_that_cannot_be_told_apart_are_refused():
    cells = sorted(written(minutes(-200, 200, 7)))
    with pytest.raises(CellError, match="cannot be told apart"):
        read(cells, "Europe/Berlin")


def test_a_fault_in_the_repeated_hour_needs_its_offset_unless_it_spans_the_change():
    assert read(written(times := minutes(-10, 10, 20)), "Europe/Berlin") == times
    with pytest.raises(CellError, match=r"came twice.*\+02:00 or \+01:00"):
        read(written(minutes(10, 20, 10)), "Europe/Berlin")


@pytest.mark.parametrize("zone", AUTUMN)
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by text"])
def test_a_repeated_hour_without_a_zone_is_refused(zone, order):
    for span in [(-150, 150, 1), (-180, 180, 30), (-100, 10, 1)] + [(-180, 180, 60)] * ("Howe" not in zone):
        times = arranged(minutes(*span, around=AUTUMN[zone]), order, zone)
        with pytest.raises(CellError, match=r"comes twice.*--timezone") as caught:
            read(written(times, zone), values=np.array([times]).T)
        assert abs(times[caught.value.row] - AUTUMN[zone]) <= 60 * span[2]


def test_exports_that_overlap_are_no_repeated_hour():
    for around, values in [(BERLIN - 7 * 86_400, None), (BERLIN + 7200, "known")]:
        times = minutes(-120, -1, around=around) + minutes(-60, 60, around=around)
        assert read(written(times, "UTC"), values=values and np.array([times]).T) == times


def test_a_skipped_hour_is_noted_without_a_zone_and_closed_with_one():
    cells = written(times := minutes(-30, 30, around=SPRING))
    assert read(cells, "Europe/Berlin") == times
    read(cells, notes=(notes := []))
    assert "jump from 2026-03-29 01:59:00 to 2026-03-29 03:00:00" in notes[1]
    assert "--timezone" in notes[1]
    read([cell.replace("03-29", "03-18") for cell in cells], notes=(notes := []))
    assert notes == ["times without a zone were read as UTC"]


def test_a_time_that_the_zone_skipped_is_refused():
    with pytest.raises(CellError, match="2026-03-29 02:30:00 does not exist in Europe/Berlin") as caught:
        read(["2026-03-29 01:30", "2026-03-29 02:30"], "Europe/Berlin")
    assert caught.value.row == 1


def test_a_zone_in_the_cells_needs_no_flag():
    times = minutes(-90, 90, 10)
    assert read([f"{cell} Europe/Berlin" for cell in written(times)]) == times


@pytest.mark.parametrize("order", ["oldest first", "newest first", "by text"])
@pytest.mark.parametrize("hosts", [[""], [",a", ",b"]], ids=["wide", "long"])
@pytest.mark.parametrize("span", [(-120, 120, 5), (-60, 55, 5), (-180, 180, 60)])
def test_a_table_keeps_each_value_at_its_time(tmp_path, order, hosts, span):
    times = arranged(minutes(*span), order, "Europe/Berlin")
    rows = [f"{written([time])[0]},{time % 977 + 0.5}{host}" for time in times for host in hosts]
    (path := tmp_path / "export.csv").write_text(
        "\n".join(["time,x" + ",host" * (len(hosts) > 1), *rows, ""])
    )
    dataset = read_table(path, ReadOptions(timezone="Europe/Berlin"))
    assert dataset.times.tolist() == minutes(*span)
    assert dataset.values.tolist() == [[time % 977 + 0.5] * len(hosts) for time in minutes(*span)]
