"""Assesses a fit with trained networks, from rows that it had not seen and from its posterior."""

from __future__ import annotations

import math

import numpy as np

from symphys.model.dynamics.system import motion
from symphys.model.model import Model
from symphys.model.program.steps import dense_in
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import degrees_of_freedom
from symphys.training.problem.leverage import left_out
from symphys.training.problem.posing import is_known, slopes_of
from symphys.training.recipes.solved import HeldOut, Solved
from symphys.training.uncertainty.assessment import SLIGHT, Assessment, is_misfit, relative_size
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.imitation import imitable
from symphys.training.uncertainty.scatter import Noise, growth_of
from symphys.training.uncertainty.sharing import correlated
from symphys.training.uncertainty.spread import Spread

_MOST_HELD, _MOST_SLOPES = 3000, 2**25
_WILD = 6.0
_FLEXIBLE = 3
"""Networks approximate, so their pattern must be this many times `SLIGHT` to be a fault."""


def assess_learned(solved: Solved, model: Model) -> Assessment:
    loss = solved.loss
    problem, rows, errors = solved.problem, solved.observations, solved.errors()
    predicted = np.nan_to_num(errors + rows.measured)
    slopes = slopes_of(problem, predicted)
    residuals = np.nan_to_num(errors) * slopes
    held = solved.held_out or HeldOut(np.arange(len(rows)), _left_out(solved, residuals) / slopes)
    held = held._replace(errors=np.where(slopes[:, held.rows] > 0, held.errors, np.nan))
    # A residual is the error on a new row, less the share of the freedom that the fit used.
    ratio = np.nanmean(residuals[slopes > 0] ** 2) / np.nanmean(
        (held.errors * slopes[:, held.rows]) ** 2
    )
    spare = rows.count * math.sqrt(min(float(ratio), 1.0))
    known = is_known(rows, loss)
    chi_squared = float((residuals**2).sum()) / (problem.noise or 1) ** 2 if known.all() else None

    noises = []
    for place, own in enumerate(held.errors * rows.precisions[:, held.rows]):
        used = np.isfinite(own)
        size = max(float(np.sqrt(np.mean(own[used] ** 2))), 1e-15 * np.abs(predicted).max(), 1e-150)
        if known[place]:
            noises.append(Noise(1.0, math.inf))
        elif rows.input_sigmas and solved.noises is not None:
            noises.append(Noise(float(solved.noises[place]), float(used.sum())))
        else:
            noises.append(
                Noise.of(own[used], predicted[place, held.rows[used]], size, float(used.sum()))
            )
    expressions = [own.expression for own in rows.targets]
    seen = {step.network[0] for step in dense_in(model.draft(*expressions, *motion(model)).steps)}
    learned = tuple(
        name for name in model.nets if (name, 0) in problem.coordinates.networks and name in seen
    )
    every = slice(None, None, 1 + len(held.rows) // _MOST_HELD)
    some = HeldOut(held.rows[every], held.errors[:, every])
    spread = Spread(model, rows, tuple(noises), loss, learned=learned, held=some)
    # What batches share bends a network, which would pass for a pattern.
    large = relative_size(residuals, slopes) > _FLEXIBLE * SLIGHT and rows.batches is None
    patterned = large and correlated(rows, residuals / growth_of(noises, predicted))[0]
    absolute = chi_squared is not None and not is_misfit(chi_squared, spare)
    return Assessment(spread, *_parameters(spread, absolute), held, spare, chi_squared, patterned)


def _left_out(solved: Solved, residuals: Array) -> Array:
    """Return the residuals that the linearised fit would have had without each cluster."""
    problem, rows = solved.problem, solved.observations
    size, ridge = problem.coordinates.size, problem.prior.strengths
    if rows.count * size <= _MOST_SLOPES and not problem.space.groups:
        errors = left_out(problem.at(solved.solution.vector), ridge, rows.clusters)
        # A lone row at the edge has a leverage near 1, where the linearised fit runs wild.
        usual = np.nanquantile(np.where(rows.precisions > 0, np.abs(errors), np.nan), 0.8, axis=1)
        most = np.maximum(_WILD * usual[:, None], 2 * np.abs(residuals))
        return np.clip(errors, -most, most)
    spent = min(size, rows.count / 2)
    if problem.space.groups:
        spent = degrees_of_freedom(problem.at(solved.solution.vector), ridge, problem.space)
    return residuals / max(1 - spent / rows.count, 0.01)


def _parameters(spread: Spread, absolute: bool) -> tuple[Covariance | None, list[np.ndarray]]:
    """Return the physical parameters' covariance, and the sets of them that are undetermined."""
    if all(param.fixed for param in spread.model.params.values()) or not (
        found := spread.posterior
    ):
        return None, []
    coordinates, covariance = found.doubted.coordinates, found.covariance
    if absolute:
        gain = 1 / float(np.mean(found.levels))
        roots = None if covariance.roots is None else gain * covariance.roots
        covariance = covariance._replace(factor=gain * covariance.factor, roots=roots)
    every = np.arange(coordinates.physical)
    copied = [
        np.sort(np.concatenate([every[coordinates.places[name]] for name in names]))
        for names in imitable(spread.model, spread.learned, found.expressions, spread.rows.points)
        # A prior fixes a parameter where the data cannot.
        if not any(spread.model.params[name].prior for name in names)
    ]
    taken = np.concatenate([every[:0], *copied])
    others = [np.setdiff1d(own[own < len(every)], taken) for own in found.tangles]
    return covariance, [own for own in (*copied, *others) if len(own)]
