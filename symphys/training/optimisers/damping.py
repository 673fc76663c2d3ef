"""Two ways to keep a Gauss-Newton step short enough to trust."""

import math
from operator import truediv
from typing import Protocol

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import Gram, Square
from symphys.training.optimisers.interface import Linearised, Space

LOG_STEP = 3.0
"""A longer step would throw a logarithm to where the model no longer feels it."""
_MOST_FOR_SPECTRUM = 60
FIRST_DAMPING = 1e-3
MOST_REFUSALS = 60
CORRECTIONS = 4


class Control(Protocol):
    scale: Array

    def prepare(self, point: Linearised, gram: Gram, room: Array) -> None:
        """Take the quadratic model at a new point. ``room`` is the way downhill to each bound."""

    def step(self) -> Array: ...

    def solve(self, side: Array) -> Array:
        """Solve the damped equations of the last step for another right-hand side."""

    def times(self, step: Array) -> Array:
        """Multiply by the Gram matrix."""

    def adapt(self, gain: float) -> None:
        """Learn what share of its promise the last step kept."""

    def loosen(self) -> bool:
        """Drop any damping that no failure has called for, and say whether there was some."""


def suits_trust_region(space: Space) -> bool:
    plain = not space.groups and not np.count_nonzero(space.is_weight)
    return plain and len(space.low) <= _MOST_FOR_SPECTRUM


def control_for(space: Space, vector: Array) -> Control:
    return TrustRegion(space, vector) if suits_trust_region(space) else Damping(space)


class TrustRegion:
    """For a few parameters: one eigendecomposition gives the best step of any length."""

    def __init__(self, space: Space, vector: Array) -> None:
        from scipy.linalg.lapack import dsyev

        self.eigen = dsyev
        self.logs = space.is_log.nonzero()[0].tolist()
        self.sizes = np.where(space.is_log, 1.0, vector)
        self.metric = np.zeros(len(vector))
        self.radius = 0.0
        self.matrix: Array | None = None

    def prepare(self, point: Linearised, gram: Gram, room: Array) -> None:
        assert isinstance(gram, Square)
        # Each coordinate is measured by the most that it has mattered; logarithms share one scale.
        self.metric = np.maximum(self.metric, gram.diagonal)
        self.scale = scale = np.sqrt(self.metric)
        if not self.radius:
            self.radius = max(math.hypot(*(scale * self.sizes).tolist()), math.sqrt(point.cost))
        if self.logs:
            sizes = scale.tolist()
            scale.put(self.logs, max(self.radius / LOG_STEP, *[sizes[k] for k in self.logs]))
        if np.count_nonzero(scale) < len(scale):
            scale[scale == 0] = 1
        column, self.matrix = scale[:, None], gram.matrix
        values, vectors, failed = self.eigen(gram.matrix / scale / column)
        self.values = values.tolist()
        if failed or self.values[0] <= 1e-12 * self.values[-1]:
            # The Gram matrix has lost the digits of its weakest direction; the Jacobian has not.
            root = point.root() * ((room > 0) / scale)
            _, strengths, rows = np.linalg.svd(root, full_matrices=False)
            kept = strengths > max(1e-12 * strengths[0], 1e-150)
            self.values, vectors, self.matrix = (strengths[kept] ** 2).tolist(), rows[kept].T, None
        self.basis = vectors / column
        self.along = gram.gradient.dot(self.basis).tolist()

    def step(self) -> Array:
        damping, damped = 0.0, self.values
        for _ in range(40):
            parts = list(map(truediv, self.along, damped))
            self.length = length = math.hypot(*parts)
            if not length > 1.1 * self.radius:
                break
            # Newton's method on 1/length, which is nearly linear in the damping.
            slope = sum(map(truediv, [(part / length) ** 2 for part in parts], damped))
            damping += (length / self.radius - 1) / (slope or 1e-300)
            damped = [value + damping for value in self.values]
        self.damped = damped
        return -self.basis.dot(parts)

    def solve(self, side: Array) -> Array:
        return self.basis.dot(side.dot(self.basis) / self.damped)

    def times(self, step: Array) -> Array:
        if self.matrix is not None:
            return self.matrix.dot(step)
        square = self.scale * self.scale
        return square * self.basis.dot((square * step).dot(self.basis) * self.values)

    def adapt(self, gain: float) -> None:
        if gain > 0.75:
            self.radius = max(self.radius, 2 * self.length)
        elif not gain >= 0.25:
            self.radius = max(min(self.radius, self.length) / 2, 1e-300)

    def loosen(self) -> bool:
        return False


class Damping:
    """For many parameters: one Cholesky factor a step, with Nielsen's rule for the damping.

    All weights are damped alike, or else in proportion to the given ``stiffness``.
    """

    def __init__(self, space: Space, stiffness: Array | float = 1.0) -> None:
        self.stiffness = stiffness / np.mean(stiffness)
        self.logs, self.weights = space.is_log, space.is_weight
        self.metric = np.zeros(len(space.low))
        self.damping, self.growth = FIRST_DAMPING, 4.0

    def prepare(self, point: Linearised, gram: Gram, room: Array) -> None:
        self.gram = gram
        self.metric = np.maximum(self.metric, gram.diagonal)
        if self.weights.any():
            self.metric[self.weights] = gram.diagonal[self.weights].mean() * self.stiffness
        if self.logs.any():
            self.metric[self.logs] = np.maximum(
                self.metric[self.logs], self.metric[self.logs].mean()
            )
        self.scale = np.sqrt(np.where(self.metric > 0, self.metric, 1.0))
        # A weight slows as it nears its bound. Cut off there, many at once would spoil the step.
        self.braking = self.weights * np.abs(gram.gradient) / np.maximum(room, 1e-100)

    def step(self) -> Array:
        self.inverse = self.gram.inverse(self.damping * self.scale**2 + self.braking)
        step = -self.solve(self.gram.gradient)
        return step * np.nan if np.abs(step[self.logs]).max(initial=0) > LOG_STEP else step

    def solve(self, side: Array) -> Array:
        return self.inverse(side)

    def times(self, step: Array) -> Array:
        return self.gram.times(step)

    def adapt(self, gain: float) -> None:
        if gain > 0:
            shrink = max(0.1, 1 - (2 * min(gain, 1.0) - 1) ** 3)
            self.damping, self.growth = max(self.damping * shrink, self.gram.least_damping), 4.0
        else:
            self.damping, self.growth = min(self.damping * self.growth, 1e100), 2 * self.growth

    def loosen(self) -> bool:
        if self.growth > 4 or self.damping <= self.gram.least_damping:
            return False
        self.damping = max(self.damping * 1e-6, self.gram.least_damping)
        return True
