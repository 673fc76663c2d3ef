"""Fits physical parameters from the user's start and from several seeded others."""

import math
from itertools import islice
from typing import NoReturn

import numpy as np

from symphys.display import progress
from symphys.errors import FitError, RequirementError
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.observations import Observations
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.requirements import enter, slide
from symphys.training.recipes.laws.starts import other_starts
from symphys.training.recipes.solved import Options

_MOST_STARTS = 16
_AGREEMENT = 4
"""By default the search ends once this many starts have reached the best cost."""
_SAME_COST = 1e-6
_SEARCH_ROWS = 2000
_LONG, _SHORT = 3000, 80


def minimise(problem: Problem, vector: Array, options: Options, briefly: bool = False) -> Solution:
    """Run from one start, which may lie outside the model's requirements."""
    steps = min(options.steps or _LONG, _SHORT) if briefly else options.steps or _LONG
    optimiser = lbfgs if options.solver == "lbfgs" else marquardt
    found = optimiser(problem, vector, steps)
    if found.cost == math.inf and (inside := enter(problem, vector)) is not None:
        found = optimiser(problem, inside, steps)
    return slide(problem, found) if found.blocked and not briefly else found


def _better(problem: Problem, cost: float, than: float) -> bool:
    """Whether a cost is lower by more than convergence and rounding could explain."""
    return math.sqrt(cost) < math.sqrt(than) * (1 - _SAME_COST) - 10 * math.sqrt(problem.floor)


def fit_law(problem: Problem, options: Options, rows: Observations) -> Solution:
    """Return the best solution. Among equals, the labelling and signs of the user's start win."""
    found, coordinates = _search(problem, options, rows), problem.coordinates
    flipped = (found.vector * coordinates.start < 0) & ~problem.space.is_log
    if flipped.any():
        for mask in (flipped, *np.diag(flipped)[flipped][:_MOST_STARTS]):
            vector = np.where(mask, np.copysign(found.vector, coordinates.start), found.vector)
            vector = problem.space.clip(vector)
            if problem.at(vector).cost <= found.cost * (1 + 1e-12):
                found = found._replace(vector=vector)
    return found


def _search(problem: Problem, options: Options, rows: Observations) -> Solution:
    first, starts = minimise(problem, problem.coordinates.start, options), options.starts
    exact = max(1e4 * problem.floor, 1e-26)
    if first.cost <= exact or (starts == 1 and first.cost < math.inf):
        return first
    random = np.random.default_rng(options.seed)
    search, best = problem, first
    if problem.rows > 2 * _SEARCH_ROWS and not rows.groups:
        search = problem.take(random.choice(problem.rows, _SEARCH_ROWS, replace=False))
        best = minimise(search, first.vector, options, briefly=True)
    incumbent, agreeing = best, 1
    others = islice(other_starts(search, random), max(starts or 0, _MOST_STARTS) * 4)
    wanted = max(starts or _MOST_STARTS, 2) - 1
    for vector in progress(others, "starts", wanted):
        found = minimise(search, vector, options, briefly=True)
        if found.cost == math.inf:
            continue
        if _better(problem, found.cost, best.cost):
            best, agreeing = found, 1
        elif not _better(problem, best.cost, found.cost):
            agreeing += 1
        wanted -= 1
        # Starts also agree when each has only found the mean, which is no reason to stop.
        settled = agreeing >= _AGREEMENT and best.cost < search.rows / 2
        if not wanted or best.cost <= exact or (starts is None and settled):
            break
    if best is not incumbent:
        best = minimise(problem, best.vector, options)
        first = best if _better(problem, best.cost, first.cost) else first
    if first.cost == math.inf:
        no_start(problem, rows)
    return first


def no_start(problem: Problem, rows: Observations | None = None) -> NoReturn:
    """Raise the error for a model that has no value on these data wherever we looked."""
    cause = ""
    if rows and not problem.coordinates.networks:
        try:
            for target in rows.targets:
                problem.coordinates.model.evaluate(target.expression, rows.named)
        except RequirementError as error:
            cause = f" At the start: {error}"
    raise FitError(
        "No parameter values were found at which the model applies to every row and has a finite "
        f"value. Check the starting values, the bounds and the data's units.{cause}"
    )
