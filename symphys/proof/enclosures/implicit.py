"""Encloses an implicit node, after showing that its bracket holds exactly one root.

With several roots the solver could jump between them, and a slope would say nothing about the
jump. So the node counts as undefined on a box until the root is known to be alone.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from symphys.errors import SymphysError
from symphys.model.program.brackets import halved
from symphys.model.program.steps import Solve
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator, constant, power
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.residuals import bracket_of, equations_of, guesses_of
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.trees import adopt

_MAX_HALVINGS = 60
_MAX_PIECES = 48
_STRIDES = np.array([1.02, 1.2, 1.6, 2.5, 5, 20, 1e3])[:, None]


@lru_cache(maxsize=256)
def _written_at_ends(step: Solve) -> tuple[sympy.Expr, ...]:
    """With an end written in, terms of the residual may cancel."""
    try:
        ends = step.brackets[0]
        return tuple(adopt(step.residual.xreplace({symbol(step.name): end})) for end in ends)
    except SymphysError:
        return (apply("log", sympy.S.Zero),) * 2


def _at_ends(step: Solve, values: Evaluator) -> list[Interval]:
    if step.is_simple:
        return [values(end).range for end in _written_at_ends(step)]
    return [_residual(step, values, values(end).range) for end in step.brackets[0]]


def _residual(step: Solve, values: Evaluator, trial: Interval) -> Interval:
    equations = equations_of(step)
    return equations.over(values, slice(None), [trial], False)(equations.residuals[0]).range


def direction_of(step: Solve, values: Evaluator, count: int) -> Array:
    """Return the sign with which the residual crosses zero at its one root, or NaN."""
    equation, (start, end) = equations_of(step), step.brackets[0]
    first, last = _at_ends(step, values)
    rising = (first.high <= 0) & (last.low >= 0)
    falling = (first.low >= 0) & (last.high <= 0)
    ordered = values(end - start).range.low >= 0
    direction = np.where(ordered & (rising | falling), np.where(rising, 1.0, -1.0), np.nan)
    direction = direction + np.zeros(count)
    # A continuous function that crosses zero only upward crosses it only once.
    rows = np.flatnonzero(~np.isnan(direction))
    bracket = bracket_of(step, values)[rows]
    low, high = (end + np.zeros(len(rows)) for end in (bracket.low, bracket.high))
    for _ in range(_MAX_HALVINGS):
        if not len(rows):
            break
        pieces = equation.over(values, rows, [Interval(low, high)])
        residual, slope = pieces(equation.residuals[0]).range, pieces(equation.slope).range
        steep = np.where(direction[rows] > 0, slope.positive, slope.negative)
        steep &= np.isfinite(slope.magnitude) | (not equation.may_jump)
        doubtful = ~(residual.signed | (residual.defined & steep))
        direction[np.bincount(rows[doubtful], minlength=count) > _MAX_PIECES] = np.nan
        doubtful &= ~np.isnan(direction[rows])
        rows, low, high = rows[doubtful], low[doubtful], high[doubtful]
        middle = np.clip(np.nan_to_num(halved(low, high)), low, high)
        rows, low, high = np.tile(rows, 2), np.append(low, middle), np.append(middle, high)
    direction[rows] = np.nan
    return direction


def enclose_root(step: Solve, values: Evaluator, count: int) -> Enclosure:
    """Return an enclosure of the root over each of ``count`` boxes."""
    equation = equations_of(step)
    direction = values.knowledge.roots.get(step.unknowns[0]) or direction_of(step, values, count)
    bracket = bracket_of(step, values).only(~np.isnan(direction + np.zeros(count)))
    guess = guesses_of(step, values, count)[0]
    guess = np.where(np.isfinite(guess), guess, halved(bracket.low, bracket.high))
    guess = np.clip(np.nan_to_num(guess), bracket.low, bracket.high)
    interval = _fenced(step, values, guess, direction, bracket)

    # The mean value theorem between the guess and the root gives one step of Newton's method.
    guess = np.clip(guess, interval.low, interval.high)
    miss = equation.misses(values, [guess])[0]
    slope = equation.over(values, slice(None), [interval])(equation.slope).range
    correction = affine.product(miss, power(Enclosure(-slope), constant(-1)))
    newton = affine.total([constant(guess), correction])
    interval = interval.within(newton.range)
    forms = [form for name in step.inputs if (form := values.named(name).form)]
    if not newton.form:
        return Enclosure(interval)
    return affine.settled(interval, newton.form, forms, relative=True)


def _fenced(
    step: Solve, values: Evaluator, guess: Array, direction: Any, bracket: Interval
) -> Interval:
    """Narrow the bracket to the nearest trial values at which the residual has a certain sign."""
    equation, (start, end) = equations_of(step), step.brackets[0]
    centre = equation.over(values, slice(None), [Interval.point(guess)])
    slope = np.abs(affine.centred(centre(equation.slope).range)[0])
    reach = centre(equation.residuals[0]).range.magnitude / slope + 1e-15 * np.abs(guess)
    strides = np.concatenate([-_STRIDES, _STRIDES]) * reach
    trials = np.concatenate([guess + strides, guess * np.exp(strides / guess)])
    trials = np.clip(trials, bracket.low, bracket.high)
    residual = _residual(step, values, Interval.point(trials))
    rising = direction > 0
    under = np.where(rising, residual.high <= 0, residual.low >= 0)
    over = np.where(rising, residual.low >= 0, residual.high <= 0)
    # Past the far end of a point's own bracket, the residual's sign says nothing.
    under &= trials <= values(end).range.low
    over &= trials >= values(start).range.high
    return bracket.within(
        Interval(
            np.where(under, trials, -np.inf).max(axis=0), np.where(over, trials, np.inf).min(axis=0)
        )
    )
