"""Encloses an implicit node, after showing that its bracket holds exactly one root.

With several roots the solver could jump between them, and a slope would say nothing about the
jump. So the node counts as undefined on a box until the root is known to be alone.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.errors import SymphysError
from symphys.model.program.brackets import halved
from symphys.model.program.roots import solver
from symphys.model.program.steps import Solve
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator, constant, power
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.trees import adopt, differentiate

_MAX_HALVINGS = 60
_MAX_PIECES = 48
_STRIDES = np.array([1.02, 1.2, 1.6, 2.5, 5, 20, 1e3])[:, None]


class Equation(NamedTuple):
    """A residual of a trial value, which unlike the root may be anywhere in the bracket."""

    trial: sympy.Symbol
    residual: sympy.Expr
    slope: sympy.Expr
    at_ends: tuple[sympy.Expr, ...]


@lru_cache(maxsize=256)
def equation_of(step: Solve) -> Equation:
    root, trial = symbol(step.name), symbol(f"`trial {step.name}")
    residual = step.residual.xreplace({root: trial})
    try:
        at_ends = tuple(adopt(step.residual.xreplace({root: end})) for end in (step.low, step.high))
    except SymphysError:
        at_ends = (apply("log", sympy.S.Zero),) * 2
    return Equation(trial, residual, differentiate(residual, trial), at_ends)


def bracket_of(step: Solve, values: Evaluator) -> Interval:
    """Return an interval that holds the bracket of every point in each box."""
    low, high = values(step.low).range, values(step.high).range
    hull = Interval(low.low, high.high, low.positive | high.negative)
    hull = hull.within(values.knowledge.ranges.get(equation_of(step).trial, hull))
    return hull.only(low.defined & high.defined)


def direction_of(step: Solve, values: Evaluator, count: int) -> Array:
    """Return the sign with which the residual crosses zero at its one root, or NaN."""
    equation = equation_of(step)
    first, last = (values(end).range for end in equation.at_ends)
    rising = (first.high <= 0) & (last.low >= 0)
    falling = (first.low >= 0) & (last.high <= 0)
    ordered = values(step.high - step.low).range.low >= 0
    direction = np.where(ordered & (rising | falling), np.where(rising, 1.0, -1.0), np.nan)
    direction = direction + np.zeros(count)
    # A continuous function that crosses zero only upward crosses it only once.
    rows = np.flatnonzero(~np.isnan(direction))
    bracket = bracket_of(step, values)[rows]
    low, high = (end + np.zeros(len(rows)) for end in (bracket.low, bracket.high))
    for _ in range(_MAX_HALVINGS):
        if not len(rows):
            break
        pieces = _trying(equation, values, rows, Interval(low, high))
        residual, slope = pieces(equation.residual).range, pieces(equation.slope).range
        steep = np.where(direction[rows] > 0, slope.positive, slope.negative)
        doubtful = ~(residual.signed | (residual.defined & steep))
        direction[np.bincount(rows[doubtful], minlength=count) > _MAX_PIECES] = np.nan
        doubtful &= ~np.isnan(direction[rows])
        rows, low, high = rows[doubtful], low[doubtful], high[doubtful]
        middle = np.clip(np.nan_to_num(halved(low, high)), low, high)
        rows, low, high = np.tile(rows, 2), np.append(low, middle), np.append(middle, high)
    direction[rows] = np.nan
    return direction


def _trying(equation: Equation, values: Evaluator, rows: Any, trial: Interval) -> Evaluator:
    pieces = values.ranges_at(rows)
    pieces.bind(equation.trial, Enclosure(trial))
    return pieces


def enclose_root(step: Solve, values: Evaluator, count: int) -> Enclosure:
    """Return an enclosure of the root over each of ``count`` boxes."""
    equation = equation_of(step)
    direction = values.knowledge.roots.get(step.name) or direction_of(step, values, count)
    bracket = bracket_of(step, values).only(~np.isnan(direction + np.zeros(count)))
    centres = [
        affine.centred(values.named(name).range)[0] + np.zeros(count) for name in step.inputs
    ]
    guess = solver(step)(*centres)[0]
    guess = np.where(np.isfinite(guess), guess, halved(bracket.low, bracket.high))
    guess = np.clip(np.nan_to_num(guess), bracket.low, bracket.high)
    interval = _fenced(step, values, guess, direction, bracket)

    # The mean value theorem between the guess and the root gives one step of Newton's method.
    guess = np.clip(guess, interval.low, interval.high)
    near = Evaluator({name: values.values[name] for name in values.given}, values.knowledge)
    near.bind(equation.trial, constant(guess))
    miss = near(equation.residual)
    slope = _trying(equation, values, slice(None), interval)(equation.slope).range
    correction = affine.product(miss, power(Enclosure(-slope), constant(-1)))
    newton = affine.total([constant(guess), correction])
    interval = interval.within(newton.range)
    forms = [form for name in step.inputs if (form := values.named(name).form)]
    if not newton.form:
        return Enclosure(interval)
    return affine.settled(interval, newton.form, forms)


def _fenced(
    step: Solve, values: Evaluator, guess: Array, direction: Any, bracket: Interval
) -> Interval:
    """Narrow the bracket to the nearest trial values at which the residual has a certain sign."""
    equation = equation_of(step)
    centre = _trying(equation, values, slice(None), Interval.point(guess))
    slope = np.abs(affine.centred(centre(equation.slope).range)[0])
    reach = centre(equation.residual).range.magnitude / slope + 1e-15 * np.abs(guess)
    strides = np.concatenate([-_STRIDES, _STRIDES]) * reach
    trials = np.concatenate([guess + strides, guess * np.exp(strides / guess)])
    trials = np.clip(trials, bracket.low, bracket.high)
    residual = _trying(equation, values, slice(None), Interval.point(trials))(equation.residual)
    rising = direction > 0
    under = np.where(rising, residual.range.high <= 0, residual.range.low >= 0)
    over = np.where(rising, residual.range.low >= 0, residual.range.high <= 0)
    # Past the far end of a point's own bracket, the residual's sign says nothing.
    under &= trials <= values(step.high).range.low
    over &= trials >= values(step.low).range.high
    return bracket.within(
        Interval(
            np.where(under, trials, -np.inf).max(axis=0), np.where(over, trials, np.inf).min(axis=0)
        )
    )
