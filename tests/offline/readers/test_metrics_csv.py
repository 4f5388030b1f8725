import csv
import gzip
import io
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers import dataset as datasets
from faultstream.offline.readers import files
from faultstream.offline.readers.dataset import Extent
from faultstream.offline.readers.tables import header

SERIES = ('cpu{mode="user",service="café"}', "latency")
TIMES = [1700000000, 1700000015, 1700000030]
VALUES = [[0.1, 1234.5], [nan, 2.125], [-3e-7, 7]]
HEADER = 'time,"cpu{mode=""user"",service=""café""}",latency\n'
ROWS = ["1700000000,0.1,1234.5\n", "1700000015,,2.125\n", "1700000030,-3e-7,7\n"]
CLEAN = HEADER + "".join(ROWS)
FRAME = pd.DataFrame(VALUES, columns=SERIES, index=pd.Index(TIMES, name="time"))

FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": FRAME.to_csv(sep="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "sep line": "sep=;\n" + FRAME.to_csv(sep=";"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "german thousands": FRAME.to_csv(sep=";", decimal=",").replace("1234", "1.234"),
    "titles": 'Checkout, "Tuesday\nTime,2023-11-14 22:00\n\n' + CLEAN,
    "empty rows": HEADER + ",,\n\n".join(["", *ROWS, ""]),
    "comments": "# time, in seconds\n" + HEADER + "# warm\n".join(ROWS),
    "numpy's header": "# " + CLEAN,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "upper case": CLEAN.replace("time", "TIMESTAMP"),
    "unquoted names": f"time,{SERIES[0]},latency\n" + "".join(ROWS),
    "pandas' index": FRAME.reset_index().to_csv(),
    "pandas' index, twice": pd.read_csv(io.StringIO(FRAME.reset_index().to_csv())).to_csv(),
    "pandas' time index": FRAME.set_axis(pd.to_datetime(TIMES, unit="s")).to_csv(),
    "time last": FRAME.assign(time=TIMES).to_csv(index=False),
    "time twice": FRAME.assign(datetime=pd.to_datetime(TIMES, unit="s")).to_csv(),
    "a column of remarks": FRAME.assign(remark=["", "deploy", "ok"]).to_csv(),
    "reversed": HEADER + "".join(reversed(ROWS)),
    "joined with itself": CLEAN + CLEAN,
    "a row of units": HEADER + "(s),-,[ms]\n" + "".join(ROWS),
    "units under an unnamed time": HEADER.replace("time", "Zeit") + ",%,ms\n" + "".join(ROWS),
    "rows of totals": CLEAN + "\nTotal,0.1,=SUM(C2:C4)\nAverage,0.05,414.5\n",
    "totals on top": HEADER + "Total,0.1,1243.625\n" + "".join(ROWS),
    "units that are not known": HEADER + ",bar,kPa\n" + "".join(ROWS),
    "totals with no word": CLEAN + ",0.1,1243.625\n",
    "a row with no time": HEADER + ",5,5\n".join(ROWS),
    "a line break in a remark": FRAME.assign(remark=["a\nb", "", 'c,"d"']).to_csv(),
    "a line break in a name": FRAME.assign(**{"see\nalso": "x"}).to_csv(),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "cut mid-row": CLEAN + "1700000045,0.",
}


def workbook():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    return packed.getvalue()


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_reads_as_the_clean_one(read, content):
    dataset = read(content)
    assert (dataset.series, dataset.times.tolist(), dataset.step_s) == (SERIES, TIMES, 15)
    assert_array_equal(dataset.values, VALUES)
    assert dataset.written == Extent(5, TIMES[0], TIMES[-1])


