"""Finds the parameters that a model is linear in, which a start then need not guess."""

import math
from collections.abc import Mapping

import numpy as np
import sympy

from symphys.model.program.steps import Assign
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import gram_at
from symphys.training.problem.problem import Problem


def _degree(expression: sympy.Expr, degrees: Mapping[str, int]) -> int:
    """Return 0 for a constant, 1 for an affine expression, and more for any other."""
    if expression.is_Symbol:
        return degrees.get(expression.name, 0)
    inner = [_degree(argument, degrees) for argument in expression.args]
    return max(inner) if expression.is_Add else sum(inner) if expression.is_Mul else 2 * any(inner)


def _is_linear(problem: Problem, names: list[str]) -> bool:
    degrees = dict.fromkeys(names, 1)
    for step in problem.data.response.program.steps:
        if isinstance(step, Assign):
            degrees[step.name] = _degree(step.expression, degrees)
        else:
            degrees |= dict.fromkeys(step.outputs, 2 * any(map(degrees.get, step.inputs)))
    response = problem.data.response
    return (
        max(degrees.get(name, 0) for name in response.program.outputs[: len(response.expressions)])
        == 1
    )


def linear_coordinates(problem: Problem) -> np.ndarray:
    """Return the positions of parameters in which the residuals are jointly linear."""
    names: list[str] = []
    for name, param in problem.coordinates.free.items():
        if not param.log and _is_linear(problem, [*names, name]):
            names.append(name)
    return np.flatnonzero([slot.name in names for slot in problem.coordinates.slots])


def project(problem: Problem, vector: Array, linear: np.ndarray) -> tuple[Array, float]:
    """Return the vector with its linear coordinates at their best, and its cost."""
    point = problem.at(vector)
    if not linear.size or point.cost == math.inf:
        return vector, point.cost
    gram = gram_at(point, np.zeros(len(vector)), problem.space)
    strengths, held = gram.diagonal.copy(), np.ones(len(vector), bool)
    held[linear] = False
    if not (np.isfinite(strengths[linear]).all() and strengths[linear].all()):
        return vector, point.cost
    gram.hold(held)
    step = gram.inverse(np.where(held, 1.0, 1e-12 * strengths))(gram.gradient)
    moved = problem.space.clip(vector - step)
    cost = problem.at(moved).cost
    return (moved, cost) if cost < point.cost else (vector, point.cost)
