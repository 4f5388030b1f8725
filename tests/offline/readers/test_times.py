"""The forms in which a column of times may be written."""

import numpy as np
import pytest

from faultstream.offline.readers.cells.times import CellError, is_time, read_times
from faultstream.offline.readers.options import ReadOptions

MOMENT = 1_700_000_000  # Tuesday 14 November 2023, 22:13:20 UTC.
MARCH_2, FEBRUARY_3 = 1_772_409_600, 1_770_076_800  # Their midnights in 2026.
HOUR, DAY = 3600, 86_400


def read(*cells, notes=None, unit=None, groups=None, **options):
    groups = groups and np.array(groups)
    return read_times(cells, ReadOptions(**options), [] if notes is None else notes, unit, groups).tolist()


def refusal(*cells, **options):
    with pytest.raises(CellError) as caught:
        read(*cells, **options)
    return f"row {caught.value.row}: {caught.value}"


@pytest.mark.parametrize(
    "cell",
    [
        *("1700000000", "1700000000000", "1700000000000000", "1700000000000000000", "1.7e9"),
        *("1700000000,0", "1,700,000,000", "1.700.000.000,00", " 1700000000 ", "'1700000000"),
        *("2023-11-14T22:13:20Z", "2023-11-14t22:13:20z", "20231114T221320Z", "2023-11-14 22:13:20"),
        *("2023-11-15T03:43:20+05:30", "2023-11-14 23:13:20 +0100 CET", "2023-11-14 22:13:20 UTC"),
        *("2023/11/14 22:13:20", "14.11.2023 22:13:20", "14/11/23 22:13:20", "11/14/2023, 10:13:20 PM"),
        *("Nov 14, 2023 @ 22:13:20.000", "Nov 14,2023 22:13:20", "Tue, 14 Nov 2023 22:13:20 GMT"),
        *("2023年11月14日 22:13:20", "22:13:20 14/11/2023", "14-Nov-23 22:13:20"),
        *("11/14/23 10:13:20\N{NARROW NO-BREAK SPACE}PM", "November 14th, 2023 at 10:13:20 p.m."),
        *("2023-11-14 17:13:20 EST", "2023-11-14 15:13:20 PDT", "2023-11-15 00:13:20 CEST"),
        *("2023-11-15 00:13:20 UTC+2", "2023-11-14 18:43:20 GMT-3:30", "2023-11-15 00:13:20 (UTC+02:00)"),
        *("2023-11-14 23:13:20 Europe/Berlin", "2023-11-14T23:13:20+01:00[Europe/Berlin]"),
        "Tue Nov 14 2023 23:13:20 GMT+0100 (Central European Standard Time)",
        *("2023-11-14 22:13:20 +0000 UTC m=+0.000012", "2023-11-15 02:13:20 +0400 +04"),
        *("Tue Nov 14 23:13:20 CET 2023", "Wed Nov 15 02:13:20 +04 2023", "Tue 14 Nov 2023 05:13:20 PM EST"),
        *("Tue Nov 14 22:13:20 2023", "Tue Nov 14 23:13:20 2023 +0100", "[14/Nov/2023:23:13:20 +0100]"),
    ],
)
def test_one_moment_in_many_forms(cell):
    assert is_time(cell)
    assert read(cell) == [MOMENT]
    assert read(cell, "2023-11-14T22:13:21Z", "1700000002") == [MOMENT, MOMENT + 1, MOMENT + 2]


@pytest.mark.parametrize(
    "cell", ["2023-11-14T22:13:20.123000999Z", "2023/11/14 22:13:20.123", "2023-11-14 22:13:20,123 UTC"]
)
def test_fractions_of_a_second_are_kept(cell):
    assert read(cell) == [pytest.approx(MOMENT + 0.123, abs=2e-6)]


def test_digits_that_spell_a_date_are_no_count_since_1970():
    assert read("20231114221320") + read("202311142213") + read("20260302") == [MOMENT, MOMENT - 20, MARCH_2]


def test_twelve_is_the_first_hour_of_its_half_of_the_day():
    assert read("Mar 2 2026 12:00 AM", "Mar 2 2026 12:00 PM") == [MARCH_2, MARCH_2 + 12 * HOUR]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "",
            "nan",
            "2023-13-01",
            "1e99",
            "99999999999",
            "2023-11-14 25:00",
            "2023-11-14 22:61",
            "31/31/2023",
        ),
        *("Nov 2023 22:13", "14 Nov 22:13", "01 02 2024 10:00", "May", "231114 22:13", "2023-11-14 13:20.5"),
    ],
)
def test_what_is_no_time_is_refused_and_no_part_of_it_guessed(cell):
    message = refusal("1700000000", cell)
    assert message.startswith("row 1: ")
    assert "write Unix seconds" in message


def test_only_a_missing_zone_is_noted():
    read("2024-02-01T00:00Z", notes=(notes := []))
    assert notes == []
    read("2024-02-01T00:00Z", "2024-02-01T00:00", notes=notes)
    assert notes == ["times without a zone were read as UTC"]


def test_the_given_zone_applies_only_to_times_that_have_none():
    cells = "1700000000", "2023-11-14T22:13:20Z", "2023-11-14 17:13:20 EST", "2023-11-14 23:13:20"
    assert read(*cells, timezone="Europe/Berlin") == [MOMENT] * 4
    assert read("45244.96759259", timezone="+01:00") == [MOMENT]


