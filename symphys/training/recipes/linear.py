"""Finds the parameters that a model is linear in, which a start then need not guess."""

import math
from collections.abc import Mapping

import numpy as np
import sympy

from symphys.model.program.steps import Assign
from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Problem


def _degree(expression: sympy.Expr, degrees: Mapping[str, int]) -> int:
    """Return 0 for a constant, 1 for an affine expression, and more for any other."""
    if expression.is_Symbol:
        return degrees.get(expression.name, 0)
    inner = [_degree(argument, degrees) for argument in expression.args]
    return max(inner) if expression.is_Add else sum(inner) if expression.is_Mul else 2 * any(inner)


def _is_linear(problem: Problem, names: list[str]) -> bool:
    degrees = dict.fromkeys(names, 1)
    for step in problem.steps:
        if isinstance(step, Assign):
            degrees[step.name] = _degree(step.expression, degrees)
        else:
            degrees |= dict.fromkeys(step.outputs, 2 * any(map(degrees.get, step.inputs)))
    return degrees.get(problem.output) == 1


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
    gradient, gram = point.normal()
    gram = gram[np.ix_(linear, linear)]
    scale = np.sqrt(gram.diagonal())
    if not (np.isfinite(gram).all() and scale.all()):
        return vector, point.cost
    moved = vector.copy()
    balanced = gram / scale / scale[:, None] + 1e-12 * np.eye(len(linear))
    moved[linear] -= np.linalg.solve(balanced, gradient[linear] / scale) / scale
    moved = np.clip(moved, problem.coordinates.low, problem.coordinates.high)
    cost = problem.at(moved).cost
    return (moved, cost) if cost < point.cost else (vector, point.cost)
