"""Memory for the vector kernels."""

import math
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array

_LINE = 64


def aligned(*shape: int, number: Any = np.float64) -> Array:
    """Return zeros that start on a cache line. Vectors that straddle two are slower to read."""
    count = math.prod(shape)
    memory: Array = np.zeros(count + _LINE // np.dtype(number).itemsize, number)
    start = -memory.ctypes.data % _LINE // memory.itemsize
    return memory[start : start + count].reshape(shape)
