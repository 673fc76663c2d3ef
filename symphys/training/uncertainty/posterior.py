"""What the data leave open of a model's functions: a Gaussian process on the linearised model.

The process has a term for each learned function, in that function's own inputs; one in all the
inputs, for what the equations miss; one for each condition's own error; and one for what a batch
shares. Its variance grows away from the data. Its mean is a second opinion, whose distance from the
model counts as error too.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sympy

from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.atoms import Array
from symphys.training.networks.scaling import spans_decades
from symphys.training.problem.design import Design, eliminate, invert, norms_of
from symphys.training.problem.leverage import without_clusters
from symphys.training.problem.posing import pose, slopes_of
from symphys.training.problem.problem import Problem
from symphys.training.recipes.reweighting import robust_shares
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import Points
from symphys.training.uncertainty.conditions import Conditions
from symphys.training.uncertainty.covariance import Covariance, tangles_of
from symphys.training.uncertainty.doubts import (
    Doubted,
    Units,
    draw_units,
    relevance_of,
    unit_count,
)
from symphys.training.uncertainty.evidence import likeliest
from symphys.training.uncertainty.scatter import Scatter

_MOST_ROWS, _MOST_BATCHES = 3000, 300
_TRUSTED = 0.12
"""Past this share of the data's spread, a deviation grows only as its logarithm."""
_WIDEST_MISSED = 0.8
"""A broader miss would have been taken up by the fit itself."""


