"""Tells the benchmarks' files from other tables by their columns."""

from pathlib import Path

from faultstream.offline.readers.cells.csv_header import find_table
from faultstream.offline.readers.cells.table import column_key
from faultstream.offline.readers.files import opening_or_empty


def columns_with(file: Path, *wanted: str) -> list[str]:
    """Return the keys of a CSV file's columns if the wanted ones are among them, or else an empty list."""
    opening = opening_or_empty(file).lower()
    # A search asks this of every table, and most end here.
    if not all(word in opening for key in wanted for word in key.split("_")):
        return []
    table = find_table(opening, "", lambda header, _: {*wanted} <= {*map(column_key, header)})
    return [column_key(name) for name in table.header] if table else []
