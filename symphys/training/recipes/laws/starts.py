"""Seeded starting points for physical parameters."""

from collections.abc import Iterable, Iterator

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.linear import linear_coordinates, project

_CANDIDATES = 4


def scattered(coordinates: Coordinates, spread: float, random: np.random.Generator) -> Array:
    """Return a start that is typically ``spread`` e-folds from the user's."""
    start, low, high = coordinates.start, coordinates.space.low, coordinates.space.high
    # A parameter's groups move together, or no draw would suit all of them.
    shared = [coordinates.places[slot.name].start for slot in coordinates.slots]
    shared += range(coordinates.physical, coordinates.size)
    jump, uniform = random.standard_normal(len(start))[shared], random.random(len(start))[shared]
    flip = np.where(uniform < min(0.25, spread / 16), -1, 1)
    plain = np.where(start == 0, jump * spread, flip * start * np.exp(spread * jump / 2))
    vector = np.where(coordinates.space.is_log, start + spread * jump, plain)
    boxed = np.where(coordinates.space.is_log, high - low < 100, np.isfinite(high - low))
    vector = np.where(boxed, low + uniform * (high - low), vector)
    outside = (vector < low) | (vector > high)
    return np.where(outside, (np.clip(vector, low, high) + start) / 2, vector)


def _from_data(problem: Problem, random: np.random.Generator) -> Array:
    """Return a start whose values are positions, widths or rates along the inputs."""
    coordinates, names = problem.coordinates, problem.coordinates.model.inputs
    vector = coordinates.start.copy()
    for name, param in coordinates.free.items():
        column = problem.data.response.points.columns[names[random.integers(len(names))]]
        position, other = column[random.integers(len(column), size=2)]
        width = np.abs(position - other) / 2
        value = (position, width, 1 / width, param.start)[random.integers(4)]
        vector[coordinates.places[name]] = np.log(np.abs(value)) if param.log else value
    usable = (vector > problem.space.low) & (vector < problem.space.high)
    return np.where(usable, vector, coordinates.start)


def other_starts(problem: Problem, random: np.random.Generator) -> Iterator[Array]:
    """Yield the best of a few draws each time, from near the user's start and from far."""
    linear = linear_coordinates(problem)

    def best_of(draws: Iterable[Array]) -> Array:
        return min((project(problem, draw, linear) for draw in draws), key=lambda pair: pair[1])[0]

    if linear.size:
        yield project(problem, problem.coordinates.start, linear)[0]
    while True:
        for spread in (1.0, 3.0, 8.0):
            draws = (scattered(problem.coordinates, spread, random) for _ in range(_CANDIDATES))
            yield best_of(draws)
            if spread == 1 and problem.coordinates.model.inputs:
                yield best_of(_from_data(problem, random) for _ in range(4 * _CANDIDATES))
