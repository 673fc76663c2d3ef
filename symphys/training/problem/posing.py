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
from symphys.training.rows.sizes import length_of

_FIRST_NOISE = 0.1
"""Until the residuals tell, noise is taken to be this share of a target's spread."""


def pose(
    coordinates: Coordinates,
    rows: Observations,
    loss: str = "squared",
    noises: Array | None = None,
    shares: Array | float | None = None,
) -> Problem:
    """Return the problem of fitting the observations, under the parameters' priors.

    ``noises`` has for each target the standard deviation of a value whose precision is 1, and
    ``shares`` multiplies each value's weight. The noise of every residual is then the same.
    """
    observed, precisions = rows.filled, rows.precisions
    spreads, known = spreads_of(rows), is_known(rows, loss).tolist()
    if loss == "poisson":
        spreads /= np.sqrt(np.maximum(observed.mean(axis=1), 1e-3))
    guesses = _FIRST_NOISE * spreads if noises is None else noises
    sizes = [1.0 if given else guesses[place] for place, given in enumerate(known)]
    level = float(min([size / spreads[place] for place, size in enumerate(sizes)]))
    factors = precisions * np.array([[level / size] for size in sizes])
    if shares is not None:
        factors *= np.sqrt(shares)
    requires = [part for rule in coordinates.model.requires for part in rule.parts]
    response = respond(coordinates, [own.expression for own in rows.targets], rows.points, requires)
    kind = Poisson if loss == "poisson" else Misfit
    losses = tuple([kind(observed[place], factors[place]) for place in range(len(known))])
    rounding = response.resolution * length_of(observed * factors)
    return Problem(
        coordinates,
        (Residual(response, losses), *_priors(coordinates, level)),
        coordinates.decay(0.0),
        rounding * rounding,
        level if any(known) else None,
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
    first, *others = problem.data.losses
    if isinstance(first, Misfit) and np.ndim(first.factors) and not others:
        return first.factors[None]
    slopes = np.empty(predicted.shape)
    for place, loss in enumerate(problem.data.losses):
        slopes[place] = loss.factors if isinstance(loss, Misfit) else loss(predicted[place])[1]
    return slopes


def spreads_of(rows: Observations) -> Array:
    """Return for each target the size of a constant model's errors, times their precisions."""
    return np.array([_spread(rows, place) for place in range(len(rows.targets))])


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
        if not np.nansum(np.abs(values)):
            raise DataError(f"Every count of {target.text} is zero, so no rate can be fitted.")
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


def _spread(rows: Observations, place: int) -> float:
    values, precisions = rows.filled[place], rows.precisions[place]
    if not (size := max(values.item(values.argmax()), -values.item(values.argmin()))):
        return 1.0
    most, unit = precisions.item(precisions.argmax()), values / size
    if precisions.item(precisions.argmin()) == most:
        unit -= np.add.reduce(unit) / len(unit)
        spread = math.sqrt(unit.dot(unit) / len(unit))
    else:
        weights = (precisions / most) ** 2
        centred = unit - unit @ weights / weights.sum()
        spread = math.sqrt(centred**2 @ weights / np.count_nonzero(precisions))
    return size * most * (spread if spread > 1e-12 else 1.0)
