"""Chooses the recipe that serves a problem, and runs it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from symphys.errors import DataError, LimitError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.model.values import as_count, as_jobs, one_of
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.descent import DESCENTS, Adam, descend
from symphys.training.optimisers.interface import History
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import check_counts, pose, spreads_of
from symphys.training.problem.problem import Problem
from symphys.training.recipes.ensembles.fitting import fit_ensemble, suits_ensemble
from symphys.training.recipes.horizons import search
from symphys.training.recipes.hybrids import fit_hybrid
from symphys.training.recipes.laws.multistart import minimise
from symphys.training.recipes.preparation import prepare, start, trainable
from symphys.training.recipes.reweighting import ROBUST_WEIGHTS, reweighted
from symphys.training.recipes.ridge_path import refit
from symphys.training.recipes.solved import HeldOut, Options, Solved
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import hold_out

MAX_SHARED_VALUES = 4000
MAX_LEARNED_SCALE = 1e60
LOSSES = ("squared", *ROBUST_WEIGHTS, "poisson")


def as_options(
    seed: Any = 0,
    starts: Any = None,
    solver: Any = None,
    loss: Any = "squared",
    steps: Any = None,
    n_jobs: Any = None,
) -> Options:
    """Check the options of `fit`."""
    if not (solver is None or isinstance(solver, Adam)):
        name = one_of(str(solver).lower(), ("lm", "lbfgs", *DESCENTS), "a solver")
        solver = DESCENTS[name]() if name in DESCENTS else name
    return Options(
        as_count(seed, "seed", least=0),
        None if starts is None else as_count(starts, "starts"),
        solver,
        loss if loss == "squared" else one_of(loss, LOSSES, "a loss"),
        None if steps is None else as_count(steps, "steps"),
        None if n_jobs is None else as_jobs(n_jobs),
    )


@one_blas_thread()
@np.errstate(all="ignore")
def solve(model: Model, rows: Observations, options: Options) -> Solved:
    """Fit with no rules but those that the networks have built in."""
    coordinates, learns = Coordinates(model, rows.points), bool(trainable(model))
    _check(coordinates, rows, options, learns)
    if isinstance(options.solver, Adam):
        solved = _by_descent(coordinates, rows, options, options.solver)
    elif not learns:
        problem = pose(coordinates, rows, options.loss)
        solved = Solved(rows, problem, search(problem, options, rows))
    elif suits_ensemble(model, rows, options):
        return fit_ensemble(model, rows, options)
    else:
        solved = fit_hybrid(model, rows, options)
    solved = solved._replace(loss=options.loss)
    return reweighted(solved, refit if learns else partial(minimise, options=options))


def _check(coordinates: Coordinates, rows: Observations, options: Options, learns: bool) -> None:
    if not coordinates.size and not learns:
        raise ModelError("There is nothing to fit: the model has no free parameter or network.")
    if options.loss == "poisson":
        check_counts(rows)
    priors = sum(slot.param.prior is not None for slot in coordinates.slots)
    if rows.count + priors < coordinates.size + 2 * learns:
        wanted = [f"{coordinates.size} parameters"] * bool(coordinates.size) + [
            "a network"
        ] * learns
        raise DataError(
            f"{rows.count} {'row is' if rows.count == 1 else 'rows are'} too few to fit "
            f"{' and '.join(wanted)}. Add data, or fix some parameters."
        )
    space = coordinates.space
    if (shared := coordinates.size - space.per_group * space.groups) > MAX_SHARED_VALUES:
        raise LimitError(
            f"{shared:,} free values, besides those for each {coordinates.grouped_by or 'group'}, "
            f"are past the limit of {MAX_SHARED_VALUES:,}. Share more parameters between groups."
        )
    for target, spread in zip(rows.targets, spreads_of(rows) if learns else (), strict=False):
        if not 1 / MAX_LEARNED_SCALE < spread < MAX_LEARNED_SCALE:
            raise LimitError(
                f"{target.text} varies by about {spread:.0e}, and a network can learn only within "
                f"a factor of {MAX_LEARNED_SCALE:.0e} of 1. Change its unit, or fit its logarithm."
            )
    if priors and isinstance(options.solver, Adam):
        raise ModelError("A mini-batch solver takes no priors. Use solver='lm' or 'lbfgs'.")


def _by_descent(
    coordinates: Coordinates, rows: Observations, options: Options, settings: Adam
) -> Solved:
    """Train by mini-batches from each start, all judged on the same rows."""
    random = np.random.default_rng(options.seed)
    if trainable(coordinates.model):
        problem, base = prepare(coordinates.model, rows, options)
    else:
        problem, base = pose(coordinates, rows, options.loss), coordinates.start
    vectors = [start(problem, base, number, random) for number in range(options.starts or 1)]
    return descend_from(problem, rows, vectors, settings, random, options.steps)


def descend_from(
    problem: Problem,
    rows: Observations,
    vectors: list[Array],
    settings: Adam,
    random: np.random.Generator,
    steps: int | None = None,
) -> Solved:
    held, kept = hold_out(rows.clusters, settings.validation, random)
    if not len(kept):
        raise DataError(f"{len(rows)} rows are too few to hold out {settings.validation:.0%}.")
    training, judge = problem.take(kept), problem.take(held) if len(held) else None
    runs = (descend(training, judge, settings, vector, random, steps) for vector in vectors)
    best = min(runs, key=lambda run: run.cost)
    assert best.history
    history = History(*np.array(best.history) * spreads_of(rows)[0] ** 2)
    solved = Solved(rows, problem, best._replace(cost=problem.cost(best.vector), history=history))
    return solved._replace(held_out=HeldOut(held, solved.errors()[:, held]) if judge else None)
