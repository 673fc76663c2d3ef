"""Columns of numbers as machine code reads them."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def address(array: np.ndarray) -> int:
    """Return where a contiguous array starts."""
    if array.size and array.flags.writeable:
        # Several times quicker than NumPy's own way.
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


class Columns:
    """Contiguous doubles of one length. ``table`` is the address of a list of their addresses."""

    def __init__(self, columns: Sequence[ArrayLike], rows: int | None = None) -> None:
        arrays = [np.ascontiguousarray(column, float) for column in columns]
        if rows is None:
            rows = next((array.size for array in arrays if array.size != 1), 1)
        self.arrays = [a if a.shape == (rows,) else np.full(rows, a) for a in arrays]
        self.addresses = np.array([address(array) for array in self.arrays], np.int64)
        self.rows, self.table = rows, address(self.addresses)

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.arrays, self.rows)
