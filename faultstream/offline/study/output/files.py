"""Encodes tables as CSV and documents as JSON. The same content always gives the same bytes."""

import csv
import gzip
import io
import json
from typing import Any

import pandas as pd

from faultstream.offline.study.dataframes import json_safe

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def encode(name: str, content: Any) -> bytes:
    """Return the bytes of a .json, .csv or .csv.gz file."""
    if name.endswith(".json"):
        return json.dumps(json_safe(content), indent=2, allow_nan=False).encode() + b"\n"
    table = _csv(content).encode(errors="backslashreplace")
    return gzip.compress(table, compresslevel=6, mtime=0) if name.endswith(".gz") else table


def _csv(frame: pd.DataFrame) -> str:
    # Lines end in CRLF, as in the study's own files, so that the two can be compared byte for byte.
    text = io.StringIO()
    if len(frame.columns):
        csv.writer(text).writerows(
            map(_cell, row) for row in (tuple(frame.columns), *frame.itertuples(index=False))
        )
    return text.getvalue()


def _cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_SIGNS):
        return f"'{value}"
    return json_safe(value)
