"""The one account of a fit's error: noise, the parameters, and what its functions leave open."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.data.columns import find_column, labels, numbers, row_count
from symphys.errors import DataError, FitError, StorageError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.design import Design, lengths_of, norms_of
from symphys.training.recipes.solved import HeldOut
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import Points
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.doubts import Doubted, values_at
from symphys.training.uncertainty.links import slope_by_target
from symphys.training.uncertainty.posterior import Posterior
from symphys.training.uncertainty.scatter import (
    Noise,
    Scatter,
    carried_over,
    imprecision,
    quantile,
    student,
)


class Uncertainty(NamedTuple):
    """The errors of an expression at some rows, to first order.

    Attributes
    ----------
    factor
        ``factor @ factor.T`` is the covariance of its true values.
    noise
        The standard deviation of one measurement of it, at each row.
    parameters
        The same columns for the free parameters, or their logarithms, as in `Coordinates`.
        Those of a column with many groups are left out.
    """

    factor: Array
    noise: Array
    parameters: Array


@dataclass(frozen=True, eq=False)
class Spread:
    """The errors of a ``model`` that was fitted to ``rows``.

    Attributes
    ----------
    covariance, freedom
        For a model with no trained network: of its parameters, and how well that is known.
    learned
        The networks that were trained.
    held
        Errors on rows that the fit had not seen. They are kept if there is a `posterior`, which a
        network needs, and so does a law whose residuals are not noise.
    """

    model: Model
    rows: Observations
    noises: tuple[Noise, ...]
    loss: str = "squared"
    covariance: Covariance | None = None
    freedom: float = math.inf
    learned: tuple[str, ...] = ()
    held: HeldOut | None = None

    @cached_property
    def _law(self) -> Doubted:
        return Doubted(self.model, (), (), self.rows.points, None)

    @cached_property
    def posterior(self) -> Posterior | None:
        if self.held is None:
            return None
        rows, points = self.rows, self.rows.points
        with one_blas_thread(), np.errstate(all="ignore"):
            imprecisions = np.nan_to_num(1 / rows.precisions, posinf=0)
            scatter = self._scatter(points, imprecisions, rows.input_sigmas)
            return Posterior(self.model, rows, self.loss, self.learned, scatter, self.held.rows)

    @cached_property
    def _sizes(self) -> list[Array | None]:
        """For each target, how many deviations held-out rows lay beyond both opinions."""
        if not (self.learned and self.posterior and self.held):
            return [noise.errors for noise in self.noises]
        places, errors = np.searchsorted(self.posterior.kept, self.held.rows), self.held.errors
        others = self.posterior.errors[:, places]
        beyond = np.minimum(np.abs(errors), np.abs(others)) * (errors * others > 0)
        sizes = beyond / np.sqrt(self.posterior.variances[:, places])
        return [own[np.isfinite(own)] for own in sizes]

    def _values(self, expressions: list[sympy.Expr], points: Points) -> Array:
        return values_at(self._law.coordinates, expressions, points)

    def _scatter(self, points: Points, imprecisions: Array, sigmas: Mapping[str, Any]) -> Scatter:
        """Return the targets' noise, with what the errors of some inputs add to it."""
        targets = [own.expression for own in self.rows.targets]
        scatter = Scatter.of(self.noises, self._values(targets, points), imprecisions, self.loss)
        for name, sigma in sigmas.items():
            carried = sigma * self._values([Slope(targets[0], symbol(name))], points)
            scatter = scatter._replace(deviations=np.hypot(scatter.deviations, carried))
        return scatter

    def _points(self, table: Any) -> Points:
        """Return a table's rows, with its labels numbered as the fitted ones."""
        inputs, groups = self.model.inputs, {}
        found = {name: numbers(table, name, inputs) for name in inputs}
        for column, (known, _) in self.rows.groups.items():
            if column in self.model.groups:
                given, codes = labels(table, column)
                places = {label: place for place, label in enumerate(known)}
                if unknown := [label for label in given if label not in places]:
                    raise DataError(f"The fit saw no rows whose {column} is {unknown[0]!r}.")
                groups[column] = known, np.array([places[label] for label in given], int)[codes]
            elif find_column(table, column) is not None:
                groups[column] = labels(table, column)
        named = (find_column(table, name) for name in self.rows.option_columns.values())
        sized = {key: np.asarray(table[key]) for key in named if key is not None}
        count = row_count(
            found | sized | {name: np.asarray(own[1]) for name, own in groups.items()}
        )
        return Points(
            count,
            {name: np.broadcast_to(values, count).copy() for name, values in found.items()},
            {name: (known, np.full(count, codes)) for name, (known, codes) in groups.items()},
        )

    def _noise(self, expression: sympy.Expr, table: Any, points: Points) -> tuple[Array, Array]:
        """Return the expression's slope by each target, and the deviation that each gives it."""
        rows = self.rows
        imprecisions = np.ones((len(rows.targets), points.rows))
        for place, noise in enumerate(self.noises):
            imprecisions[place] = imprecision(rows, place, table) if noise.weighted else 1.0
        sigmas = {
            k: carried_over(rows, k, v, slice(None), table) for k, v in rows.input_sigmas.items()
        }
        scatter = self._scatter(points, imprecisions, sigmas)
        slopes = self._values(slope_by_target(self.model, rows.targets, expression), points)
        return slopes, np.where(slopes == 0, 0, slopes * scatter.deviations)

    def multipliers(self, level: float) -> Array:
        """Return for each target how many standard deviations of its noise hold this share."""
        return np.array(
            [
                student(noise.freedom, level)
                if own is None or not len(own)
                else quantile(own, level)
                for own, noise in zip(self._sizes, self.noises, strict=True)
            ]
        )

    def reach(self, expression: sympy.Expr, table: Any, level: float, noise: bool) -> Array:
        """Return how far below our value, and how far above, the truth or a measurement may be."""
        if not all(math.isfinite(own.size) for own in self.noises):
            raise FitError("The fit has no rows to spare from which to judge the noise.")
        points = self._points(table)
        slopes, deviations = self._noise(expression, table, points)
        law = self.covariance and self.covariance.deviation(self._law.design(expression, points))
        # Each row has a unit of its own, as squares in the user's might leave the floats.
        unit = norms_of(deviations if law is None else np.vstack([deviations, law]))
        scatter = (deviations / unit) ** 2
        seen, squares = self.multipliers(level), np.zeros(points.rows)
        shift: Array | float = 0.0
        if law is not None:
            squares += (student(self.freedom, level) * law / unit) ** 2 + noise * seen**2 @ scatter
        if posterior := self.posterior:
            shift, unknown = posterior.opinion(expression, points, slopes)
            shift, unknown = shift / unit, unknown / unit / unit
            involved, own = slopes.any(axis=1) | ~slopes.any(), posterior.levels**2
            usual = max(student(self.noises[k].freedom, level) for k in np.flatnonzero(involved))
            if self.covariance:
                # A law's noise already holds what its equations miss at the fitted rows.
                held = noise * np.maximum(1 - own, 0) @ scatter
                squares += usual**2 * np.maximum(unknown - held, 0)
                shift = np.sign(shift) * np.sqrt(np.maximum(shift**2 - held, 0))
            else:
                # Held-out rows vouch for a variance of the size of the noise, and no more.
                near, most = noise * np.minimum(unknown, own @ scatter), seen[involved].max()
                squares += noise * (seen**2 * own) @ scatter + most**2 * near
                squares += max(most, usual) ** 2 * (unknown - near)
        shifts = np.maximum(np.multiply.outer([-1, 1], shift + 0 * squares), 0)
        return unit * (np.sqrt(squares) + shifts)

    @one_blas_thread()
    @np.errstate(all="ignore")
    def uncertainty(self, expression: sympy.Expr, table: Any) -> Uncertainty:
        points = self._points(table)
        slopes, deviations = self._noise(expression, table, points)
        parts: list[tuple[Covariance, Design]] = []
        if self.covariance:
            parts.append((self.covariance, self._law.design(expression, points)))
        if posterior := self.posterior:
            parts.append((posterior.covariance, posterior.design(expression, points, slopes)))
            deviations *= posterior.levels[:, None]
        factor = np.hstack([covariance.joint(design) for covariance, design in parts])
        own = parts[0][0].factor[: len(self._law.flat[0])]
        parameters = np.pad(own, ((0, 0), (0, factor.shape[1] - own.shape[1])))
        return Uncertainty(factor, lengths_of(deviations), parameters)

    def to_dict(self) -> dict[str, Any]:
        return {
            "noises": [noise.to_dict() for noise in self.noises],
            "loss": self.loss,
            "covariance": self.covariance and self.covariance.to_dict(self._law.coordinates.slots),
            "freedom": self.freedom,
            "learned": list(self.learned),
            "held": self.held and [part.tolist() for part in self.held],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], model: Model, rows: Observations) -> Spread:
        noises, held = tuple(map(Noise.from_dict, saved["noises"])), saved["held"]
        if held is not None:
            held = HeldOut(np.arange(len(rows))[held[0]], np.array(held[1], float))
        covariance, learned = saved["covariance"], tuple(map(str, saved["learned"]))
        shape = (len(rows.targets), len(held.rows) if held else 0)
        if len(noises) != shape[0] or (held.errors.shape != shape if held else not covariance):
            raise StorageError("its errors do not match its data.")
        if not all(model.nets[name].stacks for name in learned):
            raise StorageError("its errors speak of a network that has no weights.")
        if covariance is not None:
            covariance = Covariance.from_dict(covariance, Coordinates(model, rows.points))
        return cls(
            model, rows, noises, saved["loss"], covariance, float(saved["freedom"]), learned, held
        )