def test_a_clean_file_needs_no_notes(read):
    assert read(CLEAN).notes == ()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["900 ms", "1.1 s", "250 µs", "2 mins", "0"], [900, 1100, 0.25, 120_000, 0]),
        (["512 KiB", "1.5 MiB", "1Gi"], [512, 1536, 2**20]),
        (["1 kB/s", "16 Mb/s"], [1, 2000]),
        (["950", "1.2 K", "3 Mil"], [950, 1200, 3e6]),
        (["12 req/s", "1.1K req/s"], [12, 1100]),
        (["250 mCPU", "1.5 cores"], [250, 1500]),
        (["6 days", "1.5 weeks"], [6, 10.5]),
        (["900 ops/min", "1.2K ops/min"], [900, 1200]),
        (["3 sockets", "1 socket", "1.2K sockets"], [3, 1, 1200]),
        (["900 p/s", "1.5 kp/s"], [900, 1500]),
        (["900M ops/s", "1.2B ops/s"], [9e8, 1.2e9]),
        (["\uff11\uff0e\uff15", "2"], [1.5, 2]),
        (["900 rpm", "1.2K rpm"] * 3, [900, 1200] * 3),
        (["45 seconds", "1 minute, 10 seconds", "1h0m5s"], [45, 70, 3605]),
        (["$5", "$1.2K"], [5, 1200]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["45%", "0.5 %"], [45, 0.5]),
        (["0.5", "1,234", "1 234 567", "1'000", "\u22122"], [0.5, 1234, 1234567, 1000, -2]),
        (["0,5", "1,234", "1.234"], [0.5, 1.234, 1234]),
        (["1", "NaN", "+Inf", "-inf", "null", "undefined", "#N/A", "-"], [1, *[nan] * 7]),
    ],
)
def test_values(read, cells, expected):
    rows = "".join(f'{time},"{cell}"\n' for time, cell in enumerate(cells))
    assert_array_equal(read("time,x\n" + rows).values[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,x\n", "has 0 rows"),
        ("Dear all,\nsee you soon\n", 'needs a header with "time"'),
        ("time,x\n1,950 m\n2,1.2\n", 'export it without "m"'),
        ("time,x\n1,2\n\n2,oops\n", 'line 4, column "x": "oops" is not a number'),
        ("time,x,y\n1,oops,1\n2,2,1\n", 'line 2, column "x": "oops"'),
        ("time,x\n1,250m\n2,300m\n", 'export it without "m"'),
        ("time,x\n1,1.2.3\n2,1\n", '"1.2.3" is not a number'),
        ("time,x\nsoon,1\n2,1\n", 'line 2, column "time": "soon" is not a time'),
        ("time,x\n01/02/2024 10:00,1\n01/02/2024 10:01,1\n", 'line 2.*"01/02/2024" is amb.*--date-order'),
        ("time,x\n1.7E+12,1\n1.7E+12,2\n", "line 2.*lost its last digits"),
        ('time,x\n1,"1,234"\n2,7\n', 'line 2, column "x": "1,234" is ambiguous.*--decimal'),
        ("time;x\n1;0.5\n2;0,5\n3;1.234\n", 'line 4, column "x": "1.234" is ambiguous.*--decimal'),
        ("time,x\n1,3 sockets\n2,4 files\n", 'line 3.*"files" cannot be converted to sockets'),
        ("time,x\n1,1\n2,1\nsoon,1\n", 'line 4, column "time": "soon" is not a time'),
        ("time,x\n1,5 ms\n2,5 MB\n", "line 3.*cannot be converted to ms"),
        ("time,x\n1,0,5\n2,1\n", "line 2: has 3 cells"),
        ("time,x,y\n1,1\n2,1,1\n", "line 2: has 2 cells"),
        ('time,x\n1,"1\n2,1\n', "line 2.*quotation marks"),
        ("time,,y\n1,1,2\n2,1,2\n", "column 2: has values but no name"),
        ("time,x\n1,\n2,\n", "no values"),
        pytest.param(workbook(), "save the sheet as CSV", id="workbook"),
        (bytes(range(256)), "is not text"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    ],
)
def test_refusals_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"export\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("limit", "size", "message"),
    [("MAX_BYTES", 50, "unpacked"), ("MAX_SERIES", 1, "2 series"), ("MAX_CELLS", 5, "3 rows")],
)
def test_limits(read, monkeypatch, limit, size, message):
    monkeypatch.setattr(files if limit == "MAX_BYTES" else datasets, limit, size)
    with pytest.raises(InputError, match=message):
        read(gzip.compress(CLEAN.encode()))


def test_the_first_of_two_rows_with_one_time_is_kept(read):
    dataset = read("time,x\n1,1\n2,2\n2,9\n3,3\n")
    assert dataset.values[:, 0].tolist() == [1, 2, 3]
    assert "1 with other values" in dataset.notes[0]


@pytest.mark.parametrize(("decimal", "expected"), [("point", 1234), ("comma", 1.234)])
def test_the_user_settles_the_decimal_mark(read, decimal, expected):
    assert read('time,x\n1,"1,234"\n2,7\n', decimal=decimal).values[:, 0].tolist() == [expected, 7]


@pytest.mark.parametrize("text", ["1;950\n2;1,155\n", "1;950\n2;1.155\n", '1,950\n2,"1,155"\n'])
def test_a_mark_among_whole_hundreds_sets_off_thousands(read, text):
    assert read(f"time{text[1]}x\n{text}").values[:, 0].tolist() == [950, 1155]


def test_columns_that_share_a_name_are_both_kept(read):
    dataset = read("time,x,x\n1,1,2\n2,1,2\n")
    assert (dataset.series, dataset.values[0].tolist()) == (("x", 'x{copy="2"}'), [1, 2])


