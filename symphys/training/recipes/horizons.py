"""The recipe for states: search on the whole runs, and on their beginnings.

Over a long run, an oscillation at the wrong frequency fits no better than none, and a poor start
may blow up. Over a short one neither happens, and its solution is a good start for one twice as
long.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from symphys.display import progress
from symphys.symbolic.atoms import Array, symbol
from symphys.training.optimisers.interface import Prior, Solution
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.problem import Problem
from symphys.training.problem.trajectories import AlongRuns
from symphys.training.recipes.laws.blocking import no_start
from symphys.training.recipes.laws.descent import minimise
from symphys.training.recipes.laws.multistart import fit_law
from symphys.training.recipes.laws.requirements import enter
from symphys.training.recipes.laws.starts import other_starts
from symphys.training.recipes.solved import Options, Solved
from symphys.training.rows.neighbours import pattern
from symphys.training.rows.observations import Observations

_SCREENING = 1e-4
"""The integrator's tolerance while starts are compared, and the least gain worth a step."""
_FINAL_GAIN, _IDLE_GAIN = 1e-9, 3e-3
"""As a share of the cost, and in units of chi-squared."""
_GROWTH, _STEPS, _MOST_STEPS = 1.6, 15, 600
_MOST_STARTS, _AGREEMENT, _SAME_COST = 16, 3, 1.01
_LEAST_ROWS = 4
_DEAR = 50_000
"""Once a fit beats the mean, no horizon is searched whose rows times the whole's are more."""
PLAIN_PATTERN = 1.5
"""In standard errors. Residuals with less pattern leave another search little to find."""
_TETHER = 1e-2
"""Holds what a short horizon does not yet determine, at this share of one row's spread."""
_SLOW_CALL = 100_000
"""With fewer slopes than this, handing runs to workers takes longer than integrating them."""


def search(problem: Problem, options: Options, rows: Observations) -> Solution:
    """Return the best physical parameters, for a model with states or without."""
    if not isinstance(problem.data.response, AlongRuns):
        return fit_law(problem, options, rows)
    if problem.rows * problem.data.response.width > _SLOW_CALL:
        problem = within(problem, n_jobs=options.n_jobs)
    start, rough = problem.coordinates.start, within(problem, tolerance=_SCREENING)
    if options.starts == 1:
        # Far from the minimum, a coarse integration points the same way as a fine one.
        near = (
            start if options.steps or options.solver == "lbfgs" else _settled(rough, start).vector
        )
        if (found := _polished(problem, near, options)).cost < math.inf:
            return found
    stages = horizons(problem.coordinates, rows)
    # The shortest horizon is the cheapest to search, and the whole has the most to tell.
    numbers = list(dict.fromkeys([0, len(stages), *range(1, len(stages))]))
    if problem.coordinates.networks:
        # The physics beside stand-ins for networks is only a start, and should stay near home.
        rough, numbers = _tethered(rough, start), numbers[:1]
    random = np.random.default_rng(options.seed)
    results = [_settled(rough, start), _settled(rough, grow(rough, stages, start))]
    for number in numbers:
        part = _tethered(rough.take(stages[number]), start) if stages[number:] else rough
        if not number or not _is_enough(rough, results, rows, part.rows):
            vector = _best_start(part, options.starts, random)
            results.append(_settled(rough, grow(rough, stages[number + 1 :], vector)))
    best = min(results, key=lambda found: found.cost)
    if not problem.coordinates.networks:
        best = _polished(problem, best.vector, options)
    if best.cost == math.inf:
        no_start(problem, rows)
    return best


def _best_start(problem: Problem, starts: int | None, random: np.random.Generator) -> Array:
    """Return the best solution from scattered starts: all that were asked, or until some agree."""
    found: list[Solution] = []
    wanted, values = starts or _MOST_STARTS, problem.rows * len(problem.data.losses)
    for vector in progress(islice(other_starts(problem, random), wanted), "starts", wanted):
        found = sorted([*found, _settled(problem, vector)], key=lambda own: own.cost)
        agreeing = sum(own.cost <= _SAME_COST * found[0].cost for own in found)
        # Starts also agree when each has only found the mean, which costs one for each value.
        if not starts and agreeing >= _AGREEMENT and found[0].cost < values / 2:
            break
    return found[0].vector


