"""Encloses the root of a system, after showing that its brackets hold exactly one.

Krawczyk's test shows that a small box holds a root. The rest of the brackets is then cut into
pieces, each of which has no root, or none that differs from that one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symphys.model.program.brackets import halved
from symphys.model.program.steps import Solve
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure, centred, rounding
from symphys.proof.enclosures.expressions import Evaluator, constant
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.residuals import Equations, bracket_of, equations_of, guesses_of
from symphys.symbolic.atoms import Array
from symphys.symbolic.range_rules import ABSOLUTE_ERROR

_INFLATIONS = 7
_HALVINGS_A_SIDE = 16
_MAX_PIECES = 128
_MOST_FOR_DETERMINANT = 4


class _Newton(NamedTuple):
    """A matrix C for each box, and a bound on each entry of ``I - C @ jacobian``."""

    inverse: Array
    leftover: Array

    def spread(self, radii: Array) -> Array:
        """Bound ``(I - C @ jacobian) @ v`` for any v within some radii."""
        sums = np.einsum("bij,jb->ib", self.leftover, radii)
        return sums * (1 + rounding(len(radii))) + ABSOLUTE_ERROR

    def steps(self, misses: Sequence[Enclosure]) -> list[Enclosure]:
        """Return ``-C @ misses``."""
        return [
            affine.total(
                [affine.product(constant(-c), m) for c, m in zip(row, misses, strict=True)]
            )
            for row in self.inverse.transpose(1, 2, 0)
        ]


def _jacobian(
    equations: Equations, values: Evaluator, rows: np.ndarray, low: Array, high: Array
) -> list[list[Interval]]:
    """Enclose the slopes over some trial boxes. They are NaN unless the residuals have values."""
    over = equations.over(values, rows, list(map(Interval, low, high)))
    defined = np.ones(len(rows), bool)
    for residual in equations.residuals:
        defined &= over(residual).range.defined
    entries = [[over(slope).range for slope in row] for row in equations.jacobian]
    return [[e.only(defined & np.isfinite(e.magnitude)) for e in row] for row in entries]


def _newton(jacobian: list[list[Interval]]) -> _Newton:
    middle, radius = np.array([list(map(centred, row)) for row in jacobian]).transpose(2, 3, 0, 1)
    identity = np.eye(len(jacobian))
    usable = np.isfinite(determinants := np.linalg.det(middle)) & (determinants != 0)
    inverse = np.linalg.inv(np.where(usable[:, None, None], middle, identity))
    inverse = np.where(np.isfinite(inverse), inverse, 0)
    size = np.abs(inverse) @ (np.abs(middle) + radius) + identity
    leftover = np.abs(identity - inverse @ middle) + np.abs(inverse) @ radius
    return _Newton(inverse, leftover + 2 * rounding(len(jacobian)) * size + ABSOLUTE_ERROR)


def _is_regular(jacobian: list[list[Interval]]) -> np.ndarray:
    """Whether no matrix within the intervals is singular. The residuals are then one to one."""
    newton, count = _newton(jacobian), len(jacobian)
    weights = np.ones((count, len(newton.inverse)))
    for _ in range(2 * count + 4):
        weights = weights / 8 + newton.spread(weights)
        weights /= weights.max(axis=0)

    @cache
    def minor(columns: tuple[int, ...]) -> Interval:
        result = Interval.point(0 if columns else 1)
        for k, column in enumerate(columns):
            term = jacobian[count - len(columns)][column] * minor(columns[:k] + columns[k + 1 :])
            result = result - term if k % 2 else result + term
        return result

    regular: Any = (newton.spread(weights) < weights).all(axis=0)
    return (
        regular | minor(tuple(range(count))).signed if count <= _MOST_FOR_DETERMINANT else regular
    )


def _ends(intervals: Sequence[Interval], count: int) -> tuple[Array, Array]:
    blank = np.zeros(count)
    return np.array([e.low + blank for e in intervals]), np.array(
        [e.high + blank for e in intervals]
    )


def enclose_system(step: Solve, values: Evaluator, count: int) -> list[Enclosure]:
    """Return an enclosure of each unknown over each of ``count`` boxes."""
    equations, rows = equations_of(step), np.arange(count)
    guesses = np.array(guesses_of(step, values, count))
    misses = equations.misses(values, list(guesses))
    # A point's own brackets must hold the root, so these are the ends that all points share.
    floor = _ends([values(low).range for low, _ in step.brackets], count)[1]
    ceiling = _ends([values(high).range for _, high in step.brackets], count)[0]
    radii, found = np.zeros(guesses.shape), np.zeros(count, bool)
    for turn in range(_INFLATIONS + 1):
        box = [Interval.point(g) + Interval(-r, r) for g, r in zip(guesses, radii, strict=True)]
        low, high = _ends(box, count)
        newton = _newton(_jacobian(equations, values, rows, low, high))
        moves, spread = newton.steps(misses), newton.spread(radii)
        reach = np.abs(_ends([move.range for move in moves], count)).max(axis=0) + spread
        found = (reach * (1 + rounding(0)) < radii).all(axis=0)
        if turn == _INFLATIONS or (found | np.isnan(reach).any(axis=0)).all():
            break
        radii = np.where(found, radii, 1.25 * reach + 1e-15 * np.abs(guesses))
    forms = [form for name in step.inputs if (form := values.named(name).form)]
    roots = [
        affine.total([constant(guess), move, Enclosure(Interval(-slack, slack))])
        for guess, move, slack in zip(guesses, moves, spread, strict=True)
    ]
    low, high = _ends([root.range for root in roots], count)
    found &= ((floor <= low) & (high <= ceiling)).all(axis=0)
    found &= _is_alone(step, values, np.flatnonzero(found), low, high)
    ranges = [root.range.only(found) for root in roots]
    return [
        affine.settled(ends, root.form, forms, relative=True) if root.form else Enclosure(ends)
        for ends, root in zip(ranges, roots, strict=True)
    ]


def _is_alone(
    step: Solve, values: Evaluator, rows: np.ndarray, first: Array, last: Array
) -> np.ndarray:
    """Whether the root that lies between ``first`` and ``last`` is the only one in the brackets."""
    equations, (unknowns, count) = equations_of(step), first.shape
    start, end = _ends([bracket_of(step, values, k) for k in range(unknowns)], count)
    low, high, alone = start[:, rows], end[:, rows], np.ones(count, bool)
    for turn in range(_HALVINGS_A_SIDE * unknowns):
        if not len(rows):
            break
        hull = np.minimum(low, first[:, rows]), np.maximum(high, last[:, rows])
        doubtful = ~_is_regular(_jacobian(equations, values, rows, *hull))
        rows, low, high = rows[doubtful], low[:, doubtful], high[:, doubtful]
        doubtful = ~_has_no_root(equations, values, rows, low, high)
        alone[np.bincount(rows[doubtful], minlength=count) > _MAX_PIECES] = False
        doubtful &= alone[rows]
        rows, low, high = rows[doubtful], low[:, doubtful], high[:, doubtful]
        side, upper, lower = turn % unknowns, low.copy(), high.copy()
        middle = np.nan_to_num(halved(low[side], high[side]))
        upper[side] = lower[side] = np.clip(middle, low[side], high[side])
        rows, low, high = np.tile(rows, 2), np.hstack([low, upper]), np.hstack([lower, high])
    alone[rows] = False
    return alone


def _has_no_root(
    equations: Equations, values: Evaluator, rows: np.ndarray, low: Array, high: Array
) -> np.ndarray:
    """A residual keeps its sign, or Newton's step leads out of the piece."""
    empty, pieces = np.zeros(len(rows), bool), list(map(Interval, low, high))
    if not len(rows):
        return empty
    over, defined = equations.over(values, rows, pieces, False), ~empty
    for residual in equations.residuals:
        empty, defined = empty | over(residual).range.signed, defined & over(residual).range.defined
    middles, radii = centred(Interval(low, high))
    centre = equations.over(values, rows, list(map(Interval.point, middles)), False)
    newton = _newton(_jacobian(equations, values, rows, low, high))
    moves = newton.steps(list(map(centre, equations.residuals)))
    for move, reach in zip(moves, (radii + newton.spread(radii)) * (1 + rounding(0)), strict=True):
        empty |= (move.range.low > reach) | (move.range.high < -reach)
    return empty & defined
