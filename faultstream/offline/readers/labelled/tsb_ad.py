"""Reads the TSB-AD benchmark's files, which have no times, a last column `Label`, and a telling name."""

import re
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from faultstream.errors import InputError
from faultstream.offline.readers.base import Reader, RecordingRef
from faultstream.offline.readers.dataset import Dataset
from faultstream.offline.readers.files import opening_or_empty, plain_name
from faultstream.offline.readers.labelled.headers import columns_with
from faultstream.offline.readers.options import ReadOptions
from faultstream.offline.readers.tables import read_table

# As in 001_NAB_id_1_Facility_tr_1007_1st_2014.csv: the rows to train on, and the first that is marked.
_TRAINING_ROWS = re.compile(r"_tr_(\d{1,12})_1st_\d")


class TsbAdReader(Reader):
    """Reads one series of TSB-AD-U or TSB-AD-M, with the rows that it is trained on as the baseline."""

    kind = "tsb-ad"
    description = "TSB-AD file"
    suffixes = (".csv",)

    def read(self, recording: RecordingRef, options: ReadOptions) -> Dataset:
        file = recording.path
        dataset = read_table(file, structs.replace(options, step_s=options.step_s or 1.0))
        if named := _TRAINING_ROWS.search(plain_name(file)):
            rows = int(named[1])
            if 0 < rows < len(dataset.times):
                note = f"the baseline is the first {rows:,} rows, as the file's name says"
                dataset = replace(dataset, baseline_until=float(dataset.times[rows - 1]))
            else:
                note = f"the name's tr_{rows} was passed over, as the file has {len(dataset.times):,} rows"
            dataset = replace(dataset, notes=(*dataset.notes, note))
        return dataset

    def recognizes(self, file: Path) -> bool:
        return super().recognizes(file) and (
            bool(_TRAINING_ROWS.search(plain_name(file))) or columns_with(file, "label") == ["data", "label"]
        )

    def find_named(self, file: Path) -> RecordingRef | None:
        if plain_name(file).startswith("tsb-ad") and opening_or_empty(file).split()[:1] == ["file_name"]:
            raise InputError(f"{file}: is one of TSB-AD's lists of files; give those files, or their folder")
        return super().find_named(file)
