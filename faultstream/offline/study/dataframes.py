"""Builds, reads and encodes the result tables of `faultstream study`: DataFrames with nullable types."""

import contextlib
import csv
import gzip
import io
import json
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from faultstream.writing import spreadsheet_text

Row = dict[str, Any]

# numpy's types would turn a column of whole numbers into floats as soon as it has an empty cell.
_DTYPES: Row = {"integer": "Int64", "floating": "Float64", "empty": "Float64", "boolean": "boolean"}


def table(rows: Iterable[Row]) -> pd.DataFrame:
    """Make a table of rows. None, NaN and infinity become empty cells.

    >>> print(table([{"n": 1, "mean": 2.0}, {"n": None, "mean": math.nan}]))
          n  mean
    0     1   2.0
    1  <NA>  <NA>
    """
    cells = pd.DataFrame(json_safe(list(rows)), dtype=object)
    for name, column in cells.items():
        with contextlib.suppress(OverflowError):  # A count beyond 64 bits stays a Python integer.
            cells[name] = column.astype(_DTYPES.get(pd.api.types.infer_dtype(column.dropna()), object))
    return cells


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """Return a table's rows in Python's own types, with None for an empty cell."""
    return [json_safe(row) for row in frame.to_dict("records")]


def groups(frame: pd.DataFrame, by: str | list[str], *, sort: bool = True) -> dict[Any, pd.DataFrame]:
    """Like `groupby`, but keep the rows whose key is empty, and accept a table that has no columns."""
    return {} if frame.empty else dict(iter(frame.groupby(by, sort=sort, dropna=False)))


def aggregate(
    frame: pd.DataFrame, keys: list[str], describe: Callable[[pd.DataFrame], Row], *, sort: bool = True
) -> pd.DataFrame:
    """Make a table with a row for each group: its keys, and the cells that `describe` computes from it."""
    members = groups(frame, keys, sort=sort).items()
    return table(dict(zip(keys, key, strict=True)) | describe(group) for key, group in members)


def numbers(frame: pd.DataFrame, column: str, **where: object) -> list[float]:
    """Return a column's non-empty values in order, from the rows that match every `column=value` given."""
    if column not in frame:
        return []
    for name, cell in where.items():
        frame = frame[frame[name] == cell]
    return frame[column].dropna().tolist()


def json_safe(content: Any) -> Any:
    """Convert content to plain JSON types. NaN, infinity and `pd.NA` become None.

    >>> json_safe({"auc": np.array([0.5, np.nan]), "significant": np.True_})
    {'auc': [0.5, None], 'significant': True}
    """
    if isinstance(content, np.ndarray | np.generic):
        content = content.tolist()
    if isinstance(content, dict):
        return {str(key): json_safe(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [json_safe(value) for value in content]
    undefined = content is pd.NA or (isinstance(content, float) and not math.isfinite(content))
    return None if undefined else content


def encode(name: str, content: Any) -> bytes:
    """Return the bytes of a .json, .csv or .csv.gz file. The same content always gives the same bytes."""
    if name.endswith(".json"):
        return json.dumps(json_safe(content), indent=2, allow_nan=False).encode() + b"\n"
    text = io.StringIO()
    if len(content.columns):
        # Lines end in CRLF, as in the study's own files, so that the two can be compared byte for byte.
        rows = (content.columns, *content.itertuples(index=False))
        csv.writer(text).writerows(map(_cell, row) for row in rows)
    data = text.getvalue().encode(errors="backslashreplace")
    return gzip.compress(data, compresslevel=6, mtime=0) if name.endswith(".gz") else data


def _cell(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else json_safe(value)
