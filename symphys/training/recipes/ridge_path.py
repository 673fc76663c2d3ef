"""Fits models that hold networks: finds their scales, then lowers the weight decay in steps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.errors import ModelError
from symphys.model.model import Model
from symphys.model.program.steps import Dense
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import gram_at, is_wide
from symphys.training.optimisers.lbfgs import lbfgs, objective
from symphys.training.optimisers.marquardt import Solution, marquardt
from symphys.training.problem import scaling
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.networks import Constant, Network
from symphys.training.problem.observations import Observations
from symphys.training.problem.problem import Linearised, Point, Problem
from symphys.training.problem.sweep import NetworkKey
from symphys.training.recipes.multistart import fit_law, no_start
from symphys.training.recipes.requirements import enter, slide
from symphys.training.recipes.starts import scattered

_DECAYS = (*10.0 ** np.arange(0, -4, -0.5), *10.0 ** np.arange(-4, -13, -1), 1e-15, 1e-19, 1e-24)
_PATIENCE = 3
_INFLATION = 1.4
"""Generalised cross-validation undersmooths small data unless each degree of freedom costs more."""
_SCALING_ROWS = 2000
_EXACT = 1e-24
_SUNK = 1e-4
_CHEAP_STEP = 2e8
_LEAST_FOR_LBFGS = 5e-8


class Regularised(NamedTuple):
    solution: Solution
    decay: float
    score: float


def suits_marquardt(problem: Problem, by_rows: bool = False) -> bool:
    """``by_rows`` allows for the shortcut that few rows give a fit with no penalty terms."""
    size = problem.coordinates.size
    square = size <= 1500 and len(problem.observed) * size**2 <= 4e9
    return square or (by_rows and is_wide(problem) and _work(problem) <= 4e9)


def _work(problem: Problem) -> float:
    """Roughly the multiplications in one step of Levenberg-Marquardt."""
    size, rows = problem.coordinates.size, len(problem.observed)
    # Building a Jacobian costs about as much for each entry as 300 of a matrix product's steps.
    return (rows + size) * (rows * (rows + 300) if is_wide(problem) else size**2)


def prepare(model: Model, observations: Observations, seed: int) -> tuple[Problem, Array]:
    """Return the scaled problem, and a vector with the best physics for constant networks."""
    columns = {name: observations.columns[name] for name in model.inputs}
    model = model.updated(
        nets={
            name: scaling.with_logs(net, columns, model.domain)
            if set(net.inputs) <= set(columns)
            else replace(net, log=net.log or ())
            for name, net in model.nets.items()
            if not net.frozen
        }
    )
    nets = model.nets
    steps = [s for s in model.steps if isinstance(s, Dense) and not nets[s.network[0]].frozen]
    constants = {s.network: Constant(nets[s.network[0]], len(s.outputs)) for s in steps}
    rough = Problem(Coordinates(model, observations, constants), observations)
    vector = fit_law(rough, None, seed).vector
    sample = rough.take(slice(None, None, 1 + len(observations) // _SCALING_ROWS))
    networks: dict[NetworkKey, Network] = {}
    for key, inputs, slopes in Point(sample, vector).networks():
        net, centre = nets[key[0]], vector[rough.coordinates.spans[key]]
        # One unit of output should move the target by about its own spread.
        effects = np.array([np.sqrt(np.mean((slope * sample.factors) ** 2)) for slope in slopes])
        scale = np.where(np.isfinite(1 / effects) & (effects < math.inf), 1 / effects, 1.0)
        if net.bounds:
            scale = np.minimum(scale, 2.0)
        if net.bounds and not np.isfinite(net.bounds).all():
            # A constant that sank to its one bound has no slope left for the weights to follow.
            lifted = centre + np.sign(sum(net.bounds)) * np.log(0.1 / effects)
            centre = np.where(effects > _SUNK, centre, np.where(effects > 0, lifted, 0.0))
        networks[key] = Network(net, scaling.spread(inputs), (centre, scale))
    if unused := [key[0] for key in constants if key not in networks]:
        raise ModelError(f"The target does not depend on the network for {unused[0]!r}.")
    coordinates = Coordinates(model, observations, networks)
    base = coordinates.start.copy()
    base[: coordinates.physical] = vector[: coordinates.physical]
    return Problem(coordinates, observations), base


def start(problem: Problem, base: Array, number: int, random: np.random.Generator) -> Array:
    """Return a valid start. The first keeps any weights that the networks already have."""
    coordinates = problem.coordinates
    physical = slice(coordinates.physical)
    vector, drawn = base.copy(), base.copy()
    if number % 2:
        # The best physics for a constant network may be a poor guide to the true values.
        vector[physical] = coordinates.start[physical]
    if number > 2:
        vector[physical] = scattered(coordinates, 1.0, random)[physical]
    for (name, member), network in coordinates.networks.items():
        assert isinstance(network, Network)
        stacks = coordinates.model.nets[name].stacks
        kept = network.flatten(stacks[member]) if stacks and not number else None
        if kept is not None:
            vector[physical] = coordinates.start[physical]
        weights = network.draw(random) if kept is None else kept
        vector[coordinates.spans[name, member]] = drawn[coordinates.spans[name, member]] = weights
    if (inside := enter(problem, vector)) is not None:
        return inside
    for _ in range(40):
        if problem.at(drawn).cost < math.inf:
            return drawn
        drawn = np.clip(
            np.where(coordinates.is_weight, drawn / 2, drawn), coordinates.low, coordinates.high
        )
    return no_start(problem)


def refine(problem: Problem, vector: Array, decay: float, effort: int, newton: bool) -> Solution:
    """Minimise at one weight decay, by Levenberg-Marquardt or by L-BFGS."""
    coordinates = problem.coordinates
    if not newton:
        return lbfgs(objective(problem, decay), coordinates, vector, 10 * effort, 1e-4)
    found = marquardt(problem.at, coordinates, vector, effort, problem.floor, decay, 1e-4)
    return slide(problem, found, decay) if found.blocked and coordinates.size < 200 else found


def follow_path(
    problem: Problem,
    vector: Array,
    newton: bool | None,
    random: np.random.Generator,
    decays: Sequence[float] = _DECAYS,
) -> Regularised:
    """Lower the weight decay for as long as the estimated error on new rows falls.

    With ``newton`` None, L-BFGS goes first, and Levenberg-Marquardt takes over only if it must.
    """
    coordinates, rows = problem.coordinates, problem.observations.count
    training = judge = problem
    on_trial, newton = newton is None, bool(newton)
    if not newton:
        held, kept = np.split(random.permutation(len(problem.observed)), [math.ceil(rows / 6)])
        training, judge = problem.take(kept), problem.take(held)
        decays = [decay for decay in decays if decay > _LEAST_FOR_LBFGS]
    effort = 40 if coordinates.size < 300 else 15
    best, since_best = None, 0
    for decay in progress(decays, "weight decay"):
        # Strong decay sends idle units to exactly zero, where no gradient could revive them.
        idle = coordinates.is_weight & (np.abs(vector) < 1e-3)
        nudged = vector + idle * random.standard_normal(len(vector)) * min(0.1, math.sqrt(decay))
        nudged = np.clip(nudged, coordinates.low, coordinates.high)
        vector = nudged if problem.at(nudged).cost < math.inf else vector
        found = refine(training, vector, decay, effort, newton)
        vector, point = found.vector, judge.at(found.vector)
        score = point.cost
        if newton:
            freedom = degrees_of_freedom(point, decay * coordinates.is_weight)
            # A network that can pass through every row earns nothing by doing so.
            spare = max(1 - _INFLATION * freedom / rows, 0.07 * (1 - freedom / rows))
            score = score / spare**2 if spare > 1e-4 else math.inf
        since_best += 1
        if best is None or score < best.score:
            since_best *= best is not None and score > 0.97 * best.score
            best = Regularised(found, decay, score)
        if (since_best >= _PATIENCE and decay < 5e-3) or score < _EXACT:
            break
    assert best
    vector = best.solution.vector
    if problem.at(vector).cost == math.inf:
        vector = start(problem, coordinates.start, 0, random)
    elif on_trial and since_best < _PATIENCE:
        # Noise would have ended the path by now, and clean data repay the dearer solver.
        return follow_path(problem, vector, True, random, [d for d in _DECAYS if d < 5e-4])
    found = refine(problem, vector, best.decay, 3 * effort, newton)
    settled = found.cost > 0.9 * best.solution.cost or found.cost < 1e-6 * rows
    return best._replace(solution=found._replace(converged=found.converged or settled))


def degrees_of_freedom(point: Linearised, ridge: Array) -> float:
    gram = gram_at(point, np.zeros(len(ridge)))
    # Enough more to keep the factorisation clear of rounding.
    more = 1e-13 * gram.diagonal.max() * (ridge > 0) + 1e-10 * gram.diagonal + 1e-300
    return gram.freedom(ridge + more)


def fit_hybrid(
    problem: Problem, base: Array, starts: int | None, solver: str | None, seed: int
) -> Regularised:
    """Return the start whose path promises the least error on new rows."""
    random = np.random.default_rng(seed)
    work = _work(problem)
    newton: bool | None = solver == "lm"
    if solver is None and suits_marquardt(problem, by_rows=True):
        newton = True if work < _CHEAP_STEP else None
    found: list[Regularised] = []
    for number in range(starts or (4 if work < 2e7 else 2 if work < 2e8 else 1)):
        found.append(follow_path(problem, start(problem, base, number, random), newton, random))
        if found[-1].score < 1e-16:
            break
    return min(found, key=lambda path: path.score)
