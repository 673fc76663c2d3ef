"""Chooses a solver for a model, runs it, and reports what the data determine."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.errors import DataError, LimitError, ModelError
from symphys.model.model import Model
from symphys.model.values import one_of
from symphys.training.optimisers.descent import DESCENTS, Adam, descend
from symphys.training.optimisers.lbfgs import lbfgs, objective
from symphys.training.optimisers.marquardt import Solution
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.observations import Observations
from symphys.training.problem.problem import Problem
from symphys.training.recipes import ridge_path
from symphys.training.recipes.multistart import fit_law, minimise, no_start
from symphys.training.recipes.requirements import enter
from symphys.training.result import Fit
from symphys.training.uncertainty.assessment import assess

Solver = str | Adam | None

MAX_FREE_VALUES = 4000
_STRONG_CORRELATION = 0.9
_ROBUST_ROUNDS = 50
# The constants give 95% of the efficiency of least squares when the noise is normal.
_ROBUST_WEIGHTS = {
    "huber": lambda sizes: 1.345 / np.maximum(sizes, 1.345),
    "cauchy": lambda sizes: 1 / (1 + (sizes / 2.385) ** 2),
}


def as_solver(solver: Any) -> Solver:
    if solver is None or isinstance(solver, Adam):
        return solver
    name = one_of(str(solver).lower(), ("lm", "lbfgs", *DESCENTS), "a solver")
    return DESCENTS[name]() if name in DESCENTS else name


def solve(
    model: Model,
    observations: Observations,
    seed: int = 0,
    starts: int | None = None,
    solver: Solver = None,
    loss: str = "squared",
) -> tuple[Problem, Solution, float]:
    """Return the problem, its solution and the weight decay that was chosen."""
    trains_networks = not all(net.frozen for net in model.nets.values())
    coordinates = Coordinates(model, observations)
    if observations.count < coordinates.size + 2 * trains_networks:
        raise DataError(
            f"{observations.count} rows are too few to fit {coordinates.size} parameters"
            f"{' and a network' * trains_networks}. Add data, or fix some parameters."
        )
    if coordinates.size > MAX_FREE_VALUES:
        raise LimitError(
            f"{coordinates.size:,} free values are past the limit of {MAX_FREE_VALUES:,}. "
            "Fit the groups in batches, or share more parameters between them."
        )
    if not coordinates.size and not trains_networks:
        raise ModelError("There is nothing to fit: the model has no free parameter or network.")
    with np.errstate(all="ignore"):
        decay = 0.0
        if trains_networks:
            problem, base = ridge_path.prepare(model, observations, seed)
        else:
            problem, base = Problem(coordinates, observations), coordinates.start
        if isinstance(solver, Adam):
            random = np.random.default_rng(seed)
            runs = (
                descend(problem, solver, ridge_path.start(problem, base, number, random), random)
                for number in range(starts or 1)
            )
            solution = min(runs, key=lambda run: run.cost)
        elif trains_networks:
            solution, decay, _ = ridge_path.fit_hybrid(problem, base, starts, solver, seed)
        elif solver == "lbfgs":
            if (inside := enter(problem, base)) is None:
                no_start(problem)
            solution = lbfgs(objective(problem), coordinates, inside, 5000)
        else:
            solution = fit_law(problem, starts, seed)
        if loss != "squared":
            problem, solution = _reweigh(problem, solution, decay, loss)
    return problem, solution, decay


def _reweigh(
    problem: Problem, solution: Solution, decay: float, loss: str
) -> tuple[Problem, Solution]:
    """Minimise a robust loss by iterated reweighting, with the residuals' median as its scale."""
    rows, weighted = problem.observations, problem
    own = np.ones(len(rows)) if rows.weights is None else rows.weights
    shares = np.ones(len(rows))
    for _ in range(_ROBUST_ROUNDS):
        sizes = np.abs(problem.at(solution.vector).residuals)
        scale = max(1.4826 * float(np.median(sizes[own > 0])), math.sqrt(problem.floor), 1e-300)
        before, shares = shares, _ROBUST_WEIGHTS[loss](sizes / scale)
        if np.abs(shares - before).max() < 1e-4:
            break
        weighted = Problem(problem.coordinates, replace(rows, weights=own * shares))
        if problem.coordinates.networks:
            newton = ridge_path.suits_marquardt(problem, by_rows=True)
            refined = ridge_path.refine(weighted, solution.vector, decay, 5, newton)
            solution = refined._replace(converged=solution.converged, history=solution.history)
        else:
            solution = minimise(weighted, solution.vector)
    return weighted, solution


def summarise(
    observations: Observations, problem: Problem, solution: Solution, decay: float = 0.0
) -> Fit:
    """Return the fit that a solution stands for."""
    coordinates = problem.coordinates
    with np.errstate(all="ignore"):
        found = assess(problem.at(solution.vector), decay, solution.held_out)
    names = list(map(str, coordinates.slots))
    stderr: dict[str, Any] = {}
    for slot, error in zip(coordinates.slots, found.stderr.tolist(), strict=True):
        if slot.label is None:
            stderr[slot.name] = error
        else:
            stderr.setdefault(slot.name, {})[slot.label] = error
    known = np.isfinite(found.stderr)
    strong = np.argwhere((np.abs(found.correlation) > _STRONG_CORRELATION) & known & known[:, None])
    notes = []
    if solution.blocked:
        notes.append(
            "The best fit lies at the edge of where the model applies, "
            "so the standard errors are only a guide."
        )
    if names and np.isnan(found.stderr[~found.on_bound]).any():
        notes.append(
            "There are no standard errors: too few rows are left over, or too many weights."
        )
    return Fit(
        coordinates.model_at(solution.vector, observations.ranges(coordinates.model)),
        replace(observations, source=None),
        found.spread,
        stderr,
        tuple(tuple(names[index] for index in tangle) for tangle in found.tangles),
        tuple(name for name, held in zip(names, found.on_bound, strict=True) if held),
        {(names[a], names[b]): float(found.correlation[a, b]) for a, b in strong.tolist() if a < b},
        bool(solution.converged),
        history=solution.history,
        notes=tuple(notes),
    )
