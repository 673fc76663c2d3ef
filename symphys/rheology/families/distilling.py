"""Writes a family of curves as an ordinary model, in a form that plainly rises with the rate.

A network of the formulation gives the level and the local flow index at each of some rates. The
logarithm of stress is a sum of smooth steps of those heights, so it rises if none is negative.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symphys.model.model import Model
from symphys.model.net import Net
from symphys.rheology.families.axes import Axis
from symphys.symbolic.atoms import Array

LEAST_INDEX = 1e-4
"""The flow index that a rising model has at the least."""
_BEYOND = 1.5
"""Decades of rate past the data in which a curve is followed. A power law then takes over."""
_OUTWARDS = np.array([0.02, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0])
_MOST_KNOTS = 60


class Steps(NamedTuple):
    """Evenly spaced smooth steps in log10 rate, with a ramp beyond each end."""

    centres: Array
    width: float
    measured: tuple[float, float]

    @classmethod
    def over(cls, low: float, high: float, width: float, most: int) -> "Steps":
        measured, low, high = (low, high), low - _BEYOND, high + _BEYOND
        count = min(int(np.ceil((high - low) / width)) + 1, most)
        width = round(max(width, (high - low) / (count - 1)), 2)
        first = round((low + high - width * (count - 1)) / 2, 2)
        return cls((first + width * np.arange(count)).round(2), width, measured)

    @property
    def rates(self) -> Array:
        """The log10 rates at which a curve is copied."""
        reach = 2 * self.width
        return np.linspace(self.centres[0] - reach, self.centres[-1] + reach, 3 * len(self.centres))

    @property
    def beyond(self) -> Array:
        """How far each of the ``rates`` lies outside those measured."""
        return np.abs(self.rates - np.clip(self.rates, *self.measured))

    def formulas(self) -> list[str]:
        """Each has a slope of one near its own rate, and together they have a slope of one."""
        width, half = self.width, self.width / 2
        first, last = self.centres[0] - half, self.centres[-1] + half
        return [
            f"-{half:g}*softplus(({first:g} - log_rate)/{half:g})",
            *(f"{half:g}*tanh((log_rate {-centre + 0:+g})/{width:g})" for centre in self.centres),
            f"{half:g}*softplus((log_rate {-last + 0:+g})/{half:g})",
        ]

    def heights(self, curves: Array, rising: bool) -> Array:
        """Return the level and the flow indices that copy each curve, given at ``rates``."""
        from scipy.optimize import nnls

        x = self.rates
        shapes = Model({f"step_{k}": formula for k, formula in enumerate(self.formulas())})
        basis = np.column_stack(list(shapes.trace({"log_rate": x}).values())[1:])
        curves = curves - LEAST_INDEX * x
        # Where a curve cannot be copied as it falls, the measured rates are what count.
        weight = 1 / (1 + 10 * self.beyond)
        share = weight**2 / (weight**2).sum()
        smooth = 0.005 * np.diff(np.eye(basis.shape[1]), axis=0)
        rotation, system = np.linalg.qr(
            np.vstack([weight[:, None] * (basis - share @ basis), smooth])
        )
        targets = (curves - (curves @ share)[:, None]) * weight @ rotation[: len(x)]
        indices = np.linalg.solve(system, targets.T).T
        for row in np.flatnonzero((indices < 0).any(axis=1) & rising):
            indices[row] = nnls(system, targets[row], maxiter=50 * len(system))[0]
        return np.column_stack([(curves - indices @ basis.T) @ share, indices])

    def nodes(self, net: Net, rising: bool) -> dict[Any, Any]:
        """Return the equations of ``log_stress``."""
        names = [f"index_{k}" for k in range(len(self.centres) + 2)]
        heights = [f"relu({name})" if rising else name for name in names]
        terms = (f"{a}*{b}" for a, b in zip(heights, self.formulas(), strict=True))
        return {
            ("level", *names): net,
            "log_rate": "log10(shear_rate)",
            "log_stress": f"level + {LEAST_INDEX:g}*log_rate + {' + '.join(terms)}",
        }


class TeachingPoints(NamedTuple):
    """Scaled formulations at which a network copies a function, and its fixed hidden layer."""

    t: Array
    importance: Array
    weights: Array
    biases: Array

    @classmethod
    def around(cls, known: Array, seed: int) -> "TeachingPoints":
        dimensions = known.shape[1]
        knots = [_knots(column, dimensions) for column in known.T]
        sharpness = [2.5 / np.gradient(own) for own in knots]
        weights = np.hstack([np.outer(np.eye(dimensions)[k], v) for k, v in enumerate(sharpness)])
        biases = -np.concatenate(knots) * np.concatenate(sharpness)
        if dimensions == 1:
            positions = np.linspace(0, len(knots[0]) - 1, 3 * len(knots[0]) - 2)
            t = np.interp(positions, np.arange(len(knots[0])), knots[0])[:, None]
        else:
            random = np.random.default_rng(seed)
            inside = random.uniform(-0.1, 1.1, (900, dimensions))
            wide = 0.5 + random.normal(size=(900, dimensions)) * random.uniform(0.3, 1.5, (900, 1))
            measured = np.resize(known, (max(len(known), 300), dimensions))
            t = np.vstack([measured, inside, wide])
            slanted = random.normal(size=(dimensions, 240))
            slanted *= random.uniform(3, 12, 240) / np.linalg.norm(slanted, axis=0)
            weights = np.hstack([weights, slanted])
            through = t[random.integers(len(t), size=240)]
            biases = np.r_[biases, -(through * slanted.T).sum(axis=1)]
        beyond = np.linalg.norm(t - np.clip(t, 0, 1), axis=1)
        return cls(t, 1 / (1 + 5 * beyond) ** 2, weights, biases)

    def network(self, axes: Sequence[Axis], outputs: Array) -> Net:
        """Return a network of the formulation, in the user's units, that gives these outputs."""
        # Ramps face away from the middle, so that the far ones do not cancel each other near it.
        facing = np.where(self.weights.sum(axis=0) / 2 + self.biases > 0, -1, 1)
        weights, biases = self.weights * facing, self.biases * facing
        straight = 4 * np.eye(len(axes))
        weights = np.hstack([weights, straight, -straight])
        biases = np.r_[biases, -straight.diagonal() / 2, straight.diagonal() / 2]
        hidden = np.logaddexp(0, self.t @ weights + biases)
        share = self.importance**2 / (self.importance**2).sum()
        centre, mean = share @ hidden, share @ outputs
        terms, ridge = hidden - centre, 1e-9 * np.diag((weights**2).sum(axis=0))
        last = np.linalg.solve(terms.T * share @ terms + ridge, terms.T * share @ outputs)
        lows, spans = np.array([(axis.low, axis.span) for axis in axes]).T
        net = Net.from_weights(
            [axis.name for axis in axes],
            [weights / spans[:, None], last],
            [biases - (lows / spans) @ weights, mean - centre @ last],
            "softplus",
        )
        return replace(net, log={a.name: a.offset for a in axes if a.offset is not None})


def _knots(values: Array, dimensions: int) -> Array:
    """Return places along one axis: dense among the measured values, and ever wider beyond."""
    count, levels = _MOST_KNOTS // dimensions + 4, np.unique(values)
    fine = np.linspace(0, 1, 2000)
    rank = (fine + np.interp(fine, levels, np.linspace(0, 1, len(levels)))) / 2
    outwards = _OUTWARDS if dimensions == 1 else _OUTWARDS[2:-2:2]
    inside = np.interp(np.linspace(0, 1, count), rank, fine)
    return np.r_[-outwards[::-1], inside, 1 + outwards]
