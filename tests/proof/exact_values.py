"""Evaluates models in mpmath, sharing no arithmetic and no derivative rule with symphys."""

import math
from functools import lru_cache
from itertools import pairwise, product

import mpmath
import numpy as np
import sympy

from symphys import Net
from symphys.model.program.steps import Assign, Solve
from symphys.symbolic.atoms import Literal

mp = mpmath.mp.clone()
mp.dps = 150


class Undefined(Exception):
    pass


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


FUNCTIONS = {
    **{name: getattr(mp, name) for name in ("exp", "log", "log10", "sin", "cos", "tan", "atan")},
    **{name: getattr(mp, name) for name in ("sinh", "cosh", "asinh", "tanh")},
    "erf": lambda x: mp.erf(x) if abs(x) < 100 else mp.sign(x),
    **{name: getattr(mp, name) for name in ("asin", "acos", "acosh", "atanh", "log1p", "atan2")},
    **{name: getattr(mp, name) for name in ("expm1", "gamma", "lambertw")},
    # It is slow, and a root's bisection asks for one value hundreds of times.
    "erfc": lru_cache(lambda x: mp.erfc(max(min(x, 1e4), -1e4))),
    "lgamma": mp.loggamma,
    "hurwitz": lambda s, x: (-1) ** int(s) * mp.psi(int(s) - 1, x) / mp.factorial(s - 1),
    "sigmoid": sigmoid,
    "softplus": lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))),
    "silu": lambda x: x * sigmoid(x),
    "abs": abs,
    "relu": lambda x: max(x, mp.zero),
    "max": max,
    "min": min,
    "step": lambda x: (mp.sign(x) + 1) / 2,
    "spike": lambda x: mp.zero,
    "identity": lambda x: x,
}


def real(function, *arguments):
    try:
        value = function(*arguments)
    except (ZeroDivisionError, ValueError):
        raise Undefined from None
    if not isinstance(value, mp.mpf) or not mp.isfinite(value):
        raise Undefined
    return value


def evaluate(expression, values):
    if expression.is_Symbol:
        return values[expression.name]
    if isinstance(expression, Literal):
        return mp.mpf(expression.value)
    if expression.is_Atom:
        return +mp.pi if expression is sympy.pi else mp.mpf(expression.p) / expression.q
    arguments = [evaluate(argument, values) for argument in expression.args]
    if any(abs(argument) > 1e40 for argument in arguments):
        raise OverflowError
    if expression.is_Add or expression.is_Mul:
        return (mp.fsum if expression.is_Add else mp.fprod)(arguments)
    return real(mp.power if expression.is_Pow else FUNCTIONS[type(expression).__name__], *arguments)


def output(model, point, quantity=None):
    values = {name: mp.mpf(value) for name, value in point.items()}
    values |= {name: mp.mpf(param.value) for name, param in model.params.items()}
    return run(model.steps, values, quantity)[quantity or model.output]


def run(steps, values, until=None):
    for step in steps:
        if isinstance(step, Assign):
            results = [evaluate(step.expression, values)]
        elif isinstance(step, Solve):
            results = root(step, values)
        else:
            results = network(step, [values[name] for name in step.inputs], step.wrt)
        values.update(zip(step.outputs, results, strict=True))
        if until in values:
            break
    return values


def network(step, results, wrt):
    if any(abs(value) > 1e40 for value in results):
        raise OverflowError
    if wrt:
        gap = mp.mpf(2) ** -130
        above, below = (
            network(step, [x + side * (k == wrt[0]) for k, x in enumerate(results)], wrt[1:])
            for side in (gap, -gap)
        )
        return [(high - low) / (2 * gap) for high, low in zip(above, below, strict=True)]
    for weights, bias, activation in step.layers:
        sums = [mp.fdot(column, results) for column in weights.T.tolist()]
        results = list(map(FUNCTIONS[activation], map(mp.fadd, sums, bias.tolist())))
    return results


def root(step, values):
    def residuals(*unknowns):
        known = run(step.body, values | dict(zip(step.unknowns, unknowns, strict=True)))
        return [evaluate(each, known) for each in step.residuals]

    def residual(x):
        return residuals(x)[0]

    if len(step.unknowns) > 1:
        return list(mp.findroot(residuals, [0] * len(step.unknowns), maxsteps=60))
    low, high = (evaluate(end, values) for end in step.brackets[0])
    sign = mp.sign(residual(low))
    if sign * residual(high) > 0:
        raise Undefined
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if residual(middle) * sign > 0 else (low, middle)
    return [mp.findroot(residual, (low, high))]


def derivative(model, point, wrt, quantity=None):
    """Return central differences, which at a kink give the mean of its slopes, and their error."""
    step, total, size = mp.mpf(2) ** -130, 0, 0
    for signs in product((1, -1), repeat=len(wrt)):
        moved = {name: mp.mpf(value) for name, value in point.items()}
        for name, sign in zip(wrt, signs, strict=True):
            moved[name] += sign * step
        value = output(model, moved, quantity)
        total, size = total + math.prod(signs) * value, max(size, abs(value))
    result = total / (2 * step) ** len(wrt)
    return result, 1e-25 * (1 + abs(result)) + 1e-28 * size


def random_net(random, inputs, hidden, activation="tanh", gain=1.0):
    shapes = list(pairwise([len(inputs), *hidden, 1]))
    weights = [gain * random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    return Net.from_weights(inputs, weights, [random.normal(size=b) for _, b in shapes], activation)
