import pytest

from faultstream.offline.readers.cells.times import TimeReader


@pytest.mark.parametrize(
    "cell",
    [
        *("1700000000", "1700000000000", "1700000000000000", "1700000000000000000", "1.7e9"),
        *("1700000000,0", "1,700,000,000", "1.700.000.000,00", " 1700000000 "),
        *("2023-11-14T22:13:20Z", "2023-11-14t22:13:20z", "20231114T221320Z", "2023-11-14 22:13:20"),
        *("2023-11-15T03:43:20+05:30", "2023-11-14 23:13:20 +0100 CET", "2023-11-14 22:13:20 UTC"),
        *("2023/11/14 22:13:20", "14.11.2023 22:13:20", "14/11/23 22:13:20", "11/14/2023, 10:13:20 PM"),
        *("Nov 14, 2023 @ 22:13:20.000", "Nov 14,2023 22:13:20", "Tue, 14 Nov 2023 22:13:20 GMT"),
    ],
)
def test_one_moment_in_many_forms(cell):
    assert TimeReader().read(cell) == 1_700_000_000


@pytest.mark.parametrize(
    "cell", ["", "nan", "22:13:20", "2023-13-01", "2023-11-14 22:13:20 CST", "20231114221320", "1e99"]
)
def test_what_is_no_time_is_refused_with_a_way_out(cell):
    with pytest.raises(ValueError, match="write Unix seconds"):
        TimeReader().read(cell)


@pytest.mark.parametrize(
    "cell", ["Nov 2023 22:13", "14 Nov 22:13", "01 02 2024 10:00", "Mon 01/02/2024", "May", "231114 22:13"]
)
def test_no_part_of_a_date_is_guessed(cell):
    with pytest.raises(ValueError, match="is not a time"):
        TimeReader().read(cell)


def test_an_earlier_date_settles_the_order_of_day_and_month():
    reader = TimeReader()
    assert reader.read("31/01/2024") + 86_400 == reader.read("01/02/2024")


def test_only_a_missing_zone_is_noted():
    reader = TimeReader()
    reader.read("2024-02-01T00:00Z")
    assert reader.notes() == []
    reader.read("2024-02-01T00:00")
    assert "UTC" in reader.notes()[0]
