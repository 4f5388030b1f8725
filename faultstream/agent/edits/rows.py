"""Tells what the cells of a row are, which unlike the fields of an object have only positions."""

from collections.abc import Mapping, Sequence
from typing import Any

from faultstream.agent.edits.roles import Role

_HEADERS = ("columns", "column_names", "headers", "header", "fields", "cols")
_EPOCH_S = (1.2e9, 2.2e9)


def column_names(row: Sequence[Any], first_row: Any, beside: Mapping[Any, Any]) -> Sequence[str] | None:
    """Find the names of a row's cells, in a field beside its table or else in the table's first row.

    >>> column_names([7, 3], [7, 3], {"columns": [{"name": "id"}, {"name": "qty"}]})
    ['id', 'qty']
    """
    for header in (*(beside[key] for key in _HEADERS if key in beside), first_row):
        if header is not row and isinstance(header, list | tuple) and len(header) == len(row):
            names = [each.get("name") if isinstance(each, dict) else each for each in header]
            if all(isinstance(name, str) and name[:1].isalpha() for name in names):
                return [str(name) for name in names]
    return None


def role_of_first_cell(row: Sequence[Any]) -> Role:
    """Judge the first cell of a row without column names, which is often its key or its time.

    >>> [role_of_first_cell(row).name for row in [(7, "Ada", 52000), (1798761600, 4.5), (7, 3)]]
    ['DOUBTFUL', 'LABEL', 'DATA']
    """
    if len(row) < 2:
        return Role.DATA
    if _is_instant(row[0]) and not _is_instant(row[1]):
        return Role.LABEL
    is_key = type(row[0]) is int and any(isinstance(cell, str) for cell in row)
    return Role.DOUBTFUL if is_key else Role.DATA


def _is_instant(value: Any) -> bool:
    earliest, latest = _EPOCH_S
    return type(value) in (int, float) and any(
        earliest * per_s < value < latest * per_s for per_s in (1, 1000)
    )
