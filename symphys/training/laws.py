"""Fits physical parameters from the user's start and from several seeded others."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NoReturn

import numpy as np

from symphys.display import progress
from symphys.errors import FitError, RequirementError
from symphys.symbolic.atoms import Array
from symphys.training.coordinates import Coordinates
from symphys.training.limits import enter, slide
from symphys.training.linear import linear_coordinates, project
from symphys.training.marquardt import Solution, marquardt
from symphys.training.problem import Problem

_MOST_STARTS = 16
_AGREEMENT = 4
"""By default the search ends once this many starts have reached the best cost."""
_CANDIDATES = 4
_SAME_COST = 1e-6
_SEARCH_ROWS = 2000
_LONG, _SHORT = 3000, 80


def scattered(coordinates: Coordinates, spread: float, random: np.random.Generator) -> Array:
    """Return a start that is typically ``spread`` e-folds from the user's."""
    start, low, high = coordinates.start, coordinates.low, coordinates.high
    # A parameter's groups move together, or no draw would suit all of them.
    shared = [coordinates.first[slot.name] for slot in coordinates.slots]
    shared += range(coordinates.physical, coordinates.size)
    jump, uniform = random.standard_normal(len(start))[shared], random.random(len(start))[shared]
    flip = np.where(uniform < min(0.25, spread / 16), -1, 1)
    plain = np.where(start == 0, jump * spread, flip * start * np.exp(spread * jump / 2))
    vector = np.where(coordinates.is_log, start + spread * jump, plain)
    boxed = np.where(coordinates.is_log, high - low < 100, np.isfinite(high - low))
    vector = np.where(boxed, low + uniform * (high - low), vector)
    outside = (vector < low) | (vector > high)
    return np.where(outside, (np.clip(vector, low, high) + start) / 2, vector)


def _other_starts(problem: Problem, random: np.random.Generator) -> Iterator[Array]:
    """Yield the best of a few draws each time, from near the user's start and from far."""
    linear = linear_coordinates(problem)
    if linear.size:
        yield project(problem, problem.coordinates.start, linear)[0]
    while True:
        for spread in (1.0, 3.0, 8.0):
            draws = (scattered(problem.coordinates, spread, random) for _ in range(_CANDIDATES))
            yield min((project(problem, d, linear) for d in draws), key=lambda pair: pair[1])[0]


def minimise(problem: Problem, vector: Array, iterations: int = _LONG) -> Solution:
    """Run from one start, which may lie outside the model's requirements."""
    found = marquardt(problem.at, problem.coordinates, vector, iterations, problem.floor)
    if found.cost == math.inf and (inside := enter(problem, vector)) is not None:
        found = marquardt(problem.at, problem.coordinates, inside, iterations, problem.floor)
    return slide(problem, found, 0.0) if found.blocked and iterations == _LONG else found


def fit_law(problem: Problem, starts: int | None, seed: int) -> Solution:
    """Return the best solution. Among equals the user's start wins, and so keeps its labelling."""
    first = minimise(problem, problem.coordinates.start)
    exact = max(1e4 * problem.floor, 1e-26)
    if first.cost <= exact or (starts == 1 and first.cost < math.inf):
        return first
    random = np.random.default_rng(seed)
    search, best = problem, first
    if len(problem.observed) > 2 * _SEARCH_ROWS and not problem.observations.groups:
        rows = random.choice(len(problem.observed), _SEARCH_ROWS, replace=False)
        search = Problem(problem.coordinates, problem.observations.take(rows))
        best = minimise(search, first.vector, _SHORT)
    incumbent, agreeing = best, 1
    others = islice(_other_starts(search, random), max(starts or 0, _MOST_STARTS) * 4)
    wanted = max(starts or _MOST_STARTS, 2) - 1
    for vector in progress(others, "starts", wanted):
        found = minimise(search, vector, _SHORT)
        if found.cost == math.inf:
            continue
        if found.cost < best.cost * (1 - _SAME_COST):
            best, agreeing = found, 1
        elif found.cost <= best.cost * (1 + _SAME_COST):
            agreeing += 1
        wanted -= 1
        if not wanted or best.cost <= exact or (starts is None and agreeing == _AGREEMENT):
            break
    if best is not incumbent:
        best = minimise(problem, best.vector)
        first = best if best.cost < first.cost * (1 - _SAME_COST) else first
    if first.cost == math.inf:
        no_start(problem)
    return first


def no_start(problem: Problem) -> NoReturn:
    """Raise the error for a model that has no value on these data wherever we looked."""
    cause = ""
    if not problem.coordinates.networks:
        try:
            problem.coordinates.model.evaluate(problem.expression, problem.observations.source)
        except RequirementError as error:
            cause = f" At the start: {error}"
    raise FitError(
        "No parameter values were found at which the model applies to every row and has a finite "
        f"value. Check the starting values, the bounds and the data's units.{cause}"
    )