def _settled(problem: Problem, vector: Array) -> Solution:
    found = marquardt(problem, vector, 3 * _STEPS, _SCREENING)
    if found.cost == math.inf and (inside := enter(problem, vector)) is not None:
        return marquardt(problem, inside, 3 * _STEPS, _SCREENING)
    return found


def _polished(problem: Problem, vector: Array, options: Options) -> Solution:
    """Minimise as far as the integrator's tolerance means anything.

    At a kink, or in a valley flatter than that tolerance, the gradient does not vanish. The fit
    has then converged once a fresh descent no longer moves it by a small part of its own error.
    """
    most, values = options.steps or _MOST_STEPS, problem.rows * len(problem.data.losses)
    taken, before = 0, math.inf
    while options.solver != "lbfgs":
        found = marquardt(problem, vector, min(2 * _STEPS, most - taken), _FINAL_GAIN)
        taken, vector = taken + max(found.steps, 1), found.vector
        if found.cost == math.inf or found.blocked:
            break
        idle = taken < most and before - found.cost < _IDLE_GAIN * found.cost / values
        if found.converged or idle or taken >= most:
            return found._replace(converged=found.converged or idle, steps=taken)
        before = found.cost
    return minimise(problem, vector, options._replace(steps=most))


def _is_enough(problem: Problem, results: list[Solution], rows: Observations, size: int) -> bool:
    """Whether a search on so many rows is unlikely to repay its time."""
    best, second, *_ = sorted(results, key=lambda found: found.cost)
    if not best.cost < rows.count / 2:
        return False
    if size * problem.rows > _DEAR or best.cost <= 1e4 * problem.floor:
        return True
    agreed = second.cost <= _SAME_COST * best.cost
    return agreed and pattern(rows, Solved(rows, problem, best).errors()) < PLAIN_PATTERN


def within(problem: Problem, **limits: Any) -> Problem:
    """Return the problem with other `Limits` of integration."""
    response = problem.data.response
    assert isinstance(response, AlongRuns)
    data = problem.data._replace(response=response.within(**limits))
    floor = problem.floor * (data.response.resolution / response.resolution) ** 2
    return replace(problem, residuals=(data, *problem.residuals[1:]), floor=floor)


def horizons(coordinates: Coordinates, rows: Observations) -> list[np.ndarray]:
    """Return the rows of ever longer beginnings of the runs, short of the whole."""
    schedule = AlongRuns(
        coordinates, [*map(symbol, coordinates.model.states)], rows.points
    ).schedule
    runs = schedule.runs
    measured = np.count_nonzero(rows.precisions, axis=0)[schedule.order]
    seen = np.cumsum(measured > 0)
    ranks = seen - (seen - (measured > 0))[schedule.offsets[:-1]][runs]
    values = np.cumsum(np.bincount(ranks, measured))
    count = max(_LEAST_ROWS, float(np.searchsorted(values, 2 * coordinates.physical)))
    stages = []
    while count < 0.8 * ranks.max():
        stages.append(np.sort(schedule.order[ranks <= count]))
        count *= _GROWTH
    return stages


def grow(problem: Problem, stages: Sequence[Any], vector: Array) -> Array:
    """Follow the solution from one horizon to the next."""
    for rows in stages:
        vector = marquardt(_tethered(problem.take(rows), vector), vector, _STEPS, 1e-3).vector
    return vector


def _tethered(problem: Problem, vector: Array) -> Problem:
    space, prior = problem.space, problem.prior
    units = np.where(space.is_log, 1.0, np.maximum(space.units, np.abs(vector)))
    strengths = np.where(space.is_weight, prior.strengths, (_TETHER / units) ** 2)
    return problem.under(Prior(strengths, np.where(space.is_weight, prior.centre, vector)))
