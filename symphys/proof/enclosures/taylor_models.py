"""Polynomials with a guaranteed remainder, whose excess shrinks with a high power of the box."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from symphys.expansion.series.monomials import Monomials
from symphys.proof.enclosures.affine import centred, rounding
from symphys.proof.enclosures.expressions import derivatives
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import Operator
from symphys.symbolic.range_rules import ABSOLUTE_ERROR


@dataclass(frozen=True, eq=False)
class TaylorModel:
    """The quantity is within ``error`` of a polynomial in the point's place in its box.

    That place runs from -1 to 1 along each side. The first axis of ``coefficients`` runs over
    monomials and the last over boxes. An error that is not finite says nothing.
    """

    table: Monomials
    coefficients: Array
    error: Array

    @classmethod
    def constant(cls, table: Monomials, value: Interval, shape: tuple[int, ...]) -> TaylorModel:
        coefficients, error = np.zeros((len(table), *shape)), np.zeros(shape)
        coefficients[0], error[...] = centred(value)
        return cls(table, coefficients, error)

    @cached_property
    def sizes(self) -> Array:
        """For each degree, the most that its terms add up to."""
        starts = [0, *self.table.sizes[:-1]]
        return np.add.reduceat(np.abs(self.coefficients), starts, axis=0)

    @cached_property
    def size(self) -> Array:
        return self.sizes.sum(axis=0) + self.error

    @cached_property
    def radius(self) -> Array:
        """How far the quantity can be from the constant term."""
        return (self.sizes[1:].sum(axis=0) + self.error) * (1 + rounding(len(self.table)))

    @property
    def range(self) -> Interval:
        return _around(self.coefficients[0], self.radius)

    def tight_range(self) -> Interval:
        """Bound the polynomial in Chebyshev's basis, in which a good fit's error is one term."""
        waves = _chebyshev(self.table) @ self.coefficients
        slack = self.error + rounding(4 * len(self.table)) * self.size + ABSOLUTE_ERROR
        return _around(waves[0], np.abs(waves[1:]).sum(axis=0) + slack)

    def _rounded(self, coefficients: Array, error: Any, size: Any, terms: int = 0) -> TaylorModel:
        slack = rounding(2 * len(self.table) + terms) * size + ABSOLUTE_ERROR
        return TaylorModel(self.table, coefficients, error + slack)

    def __neg__(self) -> TaylorModel:
        return TaylorModel(self.table, -self.coefficients, self.error)

    def __add__(self, other: TaylorModel) -> TaylorModel:
        total = self.coefficients + other.coefficients
        return self._rounded(total, self.error + other.error, self.size + other.size)

    def __sub__(self, other: TaylorModel) -> TaylorModel:
        return self + -other

    def __mul__(self, other: TaylorModel) -> TaylorModel:
        left, right = sorted((self, other), key=lambda factor: np.count_nonzero(factor._used))
        product = np.zeros(right.coefficients.shape)
        for row in np.flatnonzero(left._used):
            targets = _targets(self.table)[row]
            product[targets] += left.coefficients[row] * right.coefficients[: len(targets)]
        tails = np.cumsum(right.sizes[::-1], axis=0)[:-1]
        dropped = (left.sizes[1:] * tails).sum(axis=0)
        error = dropped + left.error * right.size + right.error * left.sizes.sum(axis=0)
        return self._rounded(product, error, left.size * right.size)

    @cached_property
    def _used(self) -> Any:
        return self.coefficients.reshape(len(self.table), -1).any(axis=1)

    def weighted(self, weights: Array, bias: Array) -> TaylorModel:
        """Apply a linear layer to quantities that run along the last axis but one."""
        coefficients, sizes = weights.T @ self.coefficients, np.abs(weights.T)
        coefficients[0] += bias[:, None]
        size = sizes @ self.size + np.abs(bias)[:, None]
        return self._rounded(coefficients, sizes @ self.error, size, len(weights))

    def composed(self, function: Operator | Interval, known: Interval) -> TaylorModel:
        """Apply a row of the table, or a power, to a quantity that also lies in ``known``.

        Taylor's theorem holds at every order, so each box takes the order whose remainder is
        least. Across a kink that is the first, and where a slope is infinite the zeroth.
        """
        table, centre, shape = self.table, self.coefficients[0], self.error.shape
        ends = known.within(self.range)
        hull = Interval(np.minimum(ends.low, centre), np.maximum(ends.high, centre))
        at = derivatives(function, Interval.point(centre), table.degree)
        over = derivatives(function, hull, table.degree + 1)
        over[0], defined = derivatives(function, ends, 0)[0], over[0].defined
        remainders = []
        for order, slope in enumerate(over):
            doubt = centred(slope)[1] if order <= table.degree else slope.magnitude
            remainder = doubt * (self.radius**order + ABSOLUTE_ERROR) / math.factorial(order)
            remainders.append(
                np.where((remainder >= 0) & (defined | (order == 0)), remainder, np.inf)
            )
        last = np.argmin(remainders, axis=0)

        offset = self.coefficients.copy()
        offset[0] = 0
        moving = TaylorModel(
            table, np.where(last > 0, offset, 0), np.where(last > 0, self.error, 0)
        )
        result = None
        for order in range(table.degree, -1, -1):
            middle, doubt = centred(at[order])
            middle = np.select([order < last, order == last], [middle, centred(over[order])[0]])
            doubt = np.where(order < last, doubt, 0) + rounding(0) * np.abs(middle)
            scale = float(math.factorial(order))
            term = TaylorModel.constant(table, _around(middle / scale, doubt / scale), shape)
            result = term if result is None else result * moving + term
        assert result
        error = result.error + np.min(remainders, axis=0)
        return self._rounded(result.coefficients, error, error, 2 * table.degree)


def _around(centre: Array, radius: Array) -> Interval:
    reach = radius + rounding(0) * (np.abs(centre) + radius) + ABSOLUTE_ERROR
    return Interval(centre - reach, centre + reach).only(np.isfinite(reach))


@lru_cache(maxsize=16)
def _targets(table: Monomials) -> list[np.ndarray]:
    """For each monomial, where its products with the monomials that are low enough belong."""
    return [
        table.index(powers + table.exponents[: table.sizes[table.degree - order]])
        for powers, order in zip(table.exponents, table.orders, strict=True)
    ]


@lru_cache(maxsize=16)
def _chebyshev(table: Monomials) -> Any:
    """The matrix that writes monomials in Chebyshev polynomials; each column adds up to one."""
    from scipy.sparse import coo_array

    columns = np.arange(len(table))
    exponents, weights = table.exponents, np.ones(len(table))
    for axis in table.axes:
        # t**n is the mean of T(|n - 2k|) over a binomial k.
        powers = exponents[:, axis]
        source, taken = np.nonzero(np.arange(table.degree + 1) <= powers[:, None])
        powers = powers[source]
        chances = [math.comb(n, k) / 2**n for n, k in zip(powers.tolist(), taken, strict=True)]
        columns, exponents, weights = columns[source], exponents[source], weights[source] * chances
        exponents[:, axis] = np.abs(powers - 2 * taken)
    return coo_array((weights, (table.index(exponents), columns))).tocsr()
