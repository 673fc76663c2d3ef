"""Assesses a fit with no trained network: by the textbook, unless its residuals say otherwise."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.problem.design import Linear, linearise
from symphys.training.problem.leverage import without_clusters, without_replicates, without_rows
from symphys.training.problem.posing import is_known, slopes_of
from symphys.training.problem.problem import Point
from symphys.training.recipes.reweighting import ROBUST_WEIGHTS
from symphys.training.recipes.solved import HeldOut, Solved
from symphys.training.rows.observations import Observations
from symphys.training.rows.sizes import length_of
from symphys.training.uncertainty.assessment import (
    ROUNDING,
    SLIGHT,
    Assessment,
    is_misfit,
)
from symphys.training.uncertainty.covariance import Covariance, tangles_of
from symphys.training.uncertainty.scatter import Noise, growth_of, sizes_of
from symphys.training.uncertainty.sharing import cluster_share, correlated
from symphys.training.uncertainty.spread import Spread
from symphys.training.uncertainty.widening import Widening

_COPIES = 0.8
"""Replicates that share more of their variance than this are all but copies of one row."""
_NEEDED = 1e5


def assess_law(solved: Solved, model: Model) -> Assessment:
    loss = solved.loss
    problem, vector, rows = solved.problem, solved.solution.vector, solved.observations
    point = Point(problem, vector)
    linear, places = linearise(point, vector, problem.space), point.places
    residuals, measured = _at(point.residuals, places), rows.filled
    slopes = slopes_of(problem, solved.errors() + measured if loss == "poisson" else measured)
    predicted = residuals / slopes
    predicted += measured
    counts = [np.count_nonzero(slopes[place] > 0) for place in range(len(slopes))]
    leverages = _at(linear.leverages, places)
    spare = [float(n - np.add.reduce(leverages[k])) for k, n in enumerate(counts)]
    left, squares = sum(spare), float(np.vdot(residuals, residuals))
    cost, known = max(squares, problem.floor), is_known(rows, loss).tolist()
    seen = math.sqrt(cost / left) if left > 0.5 else math.nan
    noise, freedom = (problem.noise, math.inf) if problem.noise else (seen, left)
    chi_squared = cost / noise**2 if all(known) else None
    stated = wide = Covariance.of(noise * linear.inverse.factor, linear.reduced.blocks, noise)
    noises = _noises(solved, known, residuals, slopes, predicted, spare)
    held = _held_out(rows, linear, point.residuals, places)

    patterned, notes, size = False, [], math.sqrt(squares / max(sum(counts), 1))
    if size > ROUNDING and left > 0.5:
        if chi_squared and is_misfit(chi_squared, left):
            noise, freedom = seen, left
        growth = growth_of(noises, predicted) if any(own.growth for own in noises) else None
        even = residuals if growth is None else residuals / growth
        basis = None if rows.batches is None else linear.inverse.basis[places]
        patterned, chain = correlated(rows, even, basis)
        share = cluster_share(rows, even, sum(counts) - left)
        clustered = bool(share) or not (rows.batches is None or rows.are_apart)
        widening = Widening(linear, places, noise, freedom)
        if chain:
            widening = widening.along(chain, point.residuals, left)
        if clustered:
            widening = widening.within(rows.clusters, residuals, held)
        elif growth is not None:
            widening = widening.growing(growth)
        wide, freedom = widening.covariance(), widening.freedom
        if chain or clustered:
            noises = tuple(widening.noise_of(own, 1.0 if chain else share) for own in noises)
            batched = clustered and (share > _COPIES or not rows.are_replicates)
            applies = batched or bool(chain and size > SLIGHT)
            notes = _notes(wide, stated, applies, bool(chain))
            stated = wide if applies else stated

    judged = HeldOut(np.arange(len(rows)), np.divide(held, slopes, out=held))
    spread = Spread(model, rows, noises, loss, wide.opened(linear.inverse, noise), freedom)
    if patterned and any(np.ptp(rows.columns[name]) for name in rows.inputs):
        spread = replace(spread, held=HeldOut(judged.rows[:0], judged.errors[:, :0]))
    tangles = tangles_of(linear.design, linear.reduced.blocks, linear.inverse)
    return Assessment(spread, stated, tangles, judged, left, chi_squared, patterned, tuple(notes))


def _notes(wide: Covariance, textbook: Covariance, applies: bool, serial: bool) -> list[str]:
    ratio = np.nan_to_num(wide.deviations() / textbook.deviations()).max(initial=0)
    cause = "Errors are correlated along the data" if serial else "Rows share their errors"
    if ratio < 1.2:
        return []
    if applies:
        return [f"{cause}, so the standard errors are up to {ratio:.2g} times the textbook's."]
    return [
        f"{cause}. The intervals allow for that. The standard errors are the textbook's, "
        f"and would be up to {ratio:.2g} times larger."
    ]


def _held_out(rows: Observations, linear: Linear, residuals: Array, places: np.ndarray) -> Array:
    """Return the residuals without their clusters, or without the row if its cluster is needed."""
    # Errors in the inputs move each replicate to a place of its own.
    if len(places) > 1 or rows.input_sigmas or not rows.are_replicates:
        errors, gains = without_clusters(linear.inverse.basis, residuals, places, rows.clusters)
    elif rows.are_apart:
        errors, gains = without_rows(_at(linear.hat, places), _at(residuals, places))
    else:
        own = linear.hat[: len(rows)], residuals[: len(rows)]
        errors, gains = (part[None] for part in without_replicates(*own, rows.clusters))
    if gains.item(gains.argmax()) < _NEEDED and not linear.reduced.blocks:
        return errors
    if gains.max() > _NEEDED and not rows.are_apart:
        alone = without_clusters(linear.inverse.basis, residuals, places, np.arange(len(rows)))
        errors, gains = np.where(gains > _NEEDED, alone, (errors, gains))
    rest = 1 - linear.reduced.leverage.take(places)
    return np.where(gains < _NEEDED * rest, errors / rest, np.nan)


def _at(values: Array, places: np.ndarray) -> Array:
    """Return the data's values by target. Those of a single target come first, in order."""
    return values[None, : places.size] if len(places) == 1 else values.take(places)


