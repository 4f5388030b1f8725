import csv
import gzip
import io
import json
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faultstream.offline.study.dataframes import encode, table
from faultstream.offline.study.output.tables import DisplayTable


def cells(rows):
    return list(csv.reader(io.StringIO(encode("table.csv", table(rows)).decode(), newline="")))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_comes_back_as_it_was(value):
    [_, written] = cells([{"plain": value, "numpy": np.float64(value)}])

    assert [float(cell) for cell in written] == [value, value]


def test_text_cannot_become_a_formula_while_a_negative_number_stays_one():
    rows = [{"=tool": "=1+1", "scenario": "-kill", "delta": -0.5, "note": 'a, "b"\nc'}]

    assert cells(rows) == [["'=tool", "scenario", "delta", "note"], ["'=1+1", "'-kill", "-0.5", 'a, "b"\nc']]


def test_what_is_missing_is_an_empty_cell():
    assert cells([{"a": None, "b": math.nan}, {"c": 1}]) == [["a", "b", "c"], ["", "", ""], ["", "", "1"]]


def test_a_whole_number_stays_whole_beside_an_empty_cell_and_a_float_stays_a_float():
    rows = [{"n": 1, "mean": 1.0, "mixed": 1, "huge": 10**30}, {"n": None, "mixed": 2.5, "huge": 1}]

    assert cells(rows)[1:] == [["1", "1.0", "1", str(10**30)], ["", "", "2.5", "1"]]


def test_json_holds_no_nan():
    document = {"p": math.nan, "curve": (np.int64(1), math.inf)}

    assert json.loads(encode("scoring.json", document)) == {"p": None, "curve": [1, None]}


def test_gzip_holds_no_timestamp():
    packed = encode("table.csv.gz", table([{"a": 1}]))

    assert gzip.decompress(packed) == b"a\r\n1\r\n"
    assert packed[4:8] == bytes(4)


def test_latex_escapes_text_and_sets_numbers_to_the_right():
    shown = DisplayTable("tools", "Two\nlines", table([{"tool_name": r"[a]&\b{50%}", "delta": -0.123456}]))

    assert shown.latex().splitlines() == [
        r"% Two lines. Needs \usepackage{booktabs}.",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"tool name & delta \\",
        r"\midrule",
        r"{[}a{]}\&\textbackslash{}b\{50\%\} & $-$0.1235 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
