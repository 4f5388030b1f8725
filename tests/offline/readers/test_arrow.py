"""Tables in Parquet and Feather files."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from faultstream.errors import InputError
from faultstream.offline.readers.search import find_recordings
from tests.support.tables import HIGH, LOW, TIMES, columns_of, long_table


def saved_as(form, frame):
    file = io.BytesIO()
    (frame.to_parquet if form == "parquet" else frame.to_feather)(file)
    return file.getvalue()


MOMENTS = pd.to_datetime(TIMES, unit="s")
TIME_TYPES = {
    "seconds": TIMES,
    "floats": np.array(TIMES, float),
    "milliseconds as floats": np.array(TIMES, float) * 1000,
    "naive": MOMENTS.as_unit("ns"),
    "zoned": MOMENTS.tz_localize("UTC").tz_convert("Asia/Kolkata"),
    "text": MOMENTS.astype(str),
}


@pytest.mark.parametrize("form", ["parquet", "feather"])
@pytest.mark.parametrize("times", TIME_TYPES.values(), ids=TIME_TYPES)
def test_parquet_and_feather_read_as_the_csv_file(read, form, times):
    frame = pd.DataFrame(
        {"time": times, "a": LOW, "b": pd.array([None, 3, 1] * 4, "Int64"), "c": ["2 s", "3 ms"] * 6}
    )
    dataset = read(saved_as(form, frame.assign(remark="fine", tags=[[1]] * 12)), "export.bin")
    assert (dataset.series, dataset.times.tolist()) == (("a", "b", "c"), TIMES)
    assert_array_equal(dataset.values.T, [LOW, [nan, 3, 1] * 4, [2, 0.003] * 6])


def test_a_parquet_file_with_its_time_in_the_index_and_categories(read):
    frame = pd.read_csv(io.StringIO(long_table("time,box,cpu", ["a"], ["b"])), dtype={"box": "category"})
    frame.index = pd.to_datetime(frame.pop("time"), unit="s").rename(None)
    assert columns_of(read(saved_as("parquet", frame))) == {'cpu{box="a"}': LOW, 'cpu{box="b"}': HIGH}


@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_the_index_that_pandas_stores_after_a_filter_is_left_out(read, form):
    frame = pd.DataFrame({"time": TIMES, "x": LOW}).sample(frac=1, random_state=0)
    assert columns_of(read(saved_as(form, frame))) == {"x": LOW}


def test_a_parquet_folder_is_one_table_with_its_partitions_as_labels(tmp_path):
    frame = pd.read_csv(io.StringIO(long_table("time,host,cpu", ["a"], ["b"])))
    frame.to_parquet(tmp_path / "day.parquet", partition_cols=["host"])
    (found,) = find_recordings([tmp_path])
    assert (found.name, columns_of(found.read())) == ("day", {'cpu{host="a"}': LOW, 'cpu{host="b"}': HIGH})


@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_a_search_skips_a_table_of_something_else(tmp_path, form):
    for name, column in (("people", [31, 47]), ("day", MOMENTS[:2])):
        (tmp_path / f"{name}.{form}").write_bytes(saved_as(form, pd.DataFrame({"a": column, "b": [1, 2]})))
    assert [found.name for found in find_recordings([tmp_path])] == ["day"]


def test_a_bad_cell_of_a_parquet_file_is_named_by_its_row(read):
    with pytest.raises(InputError, match='row 2, column "a": "oops" is not a number'):
        read(saved_as("parquet", pd.DataFrame({"time": [1, 2, 3], "a": ["1", "oops", "3"]})))