def _noises(
    solved: Solved,
    known: list[bool],
    residuals: Array,
    slopes: Array,
    predicted: Array,
    spare: list[float],
) -> tuple[Noise, ...]:
    """Return each target's noise: as it was given, unless the residuals plainly show more."""
    rows, problem, noises = solved.observations, solved.problem, []
    for place, left in enumerate(spare):
        used = slopes[place] > 0
        used = slice(None) if np.count_nonzero(used) == len(used) else used
        own = residuals[place, used]
        if known[place]:
            chi_squared = float(own @ own) / (problem.noise or 1.0) ** 2
            misfit = is_misfit(chi_squared, left)
            noise = Noise(math.sqrt(chi_squared / left), left) if misfit else Noise(1.0, math.inf)
        elif left <= 0.5:
            noise = Noise(math.nan, left)
        elif rows.input_sigmas and solved.noises is not None:
            noise = Noise(float(solved.noises[place]), left)
        else:
            units = rows.precisions[place, used] / slopes[place, used]
            least = math.sqrt(problem.floor) * units.item(units.argmin())
            errors, fitted = np.multiply(own, units, out=units), predicted[place, used]
            size = max(length_of(errors), least) / math.sqrt(left)
            is_noise = own.dot(own) > ROUNDING**2 * len(own)
            noise = Noise.of(errors, fitted, size, left) if is_noise else Noise(size, left)
            if is_noise and solved.loss in ROBUST_WEIGHTS:
                errors /= noise.size * growth_of([noise], fitted[None])[0]
                noise = noise._replace(errors=sizes_of(errors * math.sqrt(len(errors) / left)))
        noises.append(noise)
    return tuple(noises)
