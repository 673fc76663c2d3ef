"""Fits the constants of many small formulas, by variable projection.

A formula is a tape with one row an instruction: its operation, an index, a number, and whether
that number is free. An instruction works on the one before it; a sum or a product also on the one
at its index. The coefficients of the outermost terms are solved for exactly at each step.

A search fits some ten thousand formulas, each once. Lowering one for the models' own evaluator
would take ten times as long as fitting it does here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.cache import compiled, helper
from symphys.kernels.loops import dot
from symphys.symbolic.atoms import Array

NUMBER, INPUT, POWER, ADD, MULTIPLY, TERM, EXP, LOG, TANH, SINH, COSH, SIN, COS = range(13)
STEPS = 30
_GREATEST_POWER = 16.0


class Misfit(NamedTuple):
    """A formula's residuals, as a linear function of its values at some points.

    The values are multiplied by ``weights``, or by ``mixing`` if that has rows. Their part along
    each row of ``absorbed`` is then removed, and what is left is compared with ``observed``.
    """

    points: Array
    logarithms: Array
    weights: Array
    mixing: Array
    absorbed: Array
    observed: Array


@helper
def _remove(values: Array, direction: Array, share: float) -> None:
    for i in range(len(values)):
        values[i] -= share * direction[i]


@helper
def _mapped(misfit: Misfit, values: Array, out: Array) -> None:
    if len(misfit.mixing):
        for i in range(len(out)):
            out[i] = dot(misfit.mixing[i], values)
    else:
        for i in range(len(out)):
            out[i] = misfit.weights[i] * values[i]
    for k in range(len(misfit.absorbed)):
        _remove(out, misfit.absorbed[k], dot(misfit.absorbed[k], out))


@helper
def _power(base: Array, logarithms: Array, known: bool, row: Array, out: Array) -> bool:
    """Raise to a power, unless the base changes sign where that makes a pole."""
    power, count = row[2], len(out)
    if not row[3] and power == int(power):
        if power < 0:
            for i in range(count):
                if not base[i] * base[0] > 0:
                    return False
        for i in range(count):
            out[i] = base[i]
        for _ in range(int(abs(power)) - 1):
            for i in range(count):
                out[i] *= base[i]
        if power < 0:
            for i in range(count):
                out[i] = 1 / out[i]
        return True
    if not known:
        for i in range(count):
            logarithms[i] = math.log(base[i]) if base[i] > 0 else math.nan
    for i in range(count):
        out[i] = math.exp(power * logarithms[i])
    return abs(power) < _GREATEST_POWER


@helper
def _forward(tape: Array, misfit: Misfit, values: Array, logarithms: Array) -> bool:
    for k in range(len(tape)):
        code, index, out, last = tape[k, 0], int(tape[k, 1]), values[k], values[k - 1]
        if code == NUMBER:
            for i in range(len(out)):
                out[i] = tape[k, 2]
        elif code == INPUT:
            if not _power(misfit.points[index], misfit.logarithms[index], True, tape[k], out):
                return False
        elif code == POWER:
            if not _power(last, logarithms[k], False, tape[k], out):
                return False
        elif code == ADD:
            for i in range(len(out)):
                out[i] = values[index, i] + last[i]
        elif code == MULTIPLY:
            for i in range(len(out)):
                out[i] = values[index, i] * last[i]
        elif code == TERM:
            if not dot(last, last) < math.inf:
                return False
        else:
            for i in range(len(out)):
                out[i] = _function(code, last[i])
    return True


@helper
def _function(code: float, value: float) -> float:
    if code == EXP:
        return math.exp(value)
    if code == LOG:
        return math.log(value) if value > 0 else math.nan
    if code >= SIN:
        return math.sin(value) if code == SIN else math.cos(value)
    if code == TANH:
        return math.tanh(value)
    return math.sinh(value) if code == SINH else math.cosh(value)


@helper
def _slope(code: float, value: float, result: float) -> float:
    if code == EXP:
        return result
    if code == LOG:
        return 1 / value
    if code >= SIN:
        return math.cos(value) if code == SIN else -math.sin(value)
    if code == TANH:
        return 1 - result**2
    return math.cosh(value) if code == SINH else math.sinh(value)


@helper
def _backward(tape: Array, misfit: Misfit, values: Array, logarithms: Array, slopes: Array) -> None:
    """Leave in the row of each free number the formula's slope by that number."""
    for k in range(len(tape) - 1, -1, -1):
        code, index, number = tape[k, 0], int(tape[k, 1]), tape[k, 2]
        own, passed, out, last = slopes[k], slopes[k - 1], values[k], values[k - 1]
        if code == TERM:
            for i in range(len(own)):
                passed[i] = number
        elif code == ADD:
            for i in range(len(own)):
                passed[i] = slopes[index, i] = own[i]
        elif code == MULTIPLY:
            for i in range(len(own)):
                passed[i], slopes[index, i] = own[i] * values[index, i], own[i] * last[i]
        elif code == POWER:
            for i in range(len(own)):
                passed[i] = own[i] * number * out[i] / last[i] if last[i] else 0.0
                own[i] *= out[i] * logarithms[k, i]
        elif code == INPUT and tape[k, 3]:
            for i in range(len(own)):
                own[i] *= out[i] * misfit.logarithms[index, i] if out[i] else 0.0
        elif code >= EXP:
            for i in range(len(own)):
                passed[i] = own[i] * _slope(code, last[i], out[i])


