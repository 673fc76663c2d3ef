"""The linear algebra of small matrices, in place."""

import math

from symphys.kernels.loops import add_scaled, dot, inlined, keep_small
from symphys.symbolic.atoms import Array

_SWEEPS = 30


@inlined
def factor(matrix: Array) -> None:
    """Overwrite the upper triangle with its Cholesky factor, or with NaN if there is none."""
    keep_small()
    size = len(matrix)
    for k in range(size):
        row = matrix[k]
        pivot = math.sqrt(row[k]) if row[k] > 0 else math.nan
        for j in range(k, size):
            row[j] /= pivot
        for i in range(k + 1, size):
            add_scaled(matrix[i], i, -row[i], row, i, size - i)


@inlined
def substitute(upper: Array, side: Array) -> None:
    """Solve the equations whose matrix has this Cholesky factor."""
    keep_small()
    size = len(side)
    for k in range(size):
        side[k] /= upper[k, k]
        add_scaled(side, k + 1, -side[k], upper[k], k + 1, size - k - 1)
    for k in range(size - 1, -1, -1):
        side[k] = (side[k] - dot(upper[k, k + 1 :], side[k + 1 :])) / upper[k, k]


@inlined
def _rotate(first: Array, second: Array, cosine: float, sine: float) -> None:
    keep_small()
    for k in range(len(first)):
        a, b = first[k], second[k]
        first[k], second[k] = cosine * a - sine * b, sine * a + cosine * b


@inlined
def decompose(rows: Array, width: int, strengths: Array, directions: Array) -> None:
    """Find the singular values and left vectors of the first ``width`` columns, by Jacobi's method.

    The rotations spoil ``rows``.
    """
    keep_small()
    size = len(rows)
    for i in range(size):
        for j in range(size):
            directions[i, j] = i == j
    for _ in range(_SWEEPS):
        turned = False
        for i in range(size):
            for j in range(i + 1, size):
                first, second = rows[i, :width], rows[j, :width]
                a, b, cross = dot(first, first), dot(second, second), dot(first, second)
                if abs(cross) > 1e-14 * math.sqrt(a) * math.sqrt(b) + 1e-28 * (a + b):
                    turned, cotangent = True, (b - a) / (2 * cross)
                    tangent = 1 / (abs(cotangent) + math.sqrt(1 + cotangent * cotangent))
                    cosine = 1 / math.sqrt(1 + tangent * tangent)
                    sine = math.copysign(cosine * tangent, cotangent)
                    _rotate(first, second, cosine, sine)
                    _rotate(directions[i], directions[j], cosine, sine)
        if not turned:
            break
    for i in range(size):
        strengths[i] = math.sqrt(dot(rows[i, :width], rows[i, :width]))
