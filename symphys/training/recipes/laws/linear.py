"""Finds the parameters that a model is linear in, which a start then need not guess."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from symphys.model.program.steps import Assign, Step
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import gram_at
from symphys.training.problem.problem import Problem


def _degree(expression: sympy.Expr, degrees: Mapping[str, int]) -> int:
    """Return 0 for a constant, 1 for an affine expression, and more for any other."""
    if expression.is_Symbol:
        return degrees.get(expression.name, 0)
    inner = [_degree(argument, degrees) for argument in expression.args]
    return max(inner) if expression.is_Add else sum(inner) if expression.is_Mul else 2 * any(inner)


def _is_linear(steps: Sequence[Step], outputs: Sequence[str], names: list[str]) -> bool:
    degrees = dict.fromkeys(names, 1)
    for step in steps:
        if isinstance(step, Assign):
            degrees[step.name] = _degree(step.expression, degrees)
        else:
            degrees |= dict.fromkeys(step.outputs, 2 * any(map(degrees.get, step.inputs)))
    return max(degrees.get(name, 0) for name in outputs) == 1


def linear_names(steps: Sequence[Step], outputs: Sequence[str], among: Sequence[str]) -> list[str]:
    """Return some of the parameters, in which the outputs are jointly linear."""
    names: list[str] = []
    for name in among:
        if _is_linear(steps, outputs, [name]) and _is_linear(steps, outputs, [*names, name]):
            names.append(name)
    return names


def linear_coordinates(problem: Problem) -> np.ndarray:
    """Return the positions of parameters in which the residuals are jointly linear."""
    coordinates, response = problem.coordinates, problem.data.response
    steps, outputs = response.program.steps, response.program.outputs[: len(response.expressions)]
    plain = [name for name, param in coordinates.free.items() if not param.log]
    if states := coordinates.model.states:
        texts = [text for state in states.values() for text in (state.rate, state.initial)]
        used = {name for step in coordinates.model.draft(*texts).steps for name in step.inputs}
        plain = [name for name in plain if name not in used]
    names = linear_names(steps, outputs, plain)
    return np.flatnonzero([slot.name in names for slot in coordinates.slots])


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
