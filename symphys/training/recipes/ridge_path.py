"""The recipe for networks that the data pin down: lower the weight decay while that pays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import degrees_of_freedom, is_wide
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import is_settled, marquardt
from symphys.training.problem.leverage import left_out
from symphys.training.problem.neighbours import pattern
from symphys.training.problem.observations import Observations
from symphys.training.problem.points import hold_out
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.requirements import slide
from symphys.training.recipes.preparation import prepare, rescaled, start
from symphys.training.recipes.solved import Options, Solved

_DECAYS = (*10.0 ** np.arange(0, -4, -0.5), *10.0 ** np.arange(-4, -13, -1), 1e-15, 1e-19, 1e-24)
_PATIENCE = 3
_INFLATION = 1.4
"""Generalised cross-validation undersmooths small data unless each degree of freedom costs more."""
_EXACT = 1e-24
_CHEAP_STEP = 2e8
_LEAST_FOR_LBFGS = 5e-8
_RESCALINGS = 4
_WEAK_DECAYS = (1e-6, 1e-3)
_PLAIN_PATTERN = 1.5
"""In standard errors. Residuals with less pattern leave another start little to find."""
_CLEARLY_BETTER = 0.9


class Stop(NamedTuple):
    """A point of the path, with an estimate of its cost on new rows."""

    solution: Solution
    decay: float
    score: float


def suits_marquardt(problem: Problem) -> bool:
    return _work(problem) <= 4e9 and (problem.data.response.width <= 1500 or _is_wide(problem))


def _is_wide(problem: Problem) -> bool:
    return is_wide(problem.space, _values(problem))


def _values(problem: Problem) -> int:
    return sum(residual.response.rows * len(residual.losses) for residual in problem.residuals)


def _work(problem: Problem) -> float:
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


class _Path:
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

    def follow(self, vector: Array, newton: bool | None, decays: Sequence[float] = _DECAYS) -> Stop:
        problem, space = self.problem, self.problem.space
        training = judge = problem
        on_trial, newton = newton is None, bool(newton)
        if not newton:
            held, kept = hold_out(self.rows.clusters, 1 / 6, self.random)
            training, judge = problem.take(kept), problem.take(held)
            decays = [decay for decay in decays if decay > _LEAST_FOR_LBFGS]
        best, since_best = None, 0
        for decay in progress(decays, "weight decay"):
            # Strong decay sends idle units to exactly zero, where no gradient could revive them.
            idle = space.is_weight & (np.abs(vector) < 1e-3)
            jolt = self.random.standard_normal(len(vector)) * min(0.1, math.sqrt(decay))
            if idle.any() and problem.cost(nudged := space.clip(vector + idle * jolt)) < math.inf:
                vector = nudged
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
            return self.follow(vector, True, [decay for decay in _DECAYS if decay < 5e-4])
        return best._replace(
            solution=self.refine(problem, best.decay, vector, 3 * self.effort, newton)
        )

    def score(self, vector: Array, decay: float) -> float:
        """Estimate the cost on new rows, from the linearised fit."""
        point, ridge = self.problem.at(vector), self.problem.coordinates.decay(decay).strengths
        if point.cost == math.inf:
            return math.inf
        clusters = self.rows.clusters
        if clusters.max() + 1 < 0.8 * len(clusters) and not self.problem.space.groups:
            return float(np.nan_to_num((left_out(point, ridge, clusters) ** 2).sum(), nan=np.inf))
        share = degrees_of_freedom(point, ridge, self.problem.space) / self.rows.count
        # A network that can pass through every row earns nothing by doing so.
        spare = max(1 - _INFLATION * share, 0.07 * (1 - share))
        return point.cost / spare**2 if spare > 1e-4 else math.inf


@one_blas_thread()
@np.errstate(all="ignore")
def _from_start(
    problem: Problem, base: Array, rows: Observations, options: Options, number: int, top: float
) -> tuple[Problem, Stop]:
    """Follow the path down from the decay ``top``."""
    random, newton = np.random.default_rng([options.seed, number]), _newton(problem, options)
    vector, steps = start(problem, base, number, random), options.steps
    for left in reversed(range(_RESCALINGS)):
        path = _Path(problem, rows, random, steps)
        stop = path.follow(vector, newton, [decay for decay in _DECAYS if decay <= top])
        # Decay on inputs that have grown or shrunk is no longer the decay that was meant.
        again = left and path.left > 0 and rescaled(problem, stop.solution.vector, rows)
        if not again:
            break
        (problem, vector), top, steps = (
            again,
            min(top, max(30 * stop.decay, 1e-3)),
            steps and int(path.left),
        )
    return problem, stop


def _newton(problem: Problem, options: Options) -> bool | None:
    if options.solver is None and suits_marquardt(problem):
        return True if _work(problem) < _CHEAP_STEP else None
    return options.solver == "lm"


def fit_ridge_path(model: Model, rows: Observations, options: Options) -> Solved:
    """Return the start whose path promises the least error on new rows."""
    from joblib import Parallel, delayed

    problem, base = prepare(model, rows, options)
    work, best = _work(problem), _from_start(problem, base, rows, options, 0, math.inf)
    numbers = range(1, options.starts or (7 if work < 2e7 else 3 if work < 2e8 else 1))
    # Strong decay merges units that then never part, so further starts begin where it is weak.
    top = min(max(best[1].decay, _WEAK_DECAYS[0]), _WEAK_DECAYS[1])
    for pair in (numbers[first : first + 2] for first in range(0, len(numbers), 2)):
        errors = Solved(rows, best[0], best[1].solution).errors()
        if best[1].score < 1e-16 or not (options.starts or pattern(rows, errors) > _PLAIN_PATTERN):
            break
        tasks = (delayed(_from_start)(problem, base, rows, options, number, top) for number in pair)
        rival = min(Parallel(options.n_jobs, prefer="threads")(tasks), key=lambda own: own[1].score)
        best = rival if rival[1].score < _CLEARLY_BETTER * best[1].score else best
    problem, (solution, decay, _) = best
    problem = problem.under(problem.coordinates.decay(decay))
    converged = solution.converged or settled(problem, solution.vector)
    return Solved(rows, problem, solution._replace(converged=converged))


def settled(problem: Problem, vector: Array) -> bool:
    """Whether refitting the last layers and the physics would gain little, on a sample of rows."""
    if (every := 1 + problem.rows // 600) > 1:
        prior = problem.prior._replace(strengths=problem.prior.strengths / every)
        problem = problem.take(slice(None, None, every)).under(prior)
    return is_settled(problem, vector, problem.coordinates.is_linear)
