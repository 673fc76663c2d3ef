"""Scores and improves hundreds of starts at once, on a sample of the rows.

The parameters in which the measured quantities are linear are solved for after every step, as in
variable projection (Golub and Pereyra, 1973). So no start need guess them, and a factor such as
e^-500 follows its exponent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.model.program.compiled import Evaluator
from symphys.symbolic.atoms import Array, names_in, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training.problem.losses import Misfit, Poisson
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.linear import linear_names
from symphys.training.rows.targets import Target

_LONGEST_LOG_STEP = 4.0


class Swarm:
    """A problem with one value for each parameter, in the user's units, at many such points.

    Attributes
    ----------
    quantities
        For each target the name of what was measured, such as ``y`` for ``log(y)``.
    measured, observed, factors
        Those quantities, the targets and their weights, in shape (targets, rows).
    """

    def __init__(self, problem: Problem, targets: Sequence[Target]) -> None:
        response, losses = problem.data
        program, self.params = response.program, problem.coordinates.free
        self.known, self.counts = response.known, isinstance(losses[0], Poisson)
        self.observed, self.factors = (
            np.array([np.broadcast_to(loss[field], response.rows) for loss in losses])  # type: ignore[index]
            for field in (0, 1)
        )
        self.measured, self.weights = self.observed.copy(), self.factors.copy()
        self.outputs = list(program.outputs[: len(losses)])
        self.quantities = self.outputs.copy()
        defined = {name for step in program.steps for name in step.outputs}
        for place, target in enumerate(targets):
            name, *others = names_in(target.expression)
            if not (others or target.expression.is_Symbol) and name in defined:
                values = response.points.columns[name]
                slope = differentiate(target.expression, symbol(name))
                slopes = compile_expressions((name,), (slope,))(values)[0]
                self.quantities[place], self.measured[place] = name, np.nan_to_num(values)
                self.weights[place] *= np.nan_to_num(slopes, posinf=0, neginf=0)
        if self.counts:
            self.weights /= np.sqrt(np.maximum(self.observed, 1))
        linear = linear_names(program.steps, self.quantities, list(self.params))
        self.linear = np.array([name in linear for name in self.params])
        self.logs = np.array([param.log for param in self.params.values()])
        self.start = np.array([param.start for param in self.params.values()])
        unbounded = (-math.inf, math.inf)
        self.low, self.high = np.array([p.bounds or unbounded for p in self.params.values()]).T
        self.means, self.stiffness = np.zeros((2, len(self.params)))
        for prior, (loss, *_) in problem.residuals[1:]:
            if isinstance(loss, Misfit) and (name := str(prior.expressions[0])) in self.params:
                place = list(self.params).index(name)
                self.means[place], self.stiffness[place] = loss.observed[0], loss.factors
        strict = (part.strict for part in response.requires)
        self._evaluator = Evaluator(
            program.steps,
            [*self.outputs, *(self.quantities if self.quantities != self.outputs else ())],
            [*self.params, *(name for name, values in self.known.items() if values.ndim)],
            [name for name, values in self.known.items() if not values.ndim],
            list(self.params),
            margins=list(zip(program.outputs[len(losses) :], strict, strict=True)),
        )

    def _run(self, points: Array, rows: np.ndarray) -> Array:
        """Return an array of shape (points, 1 + parameters, outputs, rows)."""
        columns = [*np.repeat(points.T, len(rows), axis=1)]
        columns += [np.tile(v[rows], len(points)) for v in self.known.values() if v.ndim]
        found = self._evaluator(columns, [v for v in self.known.values() if not v.ndim])
        return found.reshape(*found.shape[:2], len(points), len(rows)).transpose(2, 1, 0, 3)

    def _linearised(self, points: Array, rows: np.ndarray) -> tuple[Array, Array]:
        """Return the cost at each point, and its residuals followed by their Jacobian."""
        found, observed = self._run(points, rows)[:, :, : len(self.outputs)], self.observed[:, rows]
        if self.counts:
            # The square root of a count has the same noise at any mean.
            roots = np.sqrt(found[:, :1])
            found, observed = found / np.maximum(roots, 1e-6), 2 * np.sqrt(observed)
            found[:, :1] = 2 * roots
        found[:, 0] -= observed
        system = self._with_priors(found * self.factors[:, rows], points)
        costs = np.einsum("kn,kn->k", system[:, 0], system[:, 0])
        return np.where(
            (costs < math.inf) & np.isfinite(points).all(axis=1), costs, math.inf
        ), system

    def _with_priors(self, system: Array, points: Array) -> Array:
        system = system.reshape(*system.shape[:2], -1)
        if not self.stiffness.any():
            return system
        priors = np.zeros((*system.shape[:2], len(self.params)))
        priors[:, 0], priors[:, 1:] = points - self.means, np.eye(len(self.params))
        return np.concatenate([system, priors * self.stiffness], axis=2)

    def costs(self, points: Array, rows: np.ndarray) -> Array:
        return self._linearised(points, rows)[0]

    def project(self, points: Array, rows: np.ndarray, free: np.ndarray) -> tuple[Array, ...]:
        """Solve for the free linear parameters. Returns the points, their costs and systems."""
        if not (linear := self.linear & free).any():
            return points, *self._linearised(points, rows)
        # From zero, as a step from a value that is far too large would lose every digit.
        points = np.where(linear, 0.0, points)
        found = self._run(points, rows)[:, [0, *(1 + np.flatnonzero(linear))], -len(self.outputs) :]
        system = np.zeros((len(points), 1 + len(linear), *found.shape[2:]))
        found[:, 0] -= self.measured[:, rows]
        system[:, np.r_[True, linear]] = found * self.weights[:, rows]
        points = points + _step(self._with_priors(system, points), linear, 1e-13)
        points = np.where(self.logs & (points <= 0), -1e-2 * points + 1e-300, points)
        points = np.clip(points, self.low, self.high)
        costs, system = self._linearised(points, rows)
        # A logarithm or a count needs a positive sum, which the user's signs are likely to give.
        signed = np.where(linear, np.copysign(points, self.start), points).clip(self.low, self.high)
        if (again := (costs == math.inf) & (signed != points).any(axis=1)).any():
            points[again] = signed[again]
            costs[again], system[again] = self._linearised(signed[again], rows)
        return points, costs, system

    def race(
        self, points: Array, rows: np.ndarray, free: np.ndarray, stages: Sequence[tuple[int, int]]
    ) -> tuple[Array, Array]:
        """Return the best points and their costs, in order.

        In each stage, so many of the best take so many Levenberg-Marquardt steps.
        """
        points, costs, system = self.project(points, rows, free)
        damping = np.full(len(points), 1e-2)
        # Half of them step by factors, which suits parameters of unknown size.
        by_factors = (np.arange(len(points)) % 2 == 0)[:, None] & ~self.linear | self.logs
        for count, steps in stages:
            best = np.argsort(costs)[:count]
            points, costs, system = points[best], costs[best], system[best]
            damping, by_factors = damping[best], by_factors[best]
            for _ in range(steps):
                # Linear parameters go undamped, so that the others move as if they were solved for.
                step = _step(system, free, 1e-13 + damping[:, None] * ~self.linear)
                factors = np.exp(np.clip(step / points, -_LONGEST_LOG_STEP, _LONGEST_LOG_STEP))
                trials = np.where(by_factors & (points != 0), points * factors, points + step)
                trials, lower, moved = self.project(trials.clip(self.low, self.high), rows, free)
                settled = not (np.abs(lower - costs) > 1e-4 * costs).any()
                gains = lower < costs
                points[gains], costs[gains] = trials[gains], lower[gains]
                system[gains] = moved[gains]
                damping *= np.where(gains, 0.15, 10)
                if settled:
                    break
        best = np.argsort(costs)
        return points[best], costs[best]


def _step(system: Array, free: np.ndarray, damping: Any) -> Array:
    """Return a damped Gauss-Newton step for each point. Columns of any size are safe to square."""
    system = system[:, np.r_[True, free]]
    sizes = np.abs(system).max(axis=2)
    if not np.isfinite(sizes).all():
        system = np.nan_to_num(system, copy=False, posinf=0, neginf=0)
        sizes = np.abs(system).max(axis=2)
    sizes[sizes < 1e-305] = math.inf
    system /= sizes[:, :, None]
    gram = system @ system.transpose(0, 2, 1)
    matrix, inner = gram[:, 1:, 1:], np.arange(free.sum())
    steps = np.zeros((len(system), len(free)))
    damping = (steps + damping)[:, free]
    matrix[:, inner, inner] = np.maximum(matrix[:, inner, inner], 1) * (1 + damping)
    solved = np.linalg.solve(matrix, gram[:, 1:, :1])[:, :, 0]
    steps[:, free] = np.nan_to_num(-solved * sizes[:, :1] / sizes[:, 1:], posinf=0, neginf=0)
    return steps
