"""Small tables with known values, for the tests of their readers."""

import pandas as pd

T0 = 1_772_409_600
TIMES = [T0 + 60 * row for row in range(12)]
NOISE = [0.3, 0.9, 0.1, 0.7, 0.2, 0.8, 0.4, 0.6, 0.15, 0.95, 0.35, 0.55]
LOW, HIGH = [10 + noise for noise in NOISE], [90 + noise for noise in NOISE]


def table(header, rows):
    return pd.DataFrame(rows, columns=header.split(",")).to_csv(index=False)


def long_table(header, one, other, offset=0):
    """Two series, whose rows have the time, these label cells, and the value."""
    parts = ((one, 0, LOW), (other, offset, HIGH))
    rows = [(t + late, *own, v[i]) for i, t in enumerate(TIMES) for own, late, v in parts]
    return table(header, rows)


def columns_of(dataset):
    return dict(zip(dataset.series, dataset.values.T.tolist(), strict=True))


def uses_of(dataset):
    return {use.taken_for: use.names for use in dataset.columns}
