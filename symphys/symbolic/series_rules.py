"""Taylor coefficients of each function of one variable, for the operator table.

Each rule takes points ``x`` and a degree, and returns ``f⁽ᵏ⁾(x) / k!`` with k on the first axis.
Coefficients are NaN where the function has no series.
"""

import math
from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array

SeriesRule = Callable[[Array, int], Array]


def cyclic(*derivatives: Callable[[Array], Array]) -> SeriesRule:
    """The rule of a function whose derivatives repeat."""

    def rule(x: Array, degree: int) -> Array:
        values = [derivative(x) for derivative in derivatives]
        return np.array(
            [values[k % len(values)] * (1 / math.factorial(k)) for k in range(degree + 1)]
        )

    return rule


def integral(value: Callable[[Array], Array], slope: SeriesRule) -> SeriesRule:
    """The rule of a function, from the rule of its derivative."""

    def rule(x: Array, degree: int) -> Array:
        slopes = slope(x, degree)
        return np.array([value(x), *(slopes[k] / (k + 1) for k in range(degree))])

    return rule


def kinked(value: Callable[[Array], Array], left: float, right: float) -> SeriesRule:
    """The rule of a function that is a straight line on each side of zero."""

    def rule(x: Array, degree: int) -> Array:
        slope = np.where(x > 0, right, np.where(x < 0, left, np.nan))
        return np.array([value(x), slope, *[0 * slope] * (degree - 1)][: degree + 1])

    return rule


def reciprocal(scale: float) -> SeriesRule:
    """The rule of ``scale / x`` for positive x."""
    return lambda x, degree: np.array(
        [np.where(x > 0, -scale * (-1 / x) ** (k + 1), np.nan) for k in range(degree + 1)]
    )


def quadratic(constant: int, sign: int, power: float) -> SeriesRule:
    """The rule of ``(constant + sign*x²)**power``, where both are 1 or -1."""

    def rule(x: Array, degree: int) -> Array:
        base = 1 + x * x if constant == sign else constant * (1 - x) * (1 + x)
        terms = [0 * x, base**power]
        for k in range(degree):
            lagged = (2 * power - k + 1) * terms[-2]
            terms.append(sign * (2 * x * (power - k) * terms[-1] + lagged) / (base * (k + 1)))
        return np.array(terms[1:])

    return rule


def negated(rule: SeriesRule) -> SeriesRule:
    return lambda x, degree: -rule(x, degree)


def gaussian(x: Array, degree: int) -> Array:
    """The rule of erf's derivative."""
    terms = [0 * x, 2 / math.sqrt(math.pi) * np.exp(-x * x)]
    for k in range(degree):
        terms.append(-2 * (x * terms[-1] + terms[-2]) / (k + 1))
    return np.array(terms[1:])


def _riccati(value: Array, slope: Array, sign: int, degree: int) -> Array:
    """Solve ``y' = 1 + sign*y²`` term by term."""
    terms = np.empty((degree + 2, *np.shape(value)))
    terms[0], terms[1] = value, slope
    for k in range(1, degree):
        terms[k + 1] = np.einsum("j...,j...->...", terms[: k + 1], terms[k::-1]) * (sign / (k + 1))
    return terms[: degree + 1]


def tan(x: Array, degree: int) -> Array:
    return _riccati(np.tan(x), 1 / np.cos(x) ** 2, 1, degree)


def tanh(x: Array, degree: int) -> Array:
    # 1 - tanh² cancels to nothing once tanh saturates.
    decay = np.exp(-2 * np.abs(x))
    return _riccati(np.tanh(x), 4 * decay / (1 + decay) ** 2, -1, degree)


def sigmoid(x: Array, degree: int) -> Array:
    halved = tanh(x / 2, degree)
    return np.array(
        [1 / (1 + np.exp(-x)), *(halved[k] * 0.5 ** (k + 1) for k in range(1, degree + 1))]
    )


def silu(x: Array, degree: int) -> Array:
    gate = sigmoid(x, degree)
    terms = x * gate
    terms[1:] += gate[:-1]
    return terms