@pytest.mark.parametrize(
    ("name", "zone", "hours"),
    [
        *(("CST", "America/Chicago", -6), ("CST", "Asia/Shanghai", 8), ("CST", "+08:00", 8)),
        *(("IST", "Asia/Kolkata", 5.5), ("IST", "Europe/Dublin", 1), ("PST", "America/Vancouver", -8)),
        *(("BST", "Europe/London", 1), ("BST", "Asia/Dhaka", 6), ("SGT", "Asia/Singapore", 8)),
        ("Pacific Standard Time", "America/Los_Angeles", -8),
    ],
)
def test_a_name_with_several_meanings_or_none_needs_the_zone(name, zone, hours):
    cell = f"2023-11-14 22:13:20 {name}"
    assert f'row 0: "{name}"' in refusal(cell)
    assert "--timezone" in refusal(cell)
    assert read(cell, timezone=zone) == [MOMENT - hours * HOUR]


def test_a_name_that_the_given_zone_does_not_use_is_refused():
    assert "is not used in Europe/Berlin" in refusal("2023-11-14 22:13:20 CST", timezone="Europe/Berlin")


@pytest.mark.parametrize("names", [("PDT", "PST"), ("BST", "GMT"), ("CEST", "CET")])
def test_summer_and_winter_names_settle_each_other(names):
    before, after = read(f"2023-10-29 01:59 {names[0]}", f"2023-10-29 01:00 {names[1]}")
    assert after - before == 60


def test_any_row_settles_the_order_of_day_and_month():
    assert read("3/2/2026", "3/14/2026") == [MARCH_2, MARCH_2 + 12 * DAY]
    assert read("3/2/2026", "14/2/2026", date_order="mdy") == [FEBRUARY_3, FEBRUARY_3 + 11 * DAY]
    assert refusal("3/14/2026", "3/2/2026", "14/3/2026").startswith(
        'row 2: "14/3/2026" has its day and month'
    )


@pytest.mark.parametrize(
    ("dates", "midnight"),
    [
        (("3/2/26", "3/3/26"), MARCH_2),
        (("3/2/26", "4/2/26"), FEBRUARY_3),
        (("26-03-02", "26-03-03"), MARCH_2),
    ],
)
def test_rows_that_run_past_midnight_settle_the_order(dates, midnight):
    times = read(f"{dates[0]} 23:59", f"{dates[1]} 0:00", notes=(notes := []))
    assert times == [midnight + DAY - 60, midnight + DAY]
    assert "past midnight" in notes[0]


@pytest.mark.parametrize("later", ["3/2/2026 0:01", "4/2/2026 0:00", "3/3/2026 0:00"])
def test_an_open_order_is_refused_with_both_readings(later):
    assert refusal("3/2/2026 0:00", later) == (
        'row 0: "3/2/2026" is ambiguous; give --date-order dmy if it is 3 February 2026, '
        "or mdy if it is 2 March 2026"
    )
    assert read("3/2/2026 0:00", later, date_order="mdy")[0] == MARCH_2
    assert read("3/2/2026 0:00", later, date_order="dmy")[0] == FEBRUARY_3


def test_dots_mean_that_the_day_comes_first_unless_told_otherwise():
    assert read("03.02.2026") + read("03.02.2026", date_order="mdy") == [FEBRUARY_3, MARCH_2]


@pytest.mark.parametrize("decimals", [5, 6, 10])
def test_a_spreadsheets_days_give_whole_seconds(decimals):
    cells = [f"{46_083 + step * 15 / DAY:.{decimals}f}" for step in range(50)]
    assert read(*cells) == [MARCH_2 + step * 15 for step in range(50)]


def test_seconds_that_look_like_days_stay_seconds():
    assert read("46083.123456", "46084.123501", "46085.1236") == [46083.123456, 46084.123501, 46085.1236]
    assert read("46083", "46083.000694", unit="s") == [46083, 46083.000694]


def test_one_comma_is_decimal_unless_the_count_passes_999():
    assert read("0,500", "1,000") == [0.5, 1]
    assert read("990", "1,000", "1,010") == [990, 1000, 1010]


@pytest.mark.parametrize(
    "cells", [["1.7E+12"] * 2, ["1,70001E+12", "1,70002E+12"], ["1.7e+09"] * 3, ["1700010000000"] * 3]
)
def test_times_that_a_spreadsheet_rounded_are_refused_as_such(cells):
    assert "has lost its last digits" in refusal(*cells)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (("23:59:30", "00:00:00", "00:00:30"), [DAY - 30, DAY, DAY + 30]),
        (("00:00:30", "00:00:00", "23:59:30", "23:59:00"), [DAY + 30, DAY, DAY - 30, DAY - 60]),
        (("11:59 PM", "12:00 AM", "12:01 AM"), [DAY - 60, DAY, DAY + 60]),
        (("23:59:58", "0:00:00", "23:59:59", "0:00:01", "0:00:02"), [DAY + s for s in (-2, 0, -1, 1, 2)]),
        (("0:00:00", "23:00:00", "25:00:00"), [0, 23 * HOUR, 25 * HOUR]),
        (("0 days 23:59:59.5", "1 day, 0:00:00"), [DAY - 0.5, DAY]),
        (("59:59.0", "59:59.5", "00:00.0"), [HOUR - 1, HOUR - 0.5, HOUR]),
    ],
)
def test_clocks_without_a_date_run_on_past_midnight(cells, seconds):
    assert read(*cells) == seconds


def test_each_series_of_a_long_table_passes_midnight_by_itself():
    cells = ["06:00", "14:00", "22:00", "01:00"] * 2
    assert read(*cells, groups=[0] * 4 + [1] * 4) == [hours * HOUR for hours in (6, 14, 22, 25)] * 2


def test_a_clock_among_dates_is_refused():
    assert refusal("2026-03-02 10:00", "10:01").startswith('row 1: "10:01" has no date')
