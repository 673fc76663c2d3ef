"""The recipe for states: search on the whole runs, and on their beginnings.

Over a long run, an oscillation at the wrong frequency fits no better than none, and a poor start
may blow up. Over a short one neither happens, and its solution is a good start for one twice as
long.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.errors import FitError
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Prior, Solution
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.neighbours import pattern
from symphys.training.problem.observations import Observations
from symphys.training.problem.problem import Problem
from symphys.training.problem.trajectories import AlongRuns
from symphys.training.recipes.laws.multistart import fit_law, minimise, no_start
from symphys.training.recipes.solved import Options, Solved

_SCREENING = 1e-5
"""The integrator's tolerance while starts are compared."""
_GROWTH, _STEPS = 1.6, 15
_LEAST_ROWS, _MANY_ROWS = 4, 200
_PLAIN_PATTERN = 1.5
_TETHER = 1e-2
"""Holds what a short horizon does not yet determine, at this share of one row's spread."""
_SLOW_CALL = 20_000
"""With fewer rows than this, handing runs to workers takes longer than integrating them."""


def search(problem: Problem, options: Options, rows: Observations) -> Solution:
    """Return the best physical parameters, for a model with states or without."""
    if not isinstance(problem.data.response, AlongRuns):
        return fit_law(problem, options, rows)
    if problem.rows * (1 + problem.data.response.width) > _SLOW_CALL:
        problem = within(problem, n_jobs=options.n_jobs)
    start = problem.coordinates.start
    if options.starts == 1 and (found := minimise(problem, start, options)).cost < math.inf:
        return found
    rough, stages = within(problem, tolerance=_SCREENING), horizons(problem, rows)
    results = [_finished(rough, start), _finished(rough, grow(rough, stages, start))]
    # The shortest horizon is the cheapest to search, and the whole has the most to tell.
    for number in dict.fromkeys([0, len(stages), *range(2, len(stages), 2)]):
        part = _tethered(rough.take(stages[number]), start) if stages[number:] else rough
        if number and _is_enough(rough, results, rows, part.rows):
            continue
        for vector in _searched(part, options, rows):
            results.append(_finished(rough, grow(rough, stages[number + 1 :], vector)))
    best = min(results, key=lambda found: found.cost)
    if problem.coordinates.networks and best.cost < math.inf:
        return best
    if (found := minimise(problem, best.vector, options)).cost == math.inf:
        no_start(problem, rows)
    return found


def _finished(problem: Problem, vector: Array) -> Solution:
    return marquardt(problem, vector, 3 * _STEPS, _SCREENING)


def _is_enough(problem: Problem, results: list[Solution], rows: Observations, size: int) -> bool:
    """Whether a search on so many rows is unlikely to repay its time."""
    best, second, *_ = sorted(results, key=lambda found: found.cost)
    # A constant model costs about one for each value.
    if not best.cost < rows.count / 2:
        return False
    if best.cost <= 1e4 * problem.floor:
        return True
    agreed = second.cost <= 1.01 * best.cost
    if size > _MANY_ROWS:
        return agreed or bool(problem.coordinates.networks) or size < problem.rows
    return agreed and pattern(rows, Solved(rows, problem, best).errors()) < _PLAIN_PATTERN


def _searched(problem: Problem, options: Options, rows: Observations) -> list[Array]:
    try:
        return [fit_law(problem, options._replace(steps=options.steps or 100), rows).vector]
    except FitError:
        return []


def within(problem: Problem, **limits: Any) -> Problem:
    """Return the problem with other `Limits` of integration."""
    response = problem.data.response
    assert isinstance(response, AlongRuns)
    data = problem.data._replace(response=response.within(**limits))
    floor = problem.floor * (data.response.resolution / response.resolution) ** 2
    return replace(problem, residuals=(data, *problem.residuals[1:]), floor=floor)


def horizons(problem: Problem, rows: Observations) -> list[np.ndarray]:
    """Return the rows of ever longer beginnings of the runs, short of the whole."""
    response = problem.data.response
    assert isinstance(response, AlongRuns)
    schedule, runs = response.schedule, response.schedule.runs
    measured = np.count_nonzero(rows.precisions, axis=0)[schedule.order]
    seen = np.cumsum(measured > 0)
    ranks = seen - (seen - (measured > 0))[schedule.offsets[:-1]][runs]
    values = np.cumsum(np.bincount(ranks, measured))
    count = max(_LEAST_ROWS, float(np.searchsorted(values, 2 * problem.coordinates.physical)))
    stages = []
    while count < 0.8 * ranks.max():
        stages.append(np.sort(schedule.order[ranks <= count]))
        count *= _GROWTH
    return stages


def grow(problem: Problem, stages: list[np.ndarray], vector: Array) -> Array:
    """Follow the solution from one horizon to the next."""
    for rows in stages:
        vector = marquardt(_tethered(problem.take(rows), vector), vector, _STEPS, 1e-3).vector
    return vector


def _tethered(problem: Problem, vector: Array) -> Problem:
    space, prior = problem.space, problem.prior
    units = np.where(space.is_log, 1.0, np.maximum(space.units, np.abs(vector)))
    strengths = np.where(space.is_weight, prior.strengths, (_TETHER / units) ** 2)
    return problem.under(Prior(strengths, np.where(space.is_weight, prior.centre, vector)))
