"""Writes a family of curves as an ordinary model, in a form that plainly rises with the rate.

A network of the formulation gives the level and the local flow index at each of some rates. The
logarithm of stress is a sum of smooth steps of those heights, so it rises if none is negative.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symphys.model.net import Net
from symphys.symbolic.atoms import Array

LEAST_INDEX = 1e-4
"""The flow index that a rising model has at the least."""
_BEYOND = 1.5
"""Decades of rate past the data in which a curve is followed. A power law then takes over."""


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

    @classmethod
    def of_curves(cls, x: Array) -> "Steps":
        return cls.over(x.min(), x.max(), 0.35, 36)

    @classmethod
    def of_errors(cls, x: Array) -> "Steps":
        return cls.over(x.min(), x.max(), 1.0, 12)

    @property
    def names(self) -> list[str]:
        return ["level", *(f"index_{k}" for k in range(len(self.centres) + 2))]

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

    def basis(self) -> Array:
        """Return the `formulas` at ``rates``, one a column."""
        x, half = self.rates[:, None], self.width / 2
        below = -np.logaddexp(0, (self.centres[0] - half - x) / half)
        above = np.logaddexp(0, (x - self.centres[-1] - half) / half)
        return half * np.hstack([below, np.tanh((x - self.centres) / self.width), above])

    def metric(self, others: int) -> Array:
        """Return the mean square change of a curve, as a form in its heights and some others."""
        terms = np.column_stack([np.ones(len(self.rates)), self.basis()])
        share = 1 / (1 + 10 * self.beyond) ** 2
        form = np.eye(terms.shape[1] + others)
        form[:-others, :-others] = terms.T * share @ terms / share.sum()
        return form + 1e-3 * np.eye(len(form))

    def heights(self, curves: Array, rising: bool) -> Array:
        """Return the level and the flow indices that copy each curve, given at ``rates``."""
        from scipy.optimize import nnls

        x, basis = self.rates, self.basis()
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

    def nodes(self, net: Net, rising: bool, others: Sequence[str] = ()) -> dict[Any, Any]:
        """Return the equations of ``log_stress``."""
        names = self.names[1:]
        heights = [f"relu({name})" if rising else name for name in names]
        terms = (f"{a}*{b}" for a, b in zip(heights, self.formulas(), strict=True))
        return {
            ("level", *names, *others): net,
            "log_rate": "log10(shear_rate)",
            "log_stress": f"level + {LEAST_INDEX:g}*log_rate + {' + '.join(terms)}",
        }
