"""Turns observations and priors into the residuals of a problem."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from symphys.data.columns import row_name
from symphys.errors import DataError, ModelError
from symphys.model.rule_parts import Part
from symphys.symbolic.atoms import Array, symbol
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.losses import Misfit, Poisson
from symphys.training.problem.problem import Problem, Residual
from symphys.training.problem.response import Response
from symphys.training.problem.trajectories import AlongRuns
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import Points

_FIRST_NOISE = 0.1
"""Until the residuals tell, noise is taken to be this share of a target's spread."""


def pose(
    coordinates: Coordinates,
    rows: Observations,
    loss: str = "squared",
    noises: Array | None = None,
    shares: Array | float = 1.0,
) -> Problem:
    """Return the problem of fitting the observations, under the parameters' priors.

    ``noises`` has for each target the standard deviation of a value whose precision is 1, and
    ``shares`` multiplies each value's weight. The noise of every residual is then the same.
    """
    observed, precisions = rows.filled, rows.precisions
    spreads = spreads_of(rows)
    if loss == "poisson":
        spreads /= np.sqrt(np.maximum(observed.mean(axis=1), 1e-3))
    known = is_known(rows, loss)
    noises = np.where(known, 1.0, _FIRST_NOISE * spreads if noises is None else noises)
    level = float((noises / spreads).min())
    factors = precisions * (level / noises)[:, None] * np.sqrt(shares)
    requires = [part for rule in coordinates.model.requires for part in rule.parts]
    response = respond(coordinates, [own.expression for own in rows.targets], rows.points, requires)
    kind = Poisson if loss == "poisson" else Misfit
    losses = tuple(kind(*own) for own in zip(observed, factors, strict=True))
    rounding = response.resolution * (observed * factors).ravel()
    return Problem(
        coordinates,
        (Residual(response, losses), *_priors(coordinates, level)),
        coordinates.decay(0.0),
        float(rounding @ rounding),
        level if known.any() else None,
    )


def respond(
    coordinates: Coordinates,
    expressions: Sequence[sympy.Expr],
    points: Points,
    requires: Sequence[Part] = (),
) -> Response:
    """Return the response of a model at rows of data."""
    kind = AlongRuns if coordinates.model.states else Response
    return kind(coordinates, expressions, points, requires)


def slopes_of(problem: Problem, predicted: Array) -> Array:
    """Return what turns each target's errors into residuals, where it has these values."""
    pairs = zip(problem.data.losses, predicted, strict=True)
    return np.array([loss(own)[1] + np.zeros(len(own)) for loss, own in pairs])


def spreads_of(rows: Observations) -> Array:
    """Return for each target the size of a constant model's errors, times their precisions."""
    return np.array(list(map(_spread, rows.filled, rows.precisions)))


def is_known(rows: Observations, loss: str) -> np.ndarray:
    """Return for each target whether the size of its noise is known beforehand."""
    return np.array([loss == "poisson" or own.text in rows.sigmas for own in rows.targets])


def check_counts(rows: Observations) -> None:
    """Refuse observations that cannot be Poisson counts."""
    if rows.sigmas or rows.input_sigmas:
        raise ModelError("The noise of counts follows from their mean, so leave out sigma.")
    for target, values in zip(rows.targets, rows.measured, strict=True):
        if not target.expression.is_Symbol:
            raise ModelError(f"loss='poisson' compares the counts themselves, not {target.text}.")
        if (bad := (values < 0) | (values % 1 > 0)).any():
            raise DataError(
                f"{target.text} is {values[bad][0]:g} at {row_name(rows.source, int(bad.argmax()))}"
                ", which is no count. For a rate, fit the count to the rate times the exposure."
            )


def _priors(coordinates: Coordinates, level: float) -> Iterator[Residual]:
    """Yield a residual for each prior, with a point for each group of its parameter."""
    for name, param in coordinates.free.items():
        if param.prior:
            count = len(coordinates.labels[param.per]) if param.per else 1
            groups = {
                column: (labels, np.arange(count) * (column == param.per))
                for column, labels in coordinates.labels.items()
            }
            mean, deviation = param.prior
            response = Response(coordinates, [symbol(name)], Points(count, {}, groups))
            yield Residual(response, (Misfit(np.full(count, mean), level / deviation),))


def _spread(values: Array, precisions: Array) -> float:
    if not (size := float(np.abs(values).max())):
        return 1.0
    most, unit = precisions.max(), values / size
    if precisions.min() == most:
        unit -= unit.sum() / len(unit)
        spread = math.sqrt(unit @ unit / len(unit))
    else:
        weights = (precisions / most) ** 2
        centred = unit - unit @ weights / weights.sum()
        spread = math.sqrt(centred**2 @ weights / np.count_nonzero(precisions))
    return size * most * (spread if spread > 1e-12 else 1.0)
