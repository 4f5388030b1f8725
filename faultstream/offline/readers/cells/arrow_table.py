"""Reads the columns of a Parquet or Feather file, with Apache Arrow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import dataset, feather, parquet

from faultstream.errors import InputError, printable, reading
from faultstream.offline.readers.cells.numbers import SEPARATOR, Numbers
from faultstream.offline.readers.cells.table import Cells, Table
from faultstream.offline.readers.dataset import check_shape
from faultstream.offline.readers.options import ReadOptions

_PANDAS_INDEX = "__index_level_"


class ArrowTable(Table):
    """A file's columns, whose types are kept where they are numbers, and otherwise turned into text."""

    row_word = "row"

    def __init__(self, path: Path, is_parquet: bool) -> None:
        self.origin, self.notes = str(path), []
        with _refusing_damage(path):
            table = _read_parquet(path) if is_parquet else _read_feather(path)
            table.validate(full=True)
            table = table.flatten()
            # pandas stores an unnamed index last, and writes it first in a CSV file.
            names = ["" if name.startswith(_PANDAS_INDEX) else name.strip() for name in table.column_names]
            order = sorted(range(len(names)), key=lambda column: bool(names[column]))
            self.header = [names[column] for column in order]
            self._columns = [_plain(table.column(column)) for column in order]
        self._lines = range(1, table.num_rows + 1)

    def opening(self, rows: int) -> list[list[str]]:
        return list(map(list, zip(*(_texts(column[:rows]) for column in self._columns), strict=True)))

    def scan(self, numbers: Sequence[int], texts: Sequence[int], options: ReadOptions) -> Cells:
        values = np.empty((len(self._lines), len(numbers)))
        parsed = Numbers(values)
        written = [index for index, column in enumerate(numbers) if not _is_numeric(self._columns[column])]
        if written:  # Numbers that were stored as text are read like those of a CSV file.
            rows = zip(*(_texts(self._columns[numbers[index]]) for index in written), strict=True)
            lines = [SEPARATOR.join(" ".join(cell.split()) for cell in row) for row in rows]
            blocks = ["\n".join(lines[at : at + 1000]) for at in range(0, len(lines), 1000)]
            parsed = self._parse_numbers(blocks, self._lines, len(written), options).widened(values, written)
        for index, column in enumerate(numbers):
            if _is_numeric(self._columns[column]):
                values[:, index] = self._columns[column].cast(pa.float64(), safe=False).to_numpy()
        values[np.isinf(values)] = np.nan
        columns = {column: _texts(self._columns[column]) for column in texts}
        return Cells(self, options, self._lines, numbers, parsed, columns)


def columns_in(path: Path) -> dict[str, bool] | None:
    """Return each column's name and whether its type is a time, without reading it. None if that fails."""
    try:
        with path.open("rb") as file:
            is_parquet = file.peek().startswith(b"PAR1")
            schema = parquet.read_schema(file) if is_parquet else pa.ipc.open_file(file).schema
        return {field.name: pa.types.is_temporal(field.type) for field in schema}
    except (pa.ArrowException, OSError, UnicodeError):
        return None


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):
                raise
            cause = printable(str(error).partition("\n")[0])
            raise InputError(f"{path}: is damaged or cut short; copy the file again ({cause})") from error


def _read_parquet(path: Path) -> pa.Table:
    """Read a file, or a folder of parts, whose subfolders like host=a give a column."""
    if path.is_dir():
        parts = dataset.dataset(path, format="parquet", partitioning="hive")
        check_shape(str(path), parts.count_rows(), len(parts.schema) - 1)
        return parts.to_table(use_threads=False)
    with path.open("rb") as file:
        opened = parquet.ParquetFile(file)
        check_shape(str(path), opened.metadata.num_rows, opened.metadata.num_columns - 1)
        return opened.read(use_threads=False)


def _read_feather(path: Path) -> pa.Table:
    with path.open("rb") as file:
        is_first_version = file.peek().startswith(b"FEA1")  # It is never compressed, so its size is its cost.
        width = 1 if is_first_version else len(pa.ipc.open_file(file).schema)
        check_shape(str(path), feather.read_table(file, columns=[0], use_threads=False).num_rows, width - 1)
        return feather.read_table(file, use_threads=False)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn durations into seconds, and put zoned times into UTC."""
    if pa.types.is_duration(column.type):
        return pa.chunked_array([column.to_numpy() / np.timedelta64(1, "s")])
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return column.cast(pa.timestamp(column.type.unit, "UTC"))
    return column


def _is_numeric(column: pa.ChunkedArray) -> bool:
    return any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _texts(column: pa.ChunkedArray) -> list[str]:
    """Return a column as text, in which equal cells share one string."""
    try:
        encoded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    except pa.ArrowException:  # Lists, maps and bytes have no text of Arrow's.
        return ["" if cell is None else str(cell) for cell in column.to_pylist()]
    distinct = [text.strip() for text in encoded.dictionary.to_pylist()]
    return list(map(distinct.__getitem__, encoded.indices.to_pylist()))
