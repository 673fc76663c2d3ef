"""Lowers the weight decay from one start, for as long as that promises less error on new rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import is_wide, occam_factor
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.jolts import IDLE, jolted
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import is_settled, marquardt
from symphys.training.problem.leverage import left_out
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.requirements import slide
from symphys.training.recipes.preparation import start
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import hold_out

DECAYS = (*10.0 ** np.arange(0, -4, -0.5), *10.0 ** np.arange(-4, -13, -1), 1e-15, 1e-19, 1e-24)
_PATIENCE = 3
_EXACT, _ROUNDING = 1e-24, 1e-16
_LEAST_FOR_LBFGS = 5e-8


class Stop(NamedTuple):
    """A point of the path, with an estimate of its cost on new rows."""

    solution: Solution
    decay: float
    score: float


def suits_marquardt(problem: Problem) -> bool:
    return work_of(problem) <= 4e9 and (problem.data.response.width <= 1500 or _is_wide(problem))


def _is_wide(problem: Problem) -> bool:
    return is_wide(problem.space, _values(problem))


def _values(problem: Problem) -> int:
    return sum(residual.response.rows * len(residual.losses) for residual in problem.residuals)


def work_of(problem: Problem) -> float:
    """Roughly the multiplications in one step of Levenberg-Marquardt."""
    size, rows = problem.data.response.width, _values(problem)
    # Building a Jacobian costs about as much for each entry as 300 of a matrix product's steps.
    return (rows + size) * (rows * (rows + 300) if _is_wide(problem) else size**2)


def refine(
    problem: Problem, vector: Array, effort: int, newton: bool, most: float = math.inf
) -> Solution:
    """Minimise under the problem's prior, by Levenberg-Marquardt or by L-BFGS."""
    if not newton:
        return lbfgs(problem, vector, int(min(10 * effort, most)), 1e-4)
    found = marquardt(problem, vector, int(min(effort, most)), 1e-4)
    return slide(problem, found) if found.blocked and len(vector) < 200 else found


def refit(problem: Problem, vector: Array) -> Solution:
    """Follow a small change of the problem."""
    return refine(problem, vector, 20, suits_marquardt(problem))


def revived(
    problem: Problem, vector: Array, decay: float, random: np.random.Generator, idle: float = IDLE
) -> Array:
    """Jolt the idle weights, unless the model would then have no value."""
    moved = jolted(vector, problem.space, decay, random, idle)
    return moved if (moved != vector).any() and problem.cost(moved) < math.inf else vector


class RidgePath:
    """One start's way down the decays. With ``newton`` None, L-BFGS goes first."""

    def __init__(
        self, problem: Problem, rows: Observations, random: np.random.Generator, steps: int | None
    ) -> None:
        self.problem, self.rows, self.random, self.left = problem, rows, random, steps or math.inf
        self.effort = 40 if problem.coordinates.size < 300 else 15

    def refine(
        self, problem: Problem, decay: float, vector: Array, effort: int, newton: bool
    ) -> Solution:
        problem = problem.under(problem.coordinates.decay(decay))
        found = refine(problem, vector, effort, newton, self.left)
        self.left -= found.steps
        return found

    def follow(self, vector: Array, newton: bool | None, decays: Sequence[float] = DECAYS) -> Stop:
        problem = training = judge = self.problem
        on_trial, newton = newton is None, bool(newton)
        if not newton:
            held, kept = hold_out(self.rows.clusters, 1 / 6, self.random)
            training, judge = problem.take(kept), problem.take(held)
            decays = [decay for decay in decays if decay > _LEAST_FOR_LBFGS]
        best, since_best = None, 0
        for decay in progress(decays, "weight decay"):
            vector = revived(problem, vector, decay, self.random)
            found = self.refine(training, decay, vector, self.effort, newton)
            vector = found.vector
            score = self.score(vector, decay) if newton else judge.cost(vector)
            since_best += 1
            if best is None or score < best.score:
                since_best *= best is not None and score > 0.97 * best.score
                best = Stop(found, decay, score)
            if (since_best >= _PATIENCE and decay < 5e-3) or score < _EXACT or self.left <= 0:
                break
        assert best
        vector = best.solution.vector
        if problem.cost(vector) == math.inf:
            vector = start(problem, problem.coordinates.start, 0, self.random)
        elif on_trial and since_best < _PATIENCE and self.left > 0:
            # Noise would have ended the path by now, and clean data repay the dearer solver.
            return self.follow(vector, True, [decay for decay in DECAYS if decay < 5e-4])
        return best._replace(
            solution=self.refine(problem, best.decay, vector, 3 * self.effort, newton)
        )

    def score(self, vector: Array, decay: float) -> float:
        """Estimate the cost on new rows, from the linearised fit."""
        point, ridge = self.problem.at(vector), self.problem.coordinates.decay(decay).strengths
        if point.cost == math.inf:
            return math.inf
        if point.cost < _ROUNDING and self.rows.count > 2 * len(vector):
            # So few weights cannot pass through so many rows by chance.
            return point.cost
        clusters = self.rows.clusters
        if clusters.max() + 1 < 0.8 * len(clusters) and not self.problem.space.groups:
            return float(np.nan_to_num((left_out(point, ridge, clusters) ** 2).sum(), nan=np.inf))
        # Generalised maximum likelihood (Wahba, Annals of Statistics 13, 1985). Unlike generalised
        # cross-validation, it is not taken in by a wild network that passes through every row.
        space = self.problem.space
        spare = max(len(point.residuals) - int(np.count_nonzero(~space.is_weight)), 1)
        penalised = point.cost + float(ridge @ vector**2)
        return penalised * math.exp(min(occam_factor(point, ridge, space) / spare, 700))


def settled(problem: Problem, vector: Array) -> bool:
    """Whether refitting the last layers and the physics would gain little, on a sample of rows."""
    if (every := 1 + problem.rows // 600) > 1:
        prior = problem.prior._replace(strengths=problem.prior.strengths / every)
        problem = problem.take(slice(None, None, every)).under(prior)
    return is_settled(problem, vector, problem.coordinates.is_linear)