def test_a_row_of_units_gives_the_unit_of_the_time(read):
    assert read("time,x\nms,%\n0,1\n500,1\n").times.tolist() == [0, 0.5]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_table_over_the_limit_is_refused_before_a_cell_is_parsed(read, monkeypatch, pack):
    monkeypatch.setattr(files, "_OPENING_BYTES", 64)
    monkeypatch.setattr(header, "read_whole", None)
    for module in (datasets, header):
        monkeypatch.setattr(module, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="90 rows of 2 series are over the limit"):
        read(pack((HEADER + "".join(ROWS) * 30).encode()))


def test_date_and_time_in_two_columns(read):
    assert read("Date,Time,x\n2023-11-14,22:13:20,1\n2023-11-14,22:13:35,1\n").times.tolist() == TIMES[:2]


def test_a_unit_in_the_name_of_the_time_column_is_believed(read):
    assert read("Time (ms),x\n0,1\n500,1\n").times.tolist() == [0, 0.5]


def test_a_series_may_be_named_like_a_time(read):
    assert read("time,time_ms\n1700000000,12\n1700000001,13\n").series == ("time_ms",)


def test_labels_in_upper_case_still_name_the_service(read):
    assert read('TIME,CPU{SERVICE="DB"}\n1,1\n2,1\n').series == ('CPU{service="DB"}',)


def test_counters_become_rates_and_gauges_stay(read):
    dataset = read("time,n_total,thread_count,s_sum,s_count\n0,10,8,0,0\n10,30,8,5,10\n20,5,8,10,30\n")
    assert_array_equal(dataset.values, [[nan, 8, nan, nan], [2, 8, 0.5, 1], [0.5, 8, 0.5, 2]])
    assert dataset.written.samples == 12


def test_a_gauge_named_like_a_counter_is_pointed_out(read):
    dataset = read("time,n_total\n" + "".join(f"{time},{time % 2}\n" for time in range(20)))
    assert "often falls" in dataset.notes[-1]


TIME_FORMS = [
    lambda ms: f"{ms // 1000}.{ms % 1000:03}",
    str,
    lambda ms: f"{ms}000000",
    lambda ms: datetime.fromtimestamp(ms / 1000, UTC).isoformat(),
]


@given(
    rows=st.dictionaries(
        st.integers(10**12, 2 * 10**12), st.floats(allow_nan=False, allow_infinity=False), min_size=2
    ),
    dialect=st.sampled_from([(",", "."), ("\t", "."), (";", "."), (";", ",")]),
    time_form=st.sampled_from(TIME_FORMS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_floats_come_back_to_the_bit(read, rows, dialect, time_form, encoding):
    delimiter, mark = dialect
    text = io.StringIO()
    cells = [(time_form(ms), repr(value).replace(".", mark)) for ms, value in rows.items()]
    csv.writer(text, delimiter=delimiter).writerows([("time", "x"), *cells])
    dataset = read(text.getvalue().encode(encoding))
    assert dataset.times.tolist() == [ms / 1000 for ms in sorted(rows)]
    assert dataset.values.tobytes() == np.array([rows[ms] for ms in sorted(rows)]).tobytes()


@given(
    st.sampled_from(["0.5", "0,5"]),
    st.lists(st.sampled_from(["1,234", "1.234", "0,5", "0.5", "7", "", "2 s", "3 ms"]), max_size=5),
)
def test_once_the_decimal_mark_is_shown_later_rows_change_no_earlier_value(read, first, cells):
    lines = ["time;x\n", *(f"{time};{cell}\n" for time, cell in enumerate([first, "2", *cells]))]
    before = np.empty((0, 1))
    for end in range(3, len(lines) + 1):
        try:
            values = read("".join(lines[:end])).values
        except InputError:
            break
        assert_array_equal(values[: len(before)], before)
        before = values


@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.text('",;\n\t\x00-.e9#{:/', max_size=4)), max_size=4)
)
def test_damage_is_read_or_refused_in_one_line(read, edits):
    text = CLEAN
    for at, junk in edits:
        text = text[:at] + junk + text[at + 1 :]
    try:
        sound = (np.diff(read(text).times) > 0).all()
    except InputError as error:
        sound = str(error).isprintable()
    assert sound


@given(st.lists(st.none() | st.floats(allow_infinity=False), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_numbers_are_read_to_the_last_bit_between_any_empty_cells(read, numbers, delimiter):
    cells = ["" if number is None else f"{number:.25g}" for number in numbers]
    rows = [["time", *(f"s{n}" for n in range(len(cells)))], ["1", *["0.5"] * len(cells)], ["2", *cells]]
    values = read("\n".join(map(delimiter.join, rows))).values[1]
    assert list(map(repr, values.tolist())) == [repr(float(cell or "nan")) for cell in cells]
