"""Defines `Values`, which lets a frame carry an array of numbers without a Python object for each."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray


class Values(Sequence[float | None]):
    """An array that reads like a list in which NaN is None. `np.asarray` gives it back with no copy.

    >>> import numpy as np
    >>> values = Values(np.array([1.5, np.nan, 3.0]))
    >>> values[1], values[1:], values == [1.5, None, 3.0]
    (None, [None, 3.0], True)
    """

    __slots__ = ("_array",)

    def __init__(self, array: "NDArray[np.float64]") -> None:
        self._array = array

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> "NDArray[Any]":
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[float | None]:
        return map(_or_none, self._array.tolist())

    @overload
    def __getitem__(self, index: int) -> float | None: ...

    @overload
    def __getitem__(self, index: slice) -> "Values": ...

    def __getitem__(self, index: int | slice) -> "float | Values | None":
        return Values(self._array[index]) if isinstance(index, slice) else _or_none(self._array.item(index))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else value
