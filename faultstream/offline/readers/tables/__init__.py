"""Reads tables of metrics in any layout, from CSV, Parquet and Feather files. Start at `read_table`."""

from faultstream.offline.readers.tables.reader import read_table

__all__ = ["read_table"]
