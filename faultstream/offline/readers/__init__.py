"""Readers, which find recordings in users' files and parse them for `replay` and `inspect`.

Start at `search.find_recordings`. To add a format, subclass `Reader`, name the class in `search.READERS` or
in the entry point group `faultstream.offline.readers`, and test it with `conformance.check_reader`.
"""

from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Fault
from faultstream.offline.readers.options import ReadOptions

__all__ = ["ColumnUse", "Dataset", "Fault", "ReadOptions", "Reader", "RecordingRef"]