class Posterior:
    """The process for a fitted model, whose networks ``learned`` were trained on the rows.

    Attributes
    ----------
    kept
        The rows that it rests on: the ``wanted`` ones, and a few thousand others at most.
    covariance
        Of the columns of `design`. The last column of its factor is the second opinion.
    errors, variances
        At the kept rows, each with its cluster left out: its errors, and the variance that it gave
        them, in the targets' units.
    levels
        For each target, its own noise as a multiple of the one that it was given.
    """

    def __init__(
        self,
        model: Model,
        rows: Observations,
        loss: str,
        learned: Sequence[str],
        scatter: Scatter,
        wanted: np.ndarray,
    ) -> None:
        self.rows, self.expressions = rows, [own.expression for own in rows.targets]
        varying = [name for name in rows.inputs if np.ptp(rows.columns[name])]
        wide = {name for name in varying if spans_decades(rows.columns[name])}
        nets = [model.nets[name] for name in learned]
        sees_all = any(set(varying) <= set(n.inputs) and wide <= set(n.log or ()) for n in nets)
        self.inputs = varying
        incomplete = bool(varying) and not sees_all
        functions = sum(model.nets[name].stacks[0][-1].bias.size for name in learned)
        functions += incomplete * len(rows.targets)

        def units(net: Net, seen: Array) -> Units:
            return draw_units(seen, unit_count(len(seen), functions), relevance_of(net, seen))

        self.doubted = Doubted(model, learned, self.expressions, rows.points, units)
        places, self.missed = self._places(rows.points), list[Units | Conditions]()
        if learned and varying and (conditions := Conditions(places)).centres:
            self.missed.append(conditions)
        self.needed = [True] * len(self.missed) + [False] * incomplete
        if incomplete:
            count = unit_count(len(varying), functions) * 2 // 3
            self.missed.append(draw_units(places, count, widest=_WIDEST_MISSED))
        count = len(rows) if rows.groups else _MOST_ROWS
        self.kept = np.union1d(np.random.default_rng(0).permutation(len(rows))[:count], wanted)

        used, even = rows.precisions > 0, scatter.sizes[:, None] / rows.precisions
        shares = 1.0 if loss == "poisson" else np.where(used, even / scatter.deviations, 1) ** 2
        misses = np.nan_to_num(np.abs(scatter.predicted - rows.measured) / scatter.deviations)
        shares = shares * robust_shares(misses, used, loss)
        problem = pose(self.doubted.coordinates, rows, loss, scatter.sizes, shares)
        self._condition(problem.take(self.kept), scatter)

    def _places(self, points: Points) -> Array:
        """Return the inputs, nearly as logarithms where the data span decades."""
        places = []
        for name in self.inputs:
            known, values = self.rows.columns[name], points.columns[name]
            wide = spans_decades(known)
            places.append(np.arcsinh(10 * values / known.min()) if wide else values)
        return np.array(places)

    def _missed(self, points: Points, gains: Array) -> list[Array]:
        """Return the slopes by the units that stand for what each target's equations miss."""
        places = self._places(points)
        units = np.hstack([np.zeros((points.rows, 0)), *(own(places) for own in self.missed)])
        return [own[:, None] * units for own in gains]

    def design(self, expression: sympy.Expr, points: Points, gains: Array) -> Design:
        """Return an expression's slopes. ``gains`` are those by each target."""
        design = self.doubted.design(expression, points)
        learned = self.doubted.learned([expression], points).T
        shared = np.hstack([design.shared, *self._missed(points, gains), learned])
        return design._replace(shared=shared)

    def opinion(self, expression: sympy.Expr, points: Points, slopes: Array) -> tuple[Array, Array]:
        """Return how far the process's mean is above the model's value, and its variance."""
        design = self.design(expression, points, slopes)
        factor, roots, carried = self.covariance
        shift = Covariance(factor[:, -1:], roots, carried).parts(design)[0][:, 0]
        variance = Covariance(factor[:, :-1], roots, carried).variance(design)
        whole = _TRUSTED * np.sqrt(np.nanvar(self.rows.measured, axis=1) @ slopes**2)
        size = np.sqrt(variance) / np.where(whole > 0, whole, np.inf)
        share = np.where(size > 0, np.arcsinh(size) / size, 1.0)
        return np.sqrt(share) * shift, share**2 * variance

    def _condition(self, problem: Problem, scatter: Scatter) -> None:
        kept, doubted, point = self.kept, self.doubted, problem.at(self.doubted.vector)
        places, count = point.places, len(point.residuals)
        slopes = slopes_of(problem, scatter.predicted[:, kept])
        clusters = np.unique(self.rows.clusters[kept], return_inverse=True)[1]
        batches = clusters.max() + 1
        offsets = clusters[:, None] == np.arange(
            batches * (batches < min(0.8 * len(kept), _MOST_BATCHES))
        )

        def placed(parts: Sequence[Array]) -> Array:
            """Give each target's slopes columns of their own."""
            whole = np.zeros((count, len(parts), parts[0].shape[1]))
            whole[places, np.arange(len(parts))[:, None]] = parts
            return whole.reshape(count, -1)

        gains = slopes * scatter.growth[:, kept]
        missed = placed(self._missed(self.rows.points.take(kept), slopes))
        common = placed([own[:, None] * offsets for own in gains / _rms(gains)[:, None]])
        learned = slopes * doubted.learned(self.expressions, self.rows.points)[:, kept]
        design = Design.of(point.jacobians(), count, problem.space, doubted.columns)
        learned = placed(list(learned[..., None])).sum(axis=1, keepdims=True)
        design = design._replace(shared=np.hstack([design.shared, missed, common, learned]))
        design = design.without(doubted.on_bound)
        sets = doubted.sets + [own.frequencies for own in self.missed] * len(places)
        sets += [np.zeros((0, common.shape[1]))] * bool(common.size)
        needed = [True] * len(doubted.sets) + self.needed * len(places)
        needed = [True, *(needed + [False] * bool(common.size))[1:]]

        # Parameters and constants have flat priors, so the units explain what those leave.
        reduced, flat = eliminate(design), sum(map(len, doubted.flat))
        self.inverse = inverse = invert(reduced.shared[:, :flat], norms_of(design.shared[:, :flat]))
        rest = reduced.shared[:, flat:]
        rest[:, -1] -= point.residuals
        absorbed = inverse.basis.T @ rest
        rest -= inverse.basis @ absorbed
        units, values, rank = rest[:, :-1], rest[:, -1], len(absorbed)
        used = np.count_nonzero(slopes) + count - places.size
        spare = max(used - rank - reduced.leverage.sum(), 1.0)
        ridge = likeliest(units, values, sets, needed, spare)

        lower = np.zeros((rest.shape[1], rank + rest.shape[1]))
        lower[:-1, rank:-1], lower[:, -1] = ridge.noise * ridge.factor, [*ridge.weights, -1]
        upper = -inverse.factor @ absorbed @ lower
        upper[:, :rank] = ridge.noise * inverse.factor
        factor, blocks = np.vstack([upper, lower]), reduced.blocks
        # What a batch shares is part of a new row's noise, and not of the model.
        of_batches = np.s_[-1 - common.shape[1] : -1]
        between = (factor[of_batches] ** 2).sum() / max(common.shape[1], 1)
        blocks = blocks and blocks._replace(carried=np.delete(blocks.carried, of_batches, 2))
        self.covariance = Covariance.of(np.delete(factor, of_batches, 0), blocks, ridge.noise)
        self.noise, self.tangles = ridge.noise, tangles_of(design, reduced.blocks, inverse)
        self.given = _rms(slopes * scatter.deviations[:, kept])
        self.levels = np.sqrt(ridge.noise**2 + between) / self.given

        basis = np.hstack([inverse.basis, units @ ridge.factor])
        left = without_clusters(basis, units @ ridge.weights - values, places, clusters)
        alone = 1 / np.maximum(1 - reduced.leverage[places], 0.05)
        self.errors = left.errors * alone / slopes
        self.variances = left.variances * alone * (ridge.noise / slopes) ** 2


def _rms(values: Array) -> Array:
    """Return the root mean square of each row, over the entries that have any weight."""
    return np.sqrt(np.nanmean(np.where(values > 0, values, np.nan) ** 2, axis=1))
