"""Names the rows at which a law has no value, where those keep it from fitting the others."""

import math
from typing import NoReturn

import numpy as np

from symphys.data.columns import row_name
from symphys.display import describe_point
from symphys.errors import FitError, RequirementError
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.descent import minimise
from symphys.training.recipes.solved import Options
from symphys.training.rows.observations import Observations

_MOST_PROBED = 20


def _undefined(problem: Problem, vector: Array) -> np.ndarray:
    point = problem.at(vector)
    return ~np.isfinite(point.residuals[point.places]).all(axis=0)


def blocking_notes(
    problem: Problem, found: Solution, options: Options, rows: Observations
) -> tuple[str, ...]:
    """Return a note if a few rows have no value where the others are fitted far better."""
    start, probes = problem.coordinates.start, []
    if found.blocked or not found.converged or not found.vector.all():
        # The edge is next to the solution, or at zero if it has crept up to that.
        for unit in np.eye(min(len(start), _MOST_PROBED), len(start)):
            step = unit * 1e-3 * np.maximum(np.abs(found.vector), problem.space.units)
            probes += [problem.space.clip(found.vector + sign * step) for sign in (1, -1)]
    tried = set()
    for vector in (start, *probes):
        if problem.cost(vector) < math.inf:
            continue
        suspects = _undefined(problem, vector)
        if not 0 < suspects.sum() <= max(1, problem.rows / 4) or suspects.tobytes() in tried:
            continue
        tried.add(suspects.tobytes())
        if (others := problem.take(np.flatnonzero(~suspects))).rows <= len(start):
            continue
        freed = minimise(others, vector, options, briefly=True)
        blocked = _undefined(problem, freed.vector)
        if blocked.any() and freed.cost < others.at(found.vector).cost / 2:
            values = problem.coordinates.values(freed.vector)[:6]
            there = describe_point(
                dict(zip(map(str, problem.coordinates.slots), values, strict=False))
            )
            return (
                f"The fit is held back by {_named(blocked, rows)}. The other rows are fitted far "
                f"better by {there}, but the model then has no value there. "
                "Drop such rows, or change the law so that it covers them.",
            )
    return ()


def _named(chosen: np.ndarray, rows: Observations) -> str:
    row, more = int(chosen.argmax()), int(chosen.sum()) - 1
    inputs = describe_point({name: rows.columns[name][row] for name in rows.inputs})
    return f"{row_name(rows.source, row)} ({inputs})" + (f" and {more} more" if more else "")


def no_start(problem: Problem, rows: Observations | None = None) -> NoReturn:
    """Raise the error for a model that has no value on these data wherever we looked."""
    cause = ""
    if rows and not problem.coordinates.networks:
        try:
            for target in rows.targets:
                problem.coordinates.model.evaluate(target.expression, rows.named)
        except RequirementError as error:
            cause = f" At the start: {error}"
    undefined = _undefined(problem, problem.coordinates.start)
    if rows and not cause and len(rows) == problem.rows and undefined.any():
        cause = f" At the start it has none at {_named(undefined, rows)}."
    raise FitError(
        "No parameter values were found at which the model applies to every row and has a finite "
        f"value. Check the starting values, the bounds and the data's units.{cause}"
    )
