"""The recipe for networks beside states: grow the horizon, then choose the weight decay.

Errors along a run are correlated, so a decay is judged on whole stretches that were left out.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.errors import FitError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.leverage import left_out
from symphys.training.problem.posing import pose
from symphys.training.problem.problem import Problem
from symphys.training.recipes.horizons import PLAIN_PATTERN, grow, horizons
from symphys.training.recipes.laws.blocking import no_start
from symphys.training.recipes.preparation import prepare, rescaled, start, trainable
from symphys.training.recipes.ridge_path import revived, settled
from symphys.training.recipes.solved import Options, Solved
from symphys.training.rows.neighbours import pattern
from symphys.training.rows.observations import Observations

_CLOSE = 0.1
"""Physics that leaves less than this share of the variance needs no growing horizon."""
_CORRECTING, _LEARNING, _LEAST, _MOST = 0.03, 1e-2, 1e-14, 1e3
"""The first decay: as a share of the cost of such physics, or else as it is. Then its limits."""
_FACTOR, _PATIENCE, _STEPS, _LEAST_GAIN = 10**0.5, 2, 12, 1e-3
_MOST_STARTS, _CHEAP = 5, 20_000
"""By default there are further starts only if a Jacobian has fewer entries than this."""


class _Stop(NamedTuple):
    """A problem under one decay, its solution, and the cost of each stretch when left out."""

    problem: Problem
    solution: Solution
    score: float


def fit_learned_rates(model: Model, rows: Observations, options: Options) -> Solved:
    """Return the start and the decay that promise the least error on new stretches."""
    from joblib import Parallel, delayed

    problem, base, stages = _prepared(model, rows, options)
    best = _from_start(problem, base, stages, rows, options, 0)
    cheap = rows.count * problem.data.response.width < _CHEAP
    numbers = range(1, options.starts or (_MOST_STARTS if cheap or stages else 1))
    for pair in (numbers[first : first + 2] for first in range(0, len(numbers), 2)):
        errors = Solved(rows, *best[:2]).errors()
        if not options.starts and best.score < rows.count and pattern(rows, errors) < PLAIN_PATTERN:
            break
        tasks = (delayed(_from_start)(problem, base, stages, rows, options, k) for k in pair)
        best = min(best, *Parallel(options.n_jobs, prefer="threads")(tasks), key=_score)
    if best.solution.cost == math.inf:
        no_start(best.problem, rows)
    found = _refined(best.problem, best.solution.vector, options, 2 * _STEPS)
    converged = found.converged or settled(best.problem, found.vector)
    return Solved(rows, best.problem, found._replace(converged=converged))


def _score(stop: _Stop) -> float:
    return stop.score


def _prepared(
    model: Model, rows: Observations, options: Options
) -> tuple[Problem, Array, list[np.ndarray]]:
    """Return the problem on the first of some horizons, or on the whole runs if none is needed."""
    stages = horizons(Coordinates(model, rows.points), rows)
    with suppress(*[FitError] * bool(stages)):
        problem, base = prepare(model, rows, options)
        is_trained = all(net.stacks for net in trainable(model).values())
        first = start(problem, base, 0, np.random.default_rng(0)) if is_trained else base
        if not stages or problem.cost(first) < _CLOSE * rows.count:
            return problem, base, []
    return *prepare(model, rows.take(stages[0]), options), stages


@one_blas_thread()
@np.errstate(all="ignore")
def _from_start(
    problem: Problem,
    base: Array,
    stages: list[np.ndarray],
    rows: Observations,
    options: Options,
    number: int,
) -> _Stop:
    random = np.random.default_rng([options.seed, number])
    vector = start(problem, base, number, random)
    decay = _LEARNING if stages else _CORRECTING * min(map(problem.cost, (base, vector))) + _LEAST
    for stage in (*stages, slice(None)) if stages else ():
        part, networks = rows.take(stage), problem.coordinates.networks
        problem = pose(
            Coordinates(problem.coordinates.model, part.points, networks), part, options.loss
        )
        vector = grow(problem.under(problem.coordinates.decay(decay)), [slice(None)], vector)
        problem, vector = rescaled(problem, vector, part) or (problem, vector)
    first = best = _stop(problem, decay, vector, rows, options)
    for factor in (1 / _FACTOR, _FACTOR):
        stop, strength, idle = first, decay, 0.0
        for _ in progress(range(round(math.log(_MOST / _LEAST, _FACTOR))), "weight decay"):
            if idle >= _PATIENCE or not _LEAST <= (strength := strength * factor) <= _MOST:
                break
            vector = revived(stop.problem, stop.solution.vector, strength, random, idle=1e-2)
            stop = _stop(problem, strength, vector, rows, options)
            # Where the score is level, the decay may only have kept the network from waking.
            level = factor < 1 and stop.score < 1.01 * best.score
            idle = 0 if stop.score < 0.97 * best.score else idle + (0.5 if level else 1)
            best = min(best, stop, key=_score)
        if best.score < 0.97 * first.score:
            break
    return best


def _stop(
    problem: Problem, decay: float, vector: Array, rows: Observations, options: Options
) -> _Stop:
    problem = problem.under(problem.coordinates.decay(decay))
    found = _refined(problem, vector, options, _STEPS)
    if found.cost == math.inf:
        return _Stop(problem, found, math.inf)
    errors = left_out(problem.at(found.vector), problem.prior.strengths, rows.clusters)
    return _Stop(problem, found, float(np.nan_to_num((errors**2).sum(), nan=math.inf)))


def _refined(problem: Problem, vector: Array, options: Options, steps: int) -> Solution:
    if options.solver == "lbfgs":
        return lbfgs(problem, vector, options.steps or 10 * steps, _LEAST_GAIN)
    return marquardt(problem, vector, options.steps or steps, _LEAST_GAIN)