@helper
def _project(
    tape: Array, terms: Any, misfit: Misfit, values: Array, basis: Array, small: Array, left: Array
) -> float:
    """Solve for the outer coefficients. Leave their orthonormal basis and the residuals."""
    for i in range(len(left)):
        left[i] = misfit.observed[i]
    for t in range(len(terms)):
        _mapped(misfit, values[terms[t] - 1], basis[t])
        size = dot(basis[t], basis[t])
        for s in range(t):
            small[s, t] = dot(basis[s], basis[t])
            _remove(basis[t], basis[s], small[s, t])
        small[t, t] = math.sqrt(dot(basis[t], basis[t]))
        if not small[t, t] ** 2 > 1e-14 * size:
            return math.inf
        for i in range(len(left)):
            basis[t, i] /= small[t, t]
        tape[terms[t], 2] = dot(basis[t], left)
        _remove(left, basis[t], tape[terms[t], 2])
    for t in range(len(terms) - 1, -1, -1):
        for s in range(t + 1, len(terms)):
            tape[terms[t], 2] -= small[t, s] * tape[terms[s], 2]
        tape[terms[t], 2] /= small[t, t]
    return dot(left, left)


@helper
def _damped_step(gram: Array, count: int, damping: float, work: Array) -> None:
    """Solve the damped normal equations, whose right side is the column after the matrix."""
    for a in range(count):
        for b in range(count + 1):
            work[a, b] = gram[a, b]
        work[a, a] = gram[a, a] * (1 + damping) + 1e-300
    for a in range(count):
        for b in range(count):
            if b != a:
                _remove(work[b, : count + 1], work[a], work[b, a] / work[a, a])
    for a in range(count):
        work[a, count] /= work[a, a]


@compiled()
def fit_tapes(tapes: Array, ends: Any, misfit: Misfit, steps: int) -> Any:
    """Fit each tape in place. Return their costs, and the last one's slopes."""
    longest, start = 1, 0
    for end in ends:
        longest, start = max(longest, end - start), end
    shape, rows = (longest, misfit.points.shape[1]), len(misfit.observed)
    values, logarithms, slopes = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    basis, left, costs = np.zeros((longest + 1, rows)), np.zeros(rows), np.zeros(len(ends))
    square = (longest, longest + 1)
    small, gram, work = np.zeros(square), np.zeros(square), np.zeros(square)
    places, kept = np.zeros((2, longest), np.int64), np.zeros(longest)
    start = outer = count = 0
    for which in range(len(ends)):
        tape, start, outer, count = tapes[start : ends[which]], ends[which], 0, 0
        for k in range(len(tape)):
            if tape[k, 0] == TERM:
                places[0, outer], outer = k, outer + 1
            elif tape[k, 3]:
                places[1, count], count = k, count + 1
        terms, free = places[0, :outer], places[1, :count]
        best, damping, settled = math.inf, 1e-2, False
        for step in range(steps + 1):
            cost = math.inf
            if _forward(tape, misfit, values, logarithms):
                cost = _project(tape, terms, misfit, values, basis, small, left)
            if cost < best:
                settled = not count or (cost > best * (1 - 1e-3) and damping < 0.1)
                best, damping = cost, damping / 8
                for k in range(len(tape)):
                    kept[k] = tape[k, 2]
                if settled:
                    break
                _backward(tape, misfit, values, logarithms, slopes)
                for a in range(count):
                    column = basis[outer + a]
                    _mapped(misfit, slopes[free[a]], column)
                    for t in range(outer):
                        _remove(column, basis[t], dot(basis[t], column))
                    for b in range(a + 1):
                        gram[a, b] = gram[b, a] = dot(column, basis[outer + b])
                    gram[a, count] = dot(column, left)
            elif not step or damping > 1e3 or cost < best * (1 + 1e-9):
                break
            else:
                damping = max(damping * 10, 1e-3)
            _damped_step(gram, count, damping, work)
            for a in range(count):
                tape[free[a], 2] = kept[free[a]] + work[a, count]
        costs[which] = best
        for k in range(len(tape) if best < math.inf else 0):
            tape[k, 2] = kept[k]
    return costs, basis[: outer + count]


@compiled()
def evaluate_tape(tape: Array, misfit: Misfit) -> Array:
    """Return a formula's values at the points, or NaN if it has a pole among them."""
    shape = (len(tape), misfit.points.shape[1])
    values, total = np.zeros(shape), np.zeros(shape[1])
    defined = _forward(tape, misfit, values, np.zeros(shape))
    for k in range(len(tape)):
        if tape[k, 0] == TERM:
            _remove(total, values[k - 1], -tape[k, 2] if defined else math.nan)
    return total
