"""Among solutions that fit alike, finds the one with the labelling and signs of the start."""

import math
from collections.abc import Iterator
from itertools import chain, combinations, islice, product

import numpy as np
import sympy

from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.anatomy import Anatomy

_MOST_FLIPS = 400
_MOST_NODES = 60


def like_the_start(problem: Problem, law: Anatomy, vector: Array) -> Array:
    """Return a vector nearer the start that has the same residuals, and so is a minimum too."""
    coordinates, space = problem.coordinates, problem.space
    residuals: list[Array] = []

    def is_same(other: Array) -> bool:
        if not residuals:
            residuals.append(problem.at(vector).residuals)
        point = problem.at(other)
        change = point.residuals - residuals[0]
        same = change @ change <= 1e-12 * (residuals[0] @ residuals[0]) + 1e4 * problem.floor
        return bool(same and point.cost < math.inf and (space.clip(other) == other).all())

    def distance(other: Array) -> float:
        sizes = np.where(
            space.is_log, other - coordinates.start, np.log(np.abs(other / space.units))
        )
        return float(np.nan_to_num(sizes, neginf=0) ** 2 @ ~space.is_weight)

    found = vector
    if np.ptp(coordinates.start):
        swaps = list(_swaps(problem, law))
        for order in swaps * len(swaps):
            if distance(found[order]) < distance(found) * (1 - 1e-9) and is_same(found[order]):
                found = found[order]
    phases = [coordinates.places[name] for name in law.phases]
    while True:
        trials = islice(_flips(coordinates, found, law.phases), _MOST_FLIPS)
        if (better := next(filter(is_same, trials), None)) is None:
            break
        found = better
    for place in phases:
        turns = np.zeros(len(found))
        turns[place] = np.rint((found - coordinates.start)[place] / math.tau)
        if turns.any() and is_same(found - math.tau * turns):
            found = found - math.tau * turns
    return found


def _flips(coordinates: Coordinates, vector: Array, phases: list[str]) -> Iterator[Array]:
    """Yield vectors with the start's sign given back to all parameters, to each and to each two."""
    places, free = coordinates.places, coordinates.free
    flipped = (vector * coordinates.start < 0) & ~coordinates.space.is_log
    names = [name for name in free if name not in phases and flipped[places[name]].any()]
    for subset in chain([names] * (len(names) > 2), *(combinations(names, n) for n in (1, 2))):
        turned = vector.copy()
        for name in subset:
            turned[places[name]] *= np.where(flipped[places[name]], -1, 1)
        yield turned
        # A phase can make up for a sign, in the groups where that has changed.
        for phase, (sign, shift) in product(phases, ((1, math.pi), (-1, 0), (-1, math.pi))):
            alike = free[phase].per == free[subset[0]].per
            shifted, own = turned.copy(), vector[places[phase]]
            changed = flipped[places[subset[0]]] if alike else True
            shifted[places[phase]] = np.where(changed, sign * own + shift, own)
            yield shifted


def _swaps(problem: Problem, law: Anatomy) -> Iterator[np.ndarray]:
    """Yield the orders of a vector that exchange two like terms of a sum, such as two peaks."""
    places, seen = problem.coordinates.places, set()
    for node in (node for node in law.nodes if node.is_Add):
        roles = [
            {_shape(law, term, name): name for name in sorted(law.params(term))}
            for term in node.args
        ]
        matches = [
            {(first[role], second[role]) for role in first if first[role] != second[role]}
            for first, second in combinations(roles, 2)
            if first.keys() == second.keys()
        ]
        for match in matches:
            # Terms that share a parameter move together, as a sine and its cosine do.
            both = match | {pair[::-1] for pair in match}
            pairs = frozenset().union(*(other for other in matches if other & both))
            order = np.arange(problem.coordinates.size)
            for one, other in sorted(pairs):
                here, there = order[places[one]].copy(), order[places[other]].copy()
                if len(here) == len(there):
                    order[places[one]], order[places[other]] = there, here
            if pairs and pairs not in seen:
                seen.add(pairs)
                yield order


def _shape(law: Anatomy, term: sympy.Expr, marked: str) -> str:
    """Spell the top of a term with one parameter marked, and the others alike."""
    budget = iter(range(_MOST_NODES))

    def spelled(node: sympy.Expr) -> str:
        node = law.resolved(node)
        if node.is_Symbol:
            return "!" if node.name == marked else "?" if node.name in law.free else node.name
        if not node.args or next(budget, None) is None:
            return str(hash(node))
        parts = list(map(spelled, node.args))
        return f"{node.func.__name__}{sorted(parts) if node.is_Add or node.is_Mul else parts}"

    return spelled(term)
