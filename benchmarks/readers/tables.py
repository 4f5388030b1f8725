"""Tables in each layout and file format."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd


def _wide(rows: int, series: int) -> pd.DataFrame:
    values = np.random.default_rng(0).uniform(1, 999, (rows, series))
    times = pd.Index(1_700_000_000 + 15 * np.arange(rows), name="time")
    return pd.DataFrame(values, times, [f'cpu{{service="s{number}"}}' for number in range(series)])


def _long(scale: int, offset_s: int = 0) -> pd.DataFrame:
    table = _wide(1000 * scale, 100).set_axis(range(100), axis=1).stack().rename("cpu").reset_index()
    box = table.pop("level_1")
    return table.assign(time=table["time"] + offset_s * (box % 15), box="b" + box.astype(str)).set_index(
        "time"
    )


def _dated(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.to_datetime(table.index, unit="s"))


def _csv(
    make: Callable[[int], pd.DataFrame], number: str = "%.4f", **dialect: str
) -> Callable[[Path, int], Path]:
    def write(folder: Path, scale: int) -> Path:
        make(scale).to_csv(folder / "export.csv", float_format=number, **dialect)
        return folder / "export.csv"

    return write


def _arrow(make: Callable[[int], pd.DataFrame], form: str) -> Callable[[Path, int], Path]:
    def write(folder: Path, scale: int) -> Path:
        getattr(make(scale), f"to_{form}")(folder / f"export.{form}")
        return folder / f"export.{form}"

    return write


FORMATS = {
    "CSV, more rows": _csv(lambda scale: _wide(2000 * scale, 300)),
    "CSV, more rows, three decimals": _csv(lambda scale: _wide(2000 * scale, 300), "%.3f"),
    "CSV, more series": _csv(lambda scale: _wide(100, 5000 * scale)),
    "CSV, one series, with dates": _csv(lambda scale: _dated(_wide(100_000 * scale, 1))),
    "CSV, decimal commas": _csv(lambda scale: _wide(2000 * scale, 300), "%.3f", sep=";", decimal=","),
    "CSV, units in cells": _csv(lambda scale: _wide(2000 * scale, 100), "%.3g ms"),
    "CSV, long": _csv(_long),
    "CSV, long, each series with its own times": _csv(lambda scale: _long(scale, offset_s=1)),
    "Parquet": _arrow(lambda scale: _dated(_wide(2000 * scale, 300)), "parquet"),
    "Feather, long": _arrow(_long, "feather"),
}
