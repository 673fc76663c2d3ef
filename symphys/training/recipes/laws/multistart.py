"""Fits physical parameters from the user's start and, unless that will plainly do, from others."""

import math
from itertools import islice

import numpy as np

from symphys.display import progress
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.aliases import slowest_alias
from symphys.training.recipes.laws.anatomy import Anatomy
from symphys.training.recipes.laws.blocking import blocking_notes, no_start
from symphys.training.recipes.laws.descent import minimise
from symphys.training.recipes.laws.effort import patience
from symphys.training.recipes.laws.outliers import past_outliers
from symphys.training.recipes.laws.proposals import Proposals
from symphys.training.recipes.laws.starts import other_starts
from symphys.training.recipes.laws.symmetry import like_the_start
from symphys.training.recipes.reweighting import ROBUST_WEIGHTS
from symphys.training.recipes.solved import Options, Solved
from symphys.training.rows.observations import Observations

_MOST_STARTS = 16
_AGREEMENT = 4
"""By default, blind starts end once this many have reached the best cost."""
_MOST_ROUNDS = 40
_MOST_NAMES = 60
_SAME_COST = 1e-6
_SEARCH_ROWS = 2000


def fit_law(problem: Problem, options: Options, rows: Observations) -> Solution:
    """Return the best solution. Among equals, the labelling and signs of the user's start win."""
    found = _least_squares(problem, options, rows)
    if options.loss not in ROBUST_WEIGHTS or options.starts == 1 or not _is_visible(problem, rows):
        return found
    return past_outliers(Solved(rows, problem, found), lambda p, r: _least_squares(p, options, r))


def _least_squares(problem: Problem, options: Options, rows: Observations) -> Solution:
    coordinates, response = problem.coordinates, problem.data.response
    found = _first(problem, options, rows)
    alone = options.starts == 1 and found.cost < math.inf
    if alone and found.converged and not np.count_nonzero(found.vector * coordinates.start < 0):
        return found
    columns = [name for name, values in response.known.items() if values.ndim]
    law = Anatomy(response.program.steps, list(coordinates.free), columns)
    if not (alone or _is_exact(problem, found)):
        found = _search(problem, law, found, options, rows)
    if found.cost == math.inf:
        no_start(problem, rows)
    if not alone and _is_visible(problem, rows):
        found = slowest_alias(problem, law, found, options)
    found = found._replace(vector=like_the_start(problem, law, found.vector))
    if _is_visible(problem, rows):
        found = found._replace(notes=blocking_notes(problem, found, options, rows))
    return found


def _first(problem: Problem, options: Options, rows: Observations) -> Solution:
    """Descend from the user's start. With very many rows, a sample of them leads the way."""
    start, briefly = problem.coordinates.start, options.starts != 1
    many = problem.rows > 10 * _SEARCH_ROWS and not (rows.groups or options.steps)
    if many and _is_visible(problem, rows):
        sample = np.random.default_rng(options.seed).integers(problem.rows, size=_SEARCH_ROWS)
        near = minimise(problem.take(sample), start, options, briefly=True)
        if near.converged and problem.cost(near.vector) < math.inf:
            start = near.vector
    return minimise(problem, start, options, briefly)


def _is_visible(problem: Problem, rows: Observations) -> bool:
    """Whether the steps are the whole law: no network to train, and nothing to integrate."""
    coordinates = problem.coordinates
    return not (coordinates.networks or coordinates.model.states) and problem.rows == len(rows)


def _is_exact(problem: Problem, found: Solution) -> bool:
    return found.cost <= max(1e4 * problem.floor, 1e-26)


def _better(problem: Problem, cost: float, than: float) -> bool:
    """Whether a cost is lower by more than convergence and rounding could explain."""
    return math.sqrt(cost) < math.sqrt(than) * (1 - _SAME_COST) - 10 * math.sqrt(problem.floor)


def _search(
    problem: Problem, law: Anatomy, first: Solution, options: Options, rows: Observations
) -> Solution:
    random = np.random.default_rng(options.seed)
    search, own = problem, first
    if problem.rows > 2 * _SEARCH_ROWS and not rows.groups and not _is_visible(problem, rows):
        search = problem.take(random.choice(problem.rows, _SEARCH_ROWS, replace=False))
        own = minimise(search, first.vector, options, briefly=True)
    best = own
    if guided := _is_visible(problem, rows) and len(law.free) <= _MOST_NAMES:
        best = _guided(search, law, own, options, rows, random)
    if not guided or best.cost == math.inf or best.blocked:
        best = _blind(search, best, options, random)
    if best is own or not best.converged or search is not problem:
        first = _finished(problem, first, options)
    if best is own:
        return first
    if search is not problem:
        best = minimise(problem, best.vector, options, briefly=True)
    best = _finished(problem, best, options)
    return best if _better(problem, best.cost, first.cost) else first


def _finished(problem: Problem, brief: Solution, options: Options) -> Solution:
    """Go on from a brief run, for the steps that are left of the user's limit."""
    left = options.steps and options.steps - brief.steps
    if brief.converged or brief.cost == math.inf or left == 0:
        return brief
    found = minimise(problem, brief.vector, options._replace(steps=left))
    return found._replace(steps=brief.steps + found.steps)


def _guided(
    problem: Problem,
    law: Anatomy,
    best: Solution,
    options: Options,
    rows: Observations,
    random: np.random.Generator,
) -> Solution:
    """Try rounds of starts that suit the equations, until several in a row have gained little."""
    idle, allowed = 0, math.inf if options.starts else patience(problem, law, best, rows)
    if not allowed:
        return best
    proposals = Proposals(problem, law, rows.targets, options.steps, random)
    rounds = max(options.starts - 1, 1) if options.starts else _MOST_ROUNDS
    for _ in progress(range(rounds), "starts"):
        vectors = proposals(best)[: options.starts and 1]
        # A search that finds the best again by itself has shown that it can find such minima.
        idle += 2 if proposals.confirmed and best.cost < rows.count / 2 else 1
        for vector in vectors:
            found = minimise(problem, vector, options, briefly=True)
            if _better(problem, found.cost, best.cost):
                idle, best = idle * (found.cost > 0.98 * best.cost), found
                allowed = allowed if options.starts else patience(problem, law, best, rows)
        if idle >= allowed or _is_exact(problem, best):
            break
    return best


def _blind(
    problem: Problem, best: Solution, options: Options, random: np.random.Generator
) -> Solution:
    """Try starts that are scattered about the user's, until several agree."""
    starts, agreeing = options.starts, 1
    others = islice(other_starts(problem, random), max(starts or 0, _MOST_STARTS) * 4)
    wanted = max(starts or _MOST_STARTS, 2) - 1
    for vector in progress(others, "starts", wanted):
        found = minimise(problem, vector, options, briefly=True)
        if found.cost == math.inf:
            continue
        if _better(problem, found.cost, best.cost):
            best, agreeing = found, 1
        elif not _better(problem, best.cost, found.cost):
            agreeing += 1
        wanted -= 1
        # Starts also agree when each has only found the mean, which is no reason to stop.
        settled = agreeing >= _AGREEMENT and best.cost < problem.rows / 2
        if not wanted or _is_exact(problem, best) or (starts is None and settled):
            break
    return best
