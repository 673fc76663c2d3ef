"""The only maker of a `Fit`: what a solved problem says about the model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.networks import scaling
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.design import on_bound
from symphys.training.recipes.solved import HeldOut, Solved
from symphys.training.result import Fit
from symphys.training.rows.sizes import root_mean_square
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.laws import assess_law
from symphys.training.uncertainty.learned import assess_learned

_STRONG_CORRELATION = 0.9
_CLEAR_TREND = 4.0
"""In standard errors of a correlation."""
_LOOSE_LOG = math.log(100)
"""A logarithm with a larger standard error is not known even to a few decades."""


@one_blas_thread()
@np.errstate(all="ignore")
def summarise(solved: Solved) -> Fit:
    """Return the fit that a solution stands for."""
    model, solution, coordinates = solved.model, solved.solution, solved.problem.coordinates
    rows = solved.observations.without_source()
    assess = assess_learned if coordinates.networks else assess_law
    found = assess(solved._replace(observations=rows), model)
    names, count = list(map(str, coordinates.slots)), coordinates.physical
    held = on_bound(solution.vector, coordinates.space)[:count]
    errors = found.covariance.deviations()[:count] if found.covariance else np.zeros(0)
    tangles = [free for own in found.tangles if len(free := own[~held[own]])]
    errors[held] = np.nan
    for tangle in tangles:
        errors[tangle] = np.inf
    if has_logs := np.count_nonzero(coordinates.logs):
        loose = coordinates.logs & (errors > _LOOSE_LOG) & (errors < np.inf)
        tangles += [np.array([place]) for place in loose.nonzero()[0].tolist()]
        errors[loose] = np.inf
    correlations = _correlations(found.covariance, errors, coordinates)
    if has_logs:
        errors *= np.where(coordinates.logs, coordinates.values(solution.vector), 1.0)
    stderr: dict[str, Any] = {}
    for slot, error in zip(coordinates.slots, errors.tolist(), strict=True):
        if slot.label is None:
            stderr[slot.name] = error
        else:
            stderr.setdefault(slot.name, {})[slot.label] = error
    notes = [*solution.notes, *_conflicts(solved, model), *found.notes]
    if solution.blocked:
        notes.append(
            "The best fit lies at the edge of where the model applies, "
            "so the standard errors are only a guide."
        )
    if np.count_nonzero(np.isnan(errors)) > len(bounded := held.nonzero()[0].tolist()):
        notes.append("There are no standard errors: too few rows are left over.")
    return Fit(
        model,
        rows,
        found.spread,
        stderr,
        tuple(tuple(names[place] for place in own) for own in sorted(tangles, key=min)),
        tuple(names[place] for place in bounded),
        {(names[a], names[b]): value for a, b, value in correlations},
        bool(solution.converged),
        history=solution.history,
        notes=tuple(notes),
        held_out=_held_out(solved, found.held),
        loss=solved.loss,
        chi_squared=found.chi_squared,
        freedom=found.spare,
        patterned=bool(found.patterned),
    )


def _held_out(solved: Solved, held: HeldOut) -> dict[str, float]:
    """Return each target's root-mean-square error on new rows, where that can be told."""
    rows, found = solved.observations, {}
    for place, target in enumerate(rows.targets):
        errors, precisions = held.errors[place], rows.precisions[place].take(held.rows)
        if np.count_nonzero(known := np.isfinite(errors)) < len(errors):
            precisions *= known
        if math.isfinite(error := root_mean_square(errors, precisions)):
            found[target.text] = error
    return found


def _correlations(
    covariance: Covariance | None, errors: Array, coordinates: Coordinates
) -> list[tuple[int, int, float]]:
    """Return the strong ones, but not those of a column with many groups."""
    if covariance is None:
        return []
    first = coordinates.space.groups * coordinates.space.per_group
    unit = covariance.factor[: len(errors) - first] / errors[first:, None]
    matrix = unit.dot(unit.T)
    ones, others = (np.abs(matrix) > _STRONG_CORRELATION).nonzero()
    pairs = zip(ones.tolist(), others.tolist(), strict=True)
    return [(first + a, first + b, matrix.item(a, b)) for a, b in pairs if a < b]


def _conflicts(solved: Solved, model: Model) -> Iterator[str]:
    """Name the monotone inputs along which the errors show the data going the other way."""
    rows = solved.observations
    for name, net in model.nets.items():
        if (
            net.frozen
            or not net.monotone
            or not {name, *net.inputs} <= {*model.quantities, *model.inputs}
        ):
            continue
        held, errors = solved.held_out or (slice(None), solved.errors())
        errors = _standard(np.nan_to_num(errors[0]) * rows.precisions[0, held])
        values = {k: v[held] for k, v in model.trace(rows.table()).items()}
        for by, sign in net.monotone.items():
            slopes = (
                model.evaluate(f"d({rows.target.text}, {quote(by)})", rows.table())
                if by in model.inputs
                else 0
            )
            trend = _standard(values[by]) @ errors / len(errors) ** 0.5
            if np.sign(np.median(slopes)) * trend > _CLEAR_TREND:
                yield (
                    f"THE DATA DISAGREE: {name} is made to "
                    f"{'rise' if sign > 0 else 'fall'} with {by}, but the rows show the opposite."
                )


def _standard(values: Array) -> Array:
    centre, scale = scaling.spread(values)
    return (values - centre) / scale
